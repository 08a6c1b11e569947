"""What every runtime's hooks share when they observe the user's own program."""
