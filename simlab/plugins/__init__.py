"""The base classes of plugins, and their parameters."""

import time

IMPORTED_AT = time.time()
"""The time at which this package was imported. Every plugin class is defined later."""
