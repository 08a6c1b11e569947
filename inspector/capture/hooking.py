"""Puts a runtime's hooks in when the program imports it, and takes them all out at the end."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from inspector.engine import journal
from inspector.errors import first_line
from inspector.runtimes import RUNTIMES
from inspector.runtimes.observing import recording


class _AfterImport:
    """A finder that finds nothing itself, and calls back once a wanted module has run."""

    def __init__(self, wanted: Callable[[str], bool], then: Callable[[str], None]) -> None:
        self._wanted, self._then = wanted, then

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not self._wanted(name):
            return None
        finders = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._then)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, theirs: Any, then: Callable[[str], None]) -> None:
        self._theirs, self._then = theirs, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._theirs, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._theirs
        self._theirs.exec_module(module)
        self._then(module.__name__)


@contextlib.contextmanager
def hooked(program: recording.Recording, takes_numpy: bool) -> Iterator[None]:
    hooks = {name: runtime.hooks for runtime in RUNTIMES.values() for name in runtime.hooked}
    if takes_numpy:
        hooks["numpy"] = "inspector.runtimes.numpy.hooks"
    stack, lock = contextlib.ExitStack(), threading.RLock()

    def put_in(name: str) -> None:
        path = hooks.pop(name, None)
        try:
            if path is not None and journal.is_recording():
                watching = import_module(path).watching()
                with lock:
                    stack.enter_context(watching)
        except Exception as error:  # the program must run on, observed or not
            journal.remark(f"The memory of {name} is not seen: {first_line(error)}")

    finder = _AfterImport(hooks.__contains__, put_in)
    before, recording.current = recording.current, program
    sys.meta_path.insert(0, finder)
    try:
        for name in [name for name in hooks if name in sys.modules]:
            put_in(name)
        yield
    finally:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(finder)
        try:
            for action in program.before_stop:
                action()
            # First, so that what the hooks let go of is not taken for the program's doing.
            journal.stop()
        finally:
            stack.close()
            recording.current = before
