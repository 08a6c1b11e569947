"""Owners, their allocations and their policies: the native engine, as Python sees it."""
