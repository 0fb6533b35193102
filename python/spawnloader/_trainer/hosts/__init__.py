"""Decides how many hosts start, when, and what they import ahead of need."""
