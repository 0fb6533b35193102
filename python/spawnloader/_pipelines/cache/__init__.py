"""The cache of decoded images that a trainer shares with its hosts."""
