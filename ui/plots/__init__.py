"""The graphs that the panels and the main page show."""
