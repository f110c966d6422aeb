"""The store of finished games, its keys, and the rules for reusing a stored game."""
