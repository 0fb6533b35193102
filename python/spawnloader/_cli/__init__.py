"""The commands of `python -m spawnloader`. Each has a `run` that takes the arguments and returns the exit code."""
