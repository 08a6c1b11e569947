"""Replaces a runtime's classes and functions for the length of a recording."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def replaced(holder: object, name: str, value: object) -> Iterator[None]:
    original = getattr(holder, name)
    setattr(holder, name, value)
    try:
        yield
    finally:
        setattr(holder, name, original)
