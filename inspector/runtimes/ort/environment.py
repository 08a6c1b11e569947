"""Puts an owner where ONNX Runtime looks for an allocator while it creates a session."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from inspector import _native
from inspector.engine.owner import Owner, create_owner
from inspector.errors import InputError
from inspector.installation import LIBRARY

OLDEST = (1, 23)
# There is one environment, and a session keeps whatever is registered as it is created.
_LOCK = threading.RLock()


def connect(ort: Any) -> None:
    if tuple(int(part) for part in ort.__version__.split(".")[:2]) < OLDEST:
        raise InputError(
            f"ONNX Runtime {ort.__version__} is too old to take an allocator from Python. "
            "Allocscope needs 1.23 or later: pip install --upgrade onnxruntime"
        )
    if not _native.ort_is_connected():
        ort.SessionOptions().register_custom_ops_library(str(LIBRARY))


@contextlib.contextmanager
def registered(make_owner: Callable[[], Owner], joins: bool) -> Iterator[tuple[Owner, bool]]:
    """Gives the owner that a session created inside will use, and whether it is a shared one.

    A session `joins` if the program itself asked for the environment's allocator.
    """
    with _LOCK:
        shared, foreign = _native.ort_find_registered()
        if foreign is not None:
            # The program's own arena cannot be registered again, so its wrapper stays for good.
            shared = create_owner("shared arena", foreign, runtime="onnxruntime")
        try:
            owner = shared if joins and shared is not None else make_owner()
            _native.ort_register(owner)
            yield owner, owner is shared
        finally:
            if shared is None:
                _native.ort_unregister()
            else:
                _native.ort_register(shared)
