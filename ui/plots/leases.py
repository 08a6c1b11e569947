"""A bar for each owner, and under it a bar for each borrower."""

from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QKeyEvent, QPainter, QPolygonF, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QScrollBar

from inspector.analysis.leases import Lease, Life, lives, what_keeps
from inspector.trace.trace import Trace, per_trace
from inspector.trace.vocabulary import Borrower
from inspector.units import format_time

from ..common import theme
from ..common.widgets import RIGHT
from ..state.document import Document
from .drawing import write
from .timeline import Timeline

_COLOURS = {Borrower.BUILDER: 7, Borrower.ENGINE: 2, Borrower.INTERPRETER: 7}
_COLOURS |= {Borrower.ALLOCATION_HANDLE: 3, Borrower.LIVE_ALLOCATIONS: 5}


@dataclass(frozen=True)
class Row:
    life: Life
    lease: Lease | None  # none on the owner's own row


@per_trace
def rows_of(trace: Trace) -> list[Row]:
    return [Row(life, lease) for life in lives(trace) for lease in (None, *life.leases)]


class LeaseBars(Timeline):
    empty_text = "Each owner gets a bar here, with a bar under it for each of its borrowers."

    def __init__(self, document: Document) -> None:
        super().__init__(document, "Leases")
        self.scrollbar = QScrollBar(self)
        self.scrollbar.setAccessibleName("Lease rows")
        self.scrollbar.valueChanged.connect(self._repaint)
        document.trace_changed.connect(self._fit_scrollbar)
        document.selection_changed.connect(self._reveal_owner)
        self._fit_scrollbar()

    @property
    def _pitch(self) -> int:
        return self.line_height + 3

    @property
    def _page(self) -> int:
        return max(1, int(self.plot.height() // self._pitch))

    def wanted_height(self) -> int:
        count = len(rows_of(self.document.trace)) if self.document.trace else 0
        return max(2, min(count, 9)) * self._pitch + self.line_height

    def _fit_scrollbar(self) -> None:
        count = len(rows_of(self.document.trace)) if self.document.trace else 0
        self.scrollbar.setRange(0, max(0, count - self._page))
        self.scrollbar.setPageStep(self._page)
        self.scrollbar.setVisible(count > self._page)
        self.scrollbar.setGeometry(self.width() - 11, 0, 11, self.height())

    def _reveal_owner(self) -> None:
        trace, first = self.document.trace, self.scrollbar.value()
        owners = [row.life.owner for row in rows_of(trace)] if trace else []
        owner = self.document.owner
        if (
            owner is not None
            and owner in owners
            and owner not in owners[first : first + self._page]
        ):
            self.scrollbar.setValue(owners.index(owner))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_scrollbar()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.position().x() < self.plot.left():
            self.scrollbar.event(event)
        else:
            super().wheelEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        way = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}.get(Qt.Key(event.key()))
        if way and self.document.trace and (count := len(self.document.trace.owners)):
            self.document.select(max(1, min((self.document.owner or 0) + way, count)))
        else:
            super().keyPressEvent(event)

    def row_box(self, number: int) -> QRectF:
        plot = self.plot
        top = plot.top() + (number - self.scrollbar.value()) * self._pitch
        return QRectF(plot.left(), top, plot.width(), self.line_height)

    def _bar(self, trace: Trace, lane: QRectF, begin: int, end: int | None) -> QRectF:
        left = self.x_of(trace.time_at(begin))
        right = self.x_of(trace.end_time if end is None else trace.time_at(end))
        width = max(2, right - left)
        return QRectF(min(left, right - 2), lane.top(), width, lane.height()).intersected(lane)

    def draw(self, painter: QPainter, trace: Trace) -> None:
        rows, colours = rows_of(trace), theme.current()
        if not rows:
            self.say(painter, "No owner exists yet.")
        first = self.scrollbar.value()
        for number, row in enumerate(rows[first : first + self._page], first):
            lane = self.row_box(number)
            gutter = QRectF(0, lane.top(), lane.left() - 7, lane.height())
            is_chosen = row.life.owner == self.document.owner
            kind = "lease" if row.lease else "owner"
            write(painter, gutter, kind, colours.accent if is_chosen else colours.muted, RIGHT)
            if row.lease is None:
                self._draw_owner(painter, trace, row.life, lane)
            else:
                self._draw_lease(painter, trace, row.life, row.lease, number)

    def _draw_owner(self, painter: QPainter, trace: Trace, life: Life, lane: QRectF) -> None:
        colours, info = theme.current(), trace.owners[life.owner - 1]
        bar = self._bar(trace, lane, life.created, life.released)
        is_chosen = life.owner == self.document.owner
        painter.fillRect(bar, theme.mix(colours.accent if is_chosen else colours.muted, 0.3))
        room = QRectF(bar)
        if life.disposed is not None:
            wait = self._bar(trace, lane, life.disposed, life.released)
            painter.fillRect(wait, theme.mix(colours.reserved, 0.25))
            painter.fillRect(
                wait, QBrush(theme.mix(colours.reserved, 0.5), Qt.BrushStyle.BDiagPattern)
            )
            text = "disposed: release waits for its leases"
            text = (
                text
                if self.fontMetrics().horizontalAdvance(text) < wait.width() - 16
                else "disposed"
            )
            write(painter, wait.adjusted(8, 0, -4, 0), text, colours.text)
            if not wait.isEmpty():
                room.setRight(max(room.left(), wait.left()))
        for position, colour in ((life.disposed, colours.reserved), (life.released, colours.text)):
            if position is not None:
                painter.fillRect(self._bar(trace, lane, position, position), colour)
        name = f"{info.name} · {info.backend}{f' + {info.pool}' if info.pool else ''}"
        self._name(painter, lane, bar, room, name)

    def _draw_lease(
        self, painter: QPainter, trace: Trace, life: Life, lease: Lease, number: int
    ) -> None:
        lane, colours = self.row_box(number), theme.current()
        colour = colours.category(_COLOURS.get(lease.borrower, 0))
        bar = self._bar(trace, lane, lease.begin, lease.end)
        painter.fillRect(bar, theme.mix(colour, 0.38))
        text = lease.label
        if lease.parent and not bar.isEmpty():
            keys = [other.key for other in life.leases]
            if lease.parent in keys:
                parent = keys.index(lease.parent)
                self._link(painter, bar, number - keys.index(lease.key) + parent, number, colour)
                text += f", from {life.leases[parent].label}"
        if lease.borrower in (Borrower.RUNTIME, Borrower.BUILDER) and life.attaches:
            text += ": attached" if lease.end is None else ": attach to detach"
            self._arrow(painter, lane, self.x_of(trace.time_at(lease.begin)), 5, colour)
            if lease.end is not None:
                self._arrow(painter, lane, self.x_of(trace.time_at(lease.end)), -5, colour)
        self._name(painter, lane, bar, bar, text)

    def _link(self, painter: QPainter, bar: QRectF, parent: int, own: int, colour: QColor) -> None:
        """Down from the parent's row, in the gaps only, so that it crosses no label."""
        for number in range(max(parent, self.scrollbar.value()), own):
            gap = QRectF(
                bar.left(), self.row_box(number).bottom(), 2, self._pitch - self.line_height
            )
            painter.fillRect(gap, colour)
        painter.fillRect(QRectF(bar.left(), bar.top(), 2, bar.height()), colour)

    def _arrow(self, painter: QPainter, lane: QRectF, x: float, reach: int, colour: QColor) -> None:
        if lane.left() <= x <= lane.right():
            corners = (x, lane.top()), (x + reach, lane.center().y()), (x, lane.bottom())
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour)
            painter.drawPolygon(QPolygonF([QPointF(*corner) for corner in corners]))

    def _name(self, painter: QPainter, lane: QRectF, bar: QRectF, room: QRectF, text: str) -> None:
        """Inside the bar where it fits, and otherwise on the side that has more room."""
        colour, needed = theme.current().text, self.fontMetrics().horizontalAdvance(text) + 16
        before, after = bar.left() - lane.left(), lane.right() - bar.right()
        if bar.isEmpty():
            write(painter, lane.adjusted(8, 0, 0, 0), text, theme.current().muted)
        elif room.width() >= min(needed, max(before, after)):
            write(painter, room.adjusted(8, 0, -6, 0), text, colour)
        elif after >= min(needed, before):
            write(
                painter, QRectF(bar.right() + 6, lane.top(), after - 6, lane.height()), text, colour
            )
        else:
            write(
                painter,
                QRectF(lane.left(), lane.top(), before - 6, lane.height()),
                text,
                colour,
                RIGHT,
            )

    def _row_at(self, point: QPointF, trace: Trace) -> Row | None:
        number = self.scrollbar.value() + int((point.y() - self.plot.top()) // self._pitch)
        return rows_of(trace)[number] if 0 <= number < len(rows_of(trace)) else None

    def clicked(self, point: QPointF, trace: Trace) -> None:
        if point.x() >= self.plot.left():
            super().clicked(point, trace)
        if row := self._row_at(point, trace):
            self.document.select(row.life.owner)

    def describe(self, point: QPointF, trace: Trace) -> str:
        row = self._row_at(point, trace)
        if row is None:
            return ""
        if row.lease is None:
            return what_keeps(trace, row.life, trace.position_at(self.time_of(point.x())))
        begin, end = row.lease.begin, row.lease.end
        until = "the end" if end is None else format_time(trace.time_at(end))
        return (
            f"{row.lease.label} holds a lease from {format_time(trace.time_at(begin))} to {until}."
        )
