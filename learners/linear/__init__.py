"""Learners for online linear optimisation, in which a label is a gradient."""
