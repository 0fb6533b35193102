"""The trainer's side of an iterator: hiring hosts, handing out tasks and taking in batches."""
