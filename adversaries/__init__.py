"""Built-in adversaries, and the example streams that they draw from."""
