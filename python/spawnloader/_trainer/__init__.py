"""The trainer's side of an iterator: acquiring hosts, handing out tasks and taking in batches."""
