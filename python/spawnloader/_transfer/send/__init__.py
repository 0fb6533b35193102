"""Runs in the trainer: decides what goes to the workers, and writes it."""
