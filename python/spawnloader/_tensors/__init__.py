"""Tensors for a host that has not imported torch. Each operation gives exactly torch's result, or imports torch."""
