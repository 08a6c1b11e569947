"""Answers reduced to what a plot draws, so that their size follows the pixels."""
