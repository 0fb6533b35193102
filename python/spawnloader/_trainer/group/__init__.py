"""Drives the workers of one iterator."""
