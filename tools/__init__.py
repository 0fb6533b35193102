"""What dev.py is made of. It imports only the standard library."""
