"""The colours of accounts, which are the same in every view and every recording."""

from PySide6.QtGui import QColor

from ..common import theme

# A series of the theme, and how strong it is.
_LOOKS = {
    "runtime-live": (0, 0.7),
    "runtime-cached": (1, 0.6),
    "heap": (2, 0.7),
    "heap-freed": (2, 0.3),
    "python-objects": (3, 0.7),
    "mappings": (5, 0.65),
    "files": (7, 0.45),
    "stacks": (6, 0.7),
    "allocscope": (4, 0.4),
}


def account_colour(key: str, strongest: float = 1) -> QColor:
    """Whatever is not a known account is grey. Text needs a colour that is less strong."""
    if look := _LOOKS.get(key):
        return theme.mix(theme.current().category(look[0]), min(look[1], strongest))
    return theme.mix(theme.current().untracked, 0.4)
