"""Work that is longer than a frame, done off the UI thread."""

import functools
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal

Progress = Callable[[float], None]
Delivery = Callable[[Future[Any]], None]


class CancelledError(Exception):
    pass


class BackgroundPool(QObject):
    """Runs one job of each key at a time. A job that waits is replaced by a newer one."""

    _finished = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(4, "allocscope")
        self._running: dict[Hashable, tuple[Future[Any], Delivery, int]] = {}
        self._waiting: dict[Hashable, Callable[[], None]] = {}
        self.is_closed = False
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def is_idle(self) -> bool:
        return not self._running

    def is_running(self, key: Hashable) -> bool:
        return key in self._running

    def submit(
        self, key: Hashable, work: Callable[[], Any], then: Delivery, rest_ms: int = 0
    ) -> None:
        """`then` is called on the UI thread. A job that waits by then starts `rest_ms` later."""
        if key in self._running:
            self._waiting[key] = functools.partial(self.submit, key, work, then, rest_ms)
        elif not self.is_closed:
            future = self._pool.submit(work)
            self._running[key] = future, then, rest_ms
            future.add_done_callback(lambda _: self._finished.emit([key]))

    def _deliver(self, keys: list[Hashable]) -> None:
        if self.is_closed:
            return
        future, then, rest_ms = self._running[key := keys[0]]
        if rest_ms and key in self._waiting:
            QTimer.singleShot(rest_ms, self, lambda: self._start_next(key))
        else:
            self._start_next(key)
        then(future)

    def _start_next(self, key: Hashable) -> None:
        self._running.pop(key, None)
        if start := self._waiting.pop(key, None):
            start()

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
