"""What the selection pane says about each kind of thing that can be selected."""
