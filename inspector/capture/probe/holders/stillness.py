"""Keeps the program's code from running during a search. It imports only built-in modules."""

import gc
import os
import sys
import time

_TURN_SECONDS = 0.25  # twice as long as the search for a save

_changes: "list[_Change]" = []


class _Change:
    """To a setting of the interpreter, for the time of a `with` block."""

    def undo(self) -> None:
        raise NotImplementedError

    def __exit__(self, *_: object) -> None:
        _changes.remove(self)
        self.undo()


class NoCollections(_Change):
    """A collection would run the program's finalisers."""

    def __enter__(self) -> None:
        self._was_collecting = gc.isenabled()
        _changes.append(self)
        gc.disable()

    def undo(self) -> None:
        if self._was_collecting:
            gc.enable()


class NoOtherThreads(_Change):
    """This thread keeps the GIL, so no other sees the references that the search takes."""

    def __enter__(self) -> None:
        self._interval = sys.getswitchinterval()
        _changes.append(self)
        sys.setswitchinterval(_TURN_SECONDS)
        # A thread that is already waiting would still claim the GIL after the old interval.
        time.sleep(min(self._interval, _TURN_SECONDS))

    def undo(self) -> None:
        if sys.getswitchinterval() == _TURN_SECONDS:  # or the program has set it meanwhile
            sys.setswitchinterval(self._interval + 1e-7)  # it is rounded down to microseconds


def _after_fork() -> None:
    """The thread that would have undone them does not exist in the child."""
    while _changes:
        _changes.pop().undo()


os.register_at_fork(after_in_child=_after_fork)
