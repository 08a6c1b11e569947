"""What is open and what is selected. It holds no widgets."""
