"""Starts recording in a Python that `allocscope run` has started, then steps out of the way.

Coming in through `site` leaves the program's `__main__`, argv, path and tracebacks to Python.
"""

import importlib
import json
import os
import sys


def _start() -> None:
    task = json.loads(os.environ.pop("ALLOCSCOPE_TASK"))
    sys.path.remove(task["bootstrap"])
    for name, theirs in task["environment"].items():
        if theirs is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = theirs
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # the one that this one hid
    except ImportError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = ours
    finally:
        importlib.import_module("inspector.capture.in_process").record_until_exit(task)


if "ALLOCSCOPE_TASK" in os.environ:
    _start()
