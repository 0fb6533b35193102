"""What every other part shares: errors, options, messages, seeds and the pools."""
