"""A batch's way from a worker to the trainer: fetching, collating, encoding and decoding."""
