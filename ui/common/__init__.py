"""The theme, and the small widgets and dialogs that every other package uses."""
