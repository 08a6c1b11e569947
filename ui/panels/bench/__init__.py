"""The lifecycle bench."""
