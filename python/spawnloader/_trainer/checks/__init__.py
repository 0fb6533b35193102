"""Makes a worker's batches in the trainer: to check them, or in the worker's place."""
