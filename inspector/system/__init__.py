"""What the Python side asks of the operating system."""
