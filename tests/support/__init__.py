"""Helpers that the suites share. Only `support.strategies` needs Hypothesis."""
