"""Images whose pixels are computed only when they are needed, from the cache if it has them."""
