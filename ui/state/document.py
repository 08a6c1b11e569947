"""What all views share: one trace, time axis, cursor and selection."""

from PySide6.QtCore import QObject, Signal

from inspector.analysis.findings import Finding
from inspector.analysis.totals import main_space, peak_position
from inspector.trace.trace import Trace

from .background import BackgroundPool

_NARROWEST_NS = 200


class Document(QObject):
    trace_changed = Signal()
    view_changed = Signal()
    cursor_changed = Signal()
    selection_changed = Signal()
    findings_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.background = BackgroundPool(self)
        self.trace: Trace | None = None
        self.space = "host"
        self.epoch = 0  # counts the runs shown, so that a late result for another one is dropped
        self._reset()

    def _reset(self) -> None:
        self._chosen_space: str | None = None
        self._view: tuple[float, float] | None = None  # None shows everything
        self.is_following = True
        self._cursor: tuple[int, float] | None = None  # position and time; None is the end
        self.time_range: tuple[float, float] | None = None
        self.owner: int | None = None
        self.allocation: int | None = None
        self.findings: list[Finding] = []

    def show(self, trace: Trace | None, is_same_run: bool = False) -> None:
        if not is_same_run:
            self._reset()
            self.epoch += 1
        self.trace = trace
        if trace is not None:
            self.space = self._chosen_space or main_space(trace)
            if self._view is not None and self.is_following:
                self._view = self.extent[1] - (self._view[1] - self._view[0]), self.extent[1]
        self.trace_changed.emit()

    def choose_space(self, space: str) -> None:
        self._chosen_space = self.space = space
        if self.trace and self.owner and self.trace.owners[self.owner - 1].space != space:
            self.owner = self.allocation = None
        self.trace_changed.emit()

    @property
    def extent(self) -> tuple[float, float]:
        start, end = (self.trace.start_time, self.trace.end_time) if self.trace else (0, 0)
        # A margin keeps the last events, such as the release, from hiding in the plot's edge.
        return start, max(end + (end - start) / 150, start + _NARROWEST_NS)

    @property
    def view(self) -> tuple[float, float]:
        return self._view or self.extent

    def set_view(self, start: float, end: float) -> None:
        first, last = self.extent
        width = max(end - start, _NARROWEST_NS)
        start = max(first, min(start, last - width))
        self._view = None if width >= last - first else (start, start + width)
        self.is_following = start + width >= last
        self.view_changed.emit()

    def fit(self) -> None:
        self.set_view(*self.extent)

    def zoom(self, factor: float, around: float | None = None) -> None:
        start, end = self.view
        if around is None:
            around = self.cursor_time if start <= self.cursor_time <= end else (start + end) / 2
        factor = max(factor, _NARROWEST_NS / (end - start))
        self.set_view(around - (around - start) * factor, around + (end - around) * factor)

    def pan(self, nanoseconds: float) -> None:
        self.set_view(self.view[0] + nanoseconds, self.view[1] + nanoseconds)

    def follow(self, is_on: bool) -> None:
        """Keeps the view and the cursor at the newest events, or holds the view still."""
        if is_on:
            self.pan(self.extent[1])
            self.set_cursor(None)
        else:
            self._view, self.is_following = self.view, False
            self.view_changed.emit()

    @property
    def has_cursor(self) -> bool:
        return self._cursor is not None

    @property
    def position(self) -> int:
        return self._cursor[0] if self._cursor else self.trace.event_count if self.trace else 0

    @property
    def cursor_time(self) -> float:
        return self._cursor[1] if self._cursor else self.trace.end_time if self.trace else 0

    def set_cursor(self, time: float | None) -> None:
        if time is None or self.trace is None:
            self._cursor = None
        else:
            time = max(self.extent[0], min(time, self.extent[1]))
            self._cursor = self.trace.position_at(time), time
        self.cursor_changed.emit()

    def go_to(self, position: int) -> None:
        """Puts the cursor after exactly this many events, and brings it into view."""
        if self.trace is None:
            return
        position = max(0, min(position, self.trace.event_count))
        self._cursor = position, self.trace.time_at(position)
        start, end = self.view
        if not start <= self.cursor_time <= end:
            self.pan(self.cursor_time - (start + end) / 2)
        self.cursor_changed.emit()

    def go_to_peak(self) -> None:
        if self.trace is not None:
            self.go_to(peak_position(self.trace, self.space))

    def select_range(self, times: tuple[float, float] | None) -> None:
        self.time_range = times
        self.selection_changed.emit()

    @property
    def range_positions(self) -> tuple[int, int] | None:
        if self.trace is None or self.time_range is None:
            return None
        start, end = self.time_range
        return self.trace.position_at(start - 1), self.trace.position_at(end)

    def select(self, owner: int | None, allocation: int | None = None) -> None:
        self.owner, self.allocation = owner, allocation
        if self.trace is not None and owner and self.trace.owners[owner - 1].space != self.space:
            self.choose_space(self.trace.owners[owner - 1].space)
        self.selection_changed.emit()

    def select_allocation(self, allocation: int | None) -> None:
        trace = self.trace
        if trace is None or allocation is None:
            self.select(self.owner)
        elif allocation < len(trace.born):
            self.select(int(trace.events.owner[trace.born[allocation]]), allocation)

    @property
    def shown_owner(self) -> int:
        """The selected owner, or else the first in the space on show."""
        owners = enumerate(self.trace.owners if self.trace else (), 1)
        return self.owner or next((n for n, owner in owners if owner.space == self.space), 1)

    def set_findings(self, findings: list[Finding]) -> None:
        self.findings = findings
        self.findings_changed.emit()

    def reveal(self, finding: Finding) -> None:
        if self.trace is None:
            return
        if finding.space != self.space:
            self.choose_space(finding.space)
        self.select(finding.owner or None, finding.allocation)
        end = self.trace.time_at(finding.position)
        start = None if finding.since is None else self.trace.time_at(finding.since)
        self.select_range(None if start is None or start >= end else (start, end))
        if start is not None and start < self.view[0]:
            self.fit()
        self.go_to(finding.position)
