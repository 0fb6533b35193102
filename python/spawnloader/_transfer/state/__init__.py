"""Carries the state of modules and of the process, which a forked worker would inherit."""
