"""Measures an epoch for `stats()` and the timeline."""
