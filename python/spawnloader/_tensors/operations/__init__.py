"""The operations of light tensors. Each raises, before it changes anything, unless its result is exactly torch's.

The caller then repeats the call with torch, so every error that the user sees is torch's own.
"""
