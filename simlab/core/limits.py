"""Limits on input. Each exceeds realistic use, so that a mistyped value is rejected quickly."""

MAX_HORIZON = 10**8
MAX_GAMES = 10**6
MAX_CHECKPOINTS = 10**5
MAX_DIMENSION = 10**5
MAX_LISTED_EXPERTS = 10**7
MAX_EXACT_BITS = 10**7
MAX_SCENARIO_BYTES = 2**20
MAX_SCENARIO_DEPTH = 40
MAX_SCENARIO_VALUES = 10**6  # after aliases are expanded
MAX_TABLE_BYTES = 2**32
