"""Gets the code of the script and of the user's modules into a host, and runs as little of it as possible."""
