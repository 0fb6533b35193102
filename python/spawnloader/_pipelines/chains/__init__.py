"""Runs the recognised transforms of a `Compose` natively, one sample at a time."""
