"""Runs in a host: loads what the trainer has sent, and takes it all back after the iterator."""
