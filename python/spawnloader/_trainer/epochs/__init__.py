"""What a loader keeps from one epoch to the next, and saves."""
