"""Pure functions from a trace to values."""
