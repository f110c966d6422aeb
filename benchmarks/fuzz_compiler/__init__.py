"""A differential fuzzer: generated learners play with and without `@simlab.compiled`."""
