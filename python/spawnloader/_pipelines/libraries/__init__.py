"""What is known of each library: its transforms as steps, and its calls."""
