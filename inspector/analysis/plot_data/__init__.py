"""Data for plots, reduced so that its size depends on the number of pixels and not of events."""
