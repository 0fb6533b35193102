"""A project's settings."""

RATE = 8000
BANDS = [40]
PLUGINS = {}
