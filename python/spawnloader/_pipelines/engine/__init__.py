"""Steps as plain data, and what it takes to run them in the extension. It knows no library's transforms."""
