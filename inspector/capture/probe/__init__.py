"""What runs inside a recorded program to put each runtime's hooks in when it is imported."""
