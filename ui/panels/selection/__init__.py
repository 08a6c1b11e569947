"""The selection pane: the details of what is selected, or else an owner's state."""
