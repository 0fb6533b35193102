"""CUDA tensors between processes, and batches on their way to a GPU."""
