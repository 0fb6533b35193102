"""What a worker asks of the trainer: calls on objects that stay there, and things that were not sent at first."""
