"""Locks for code that runs inside a user's program."""

import _thread
import contextlib
import os


def fork_safe_lock() -> contextlib.AbstractContextManager[object]:
    """A re-entrant lock that is free in a forked child, whichever thread held it in the parent.

    It lives as long as the process, so make one for a module and not for an object.
    """
    lock = _thread.RLock()
    os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]
    return lock
