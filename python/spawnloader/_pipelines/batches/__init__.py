"""Makes whole batches of a recognised dataset."""
