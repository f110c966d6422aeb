"""The output directory, with its manifest and tables."""
