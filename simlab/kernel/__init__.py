"""The discrete-event kernel, which plays one game and does no file I/O."""
