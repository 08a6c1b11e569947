"""Makes names from models and users safe to show."""

import re

# Control characters, line and paragraph separators, changes of writing direction, and surrogates.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """The text with each control character written as an escape, such as `\\x1b`."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def capitalised(clause: str) -> str:
    """To open a sentence. Unlike `str.capitalize`, it leaves the other letters alone."""
    return clause[:1].upper() + clause[1:]
