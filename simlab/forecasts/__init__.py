"""Example sequences and forecasts, in forms that compiled code can read."""
