"""The window. It draws values and computes none."""
