"""Gets the dataset, the script's definitions and its effects into a host. docs/compatibility.md says what and why."""
