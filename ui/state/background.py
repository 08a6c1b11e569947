"""Work that is longer than a frame, done off the UI thread."""

import functools
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

Progress = Callable[[float], None]


class CancelledError(Exception):
    pass


class BackgroundPool(QObject):
    """Runs one job of each key at a time. A job that waits is replaced by a newer one."""

    _finished = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(4, "allocscope")
        self._running: dict[Hashable, tuple[Future[Any], Callable[[Future[Any]], None]]] = {}
        self._waiting: dict[Hashable, Callable[[], None]] = {}
        self.is_closed = False
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def is_idle(self) -> bool:
        return not self._running

    def submit(
        self, key: Hashable, work: Callable[[], Any], then: Callable[[Future[Any]], None]
    ) -> None:
        """`then` is called on the UI thread."""
        if key in self._running:
            self._waiting[key] = functools.partial(self.submit, key, work, then)
        elif not self.is_closed:
            future = self._pool.submit(work)
            self._running[key] = future, then
            future.add_done_callback(lambda _: self._finished.emit([key]))

    def _deliver(self, keys: list[Hashable]) -> None:
        if self.is_closed:
            return
        future, then = self._running.pop(keys[0])
        if start_next := self._waiting.pop(keys[0], None):
            start_next()
        then(future)

    def close(self) -> None:
        self.is_closed = True
        self._pool.shutdown(cancel_futures=True)
        self._running.clear()
        self._waiting.clear()


class BackgroundTask:
    """Long work that the user asked for: it shows progress and can be cancelled."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.fraction: float | None = None
        self._cancelled = threading.Event()

    def progress(self, fraction: float) -> None:
        if self._cancelled.is_set():
            raise CancelledError
        self.fraction = fraction

    def cancel(self) -> None:
        self._cancelled.set()
