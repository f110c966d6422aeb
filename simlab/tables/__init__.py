"""Convert a user's table to the rounds of a game.

`formats` opens a file, `table` reads the requested columns of one or more files, and `rounds`
builds the examples and labels.
"""
