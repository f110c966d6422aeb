"""Resolving a name in a scenario to a plugin: the registry, specs, and users' files."""
