"""The memory graph: live, reserved and untracked bytes of one space over time."""

from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from inspector.analysis.envelope import Band, column_edges, envelope
from inspector.analysis.findings import Finding
from inspector.analysis.phases import phase_at, phase_edges, phases
from inspector.analysis.samples import usage, usage_name
from inspector.analysis.stacking import Layer
from inspector.analysis.totals import budget, peak_position
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Kind
from inspector.units import format_bytes, format_time

from .. import theme
from ..document import Document
from ..widgets import RIGHT
from .drawing import fill_band, fill_rects, write
from .findings import colour_of, heading
from .timeline import HOW_TO, Timeline

SERIES = ("live", "reserved", "untracked")
_HEADROOM = 1.12


class MemoryGraph(Timeline):
    empty_text = "Memory over time appears here once a run starts or a file is opened."
    top_lines, bottom_lines = 1.3, 1.4

    def __init__(self, document: Document) -> None:
        super().__init__(document, "Memory graph")
        self.setMinimumHeight(130)
        self.hidden: set[str] = set()
        self.layers: list[Layer] = []  # of live bytes, when they are stacked
        document.findings_changed.connect(self._repaint)
        self.top = 1.0  # the bytes at the top of the plot

    def y_of(self, size: Any) -> Any:
        plot = self.plot
        return plot.bottom() - np.clip(size / self.top, -0.1, 1.1) * plot.height()

    def draw(self, painter: QPainter, trace: Trace) -> None:
        document, colours, plot = self.document, theme.current(), self.plot
        x = self.columns()
        edges = column_edges(trace, *document.view, len(x) - 1)
        curves = envelope(trace, document.space, edges)
        layers = [
            (band, getattr(colours, name), share)
            for name, band, share in (
                ("untracked", curves.usage, 0.13),
                ("reserved", curves.reserved, 0.22),
                ("live", curves.live, 0.42),
            )
            if band is not None and name not in self.hidden
        ]
        highest = max((int(band[1].max()) for band, _, _ in layers), default=0)
        limit = budget(trace, document.space)
        # A budget far above all curves would flatten them, so it is then only named.
        self.top = max(highest, limit if limit and limit < 4 * highest else 0, 1024) * _HEADROOM
        self._draw_phases(painter, trace)
        painter.setClipRect(plot)
        for band, colour, share in layers:
            fill_band(painter, x, self.y_of(band[1]), plot.bottom(), theme.mix(colour, share))
        if self.layers and "live" not in self.hidden:
            self._draw_stack(painter, x, edges[1:], curves.live[1])
        for band, colour, _ in layers:
            self._outline(painter, x, band, colour)
        painter.setClipping(False)
        self.draw_byte_axis(painter, self.top)
        self.draw_time_axis(painter, trace)
        if limit:
            self._draw_budget(painter, limit)
        self._draw_markers(painter, trace)
        self._draw_selected(painter, trace)
        if self.layers and "live" not in self.hidden:
            self._draw_stack_legend(painter)

    def _draw_stack(self, painter: QPainter, x: Any, positions: Any, highest: Any) -> None:
        colours, bottom = theme.current(), self.plot.bottom()
        fill_band(painter, x, self.y_of(highest), bottom, theme.mix(colours.untracked, 0.45))
        tops = np.cumsum([layer.at(positions) for layer in self.layers], axis=0)
        for number in reversed(range(len(tops))):
            fill_band(
                painter,
                x,
                self.y_of(tops[number]),
                bottom,
                theme.mix(colours.category(number), 0.7),
            )

    def _draw_stack_legend(self, painter: QPainter) -> None:
        colours, plot = theme.current(), self.plot
        entries = [(layer.name, colours.category(at)) for at, layer in enumerate(self.layers)]
        entries = [*entries[: int(plot.height() // self.line) - 2], ("the rest", colours.untracked)]
        widest = max(self.fontMetrics().horizontalAdvance(name) for name, _ in entries)
        width = min(widest + 30, plot.width() / 3)
        frame = QRectF(plot.left() + 4, plot.top() + 4, width, len(entries) * self.line + 4)
        painter.fillRect(frame, theme.translucent(colours.surface, 215))
        for at, (name, colour) in enumerate(entries):
            box = QRectF(frame.left() + 20, frame.top() + 2 + at * self.line, width - 24, self.line)
            painter.fillRect(
                QRectF(frame.left() + 5, box.center().y() - 5, 10, 10), theme.mix(colour, 0.7)
            )
            write(painter, box, name, colours.text)

    def _draw_selected(self, painter: QPainter, trace: Trace) -> None:
        """The selected allocation's life, along the axis."""
        chosen, plot = self.document.allocation, self.plot
        if chosen is not None and chosen < len(trace.born):
            ends = int(trace.born[chosen]) + 1, min(int(trace.died[chosen]) + 1, trace.event_count)
            left, right = (self.x_of(trace.time_at(position)) for position in ends)
            bar = QRectF(left, plot.bottom() - 3, max(2, right - left), 3)
            painter.fillRect(bar.intersected(plot), theme.current().text)

    def _finding_marks(self, trace: Trace) -> list[tuple[QPointF, Finding]]:
        """Findings at one moment are set one under another."""
        marks: list[tuple[QPointF, Finding]] = []
        for finding in self.document.findings:
            x = self.x_of(trace.time_at(min(finding.position, trace.event_count)))
            if finding.space == self.document.space and self.plot.left() <= x <= self.plot.right():
                above = sum(abs(point.x() - x) < 12 for point, _ in marks)
                marks.append((QPointF(x, self.plot.top() + 9 + 13 * above), finding))
        return marks

    def _finding_at(self, point: QPointF, trace: Trace) -> Finding | None:
        near = (f for mark, f in self._finding_marks(trace) if (mark - point).manhattanLength() < 9)
        return next(near, None)

    def clicked(self, point: QPointF, trace: Trace) -> None:
        if finding := self._finding_at(point, trace):
            self.document.reveal(finding)
        else:
            super().clicked(point, trace)

    def _outline(self, painter: QPainter, x: Any, band: Band, colour: QColor) -> None:
        fill_band(painter, x, self.y_of(band[1]) - 1, self.y_of(band[0]) + 1, colour)

    def _draw_phases(self, painter: QPainter, trace: Trace) -> None:
        begins, ends = phase_edges(trace)
        plot, colours, times = self.plot, theme.current(), trace.events.time
        lefts = np.maximum(self.x_of(times[begins]), plot.left())
        widths = np.minimum(self.x_of(times[ends - 1]), plot.right()) - lefts
        seen = np.flatnonzero(widths >= 0)
        # One rectangle a pixel is enough, however many phases there are.
        _, firsts = np.unique(lefts[seen].astype(int), return_index=True)
        seen = np.union1d(seen[firsts], seen[widths[seen] >= 2])
        left, width = np.round(lefts[seen]), np.maximum(np.round(widths[seen]) - 1, 1)
        wide = width > 2
        shade = theme.mix(colours.raised, 0.3)
        fill_rects(painter, shade, left[wide], plot.top(), width[wide], plot.height())
        fill_rects(painter, colours.raised, left, 3, width, self.line)
        taken = plot.right()
        for number in seen[widths[seen] > 9][::-1].tolist():  # inner and later ones first
            phase = phases(trace)[number]
            room = min(float(widths[number]), taken - lefts[number]) - 3
            fits = self.fontMetrics().horizontalAdvance(phase.name) <= room
            text = phase.name if fits or not phase.is_run else phase.name.removeprefix("run ")
            write(painter, QRectF(lefts[number] + 2, 3, room, self.line), text, colours.muted)
            taken = min(taken, lefts[number])

    def _draw_budget(self, painter: QPainter, limit: int) -> None:
        plot, colour = self.plot, theme.current().error
        y = round(max(self.y_of(limit), plot.top() + self.line))
        if limit <= self.top:
            painter.setPen(QPen(colour, 1, Qt.PenStyle.DashLine))
            painter.drawLine(
                QPointF(plot.left(), self.y_of(limit)), QPointF(plot.right(), self.y_of(limit))
            )
        text = f"budget {format_bytes(limit)}{'' if limit <= self.top else ' ↑'}"
        write(
            painter,
            QRectF(plot.left() + 6, y - self.line, plot.width() - 12, self.line),
            text,
            colour,
        )

    def _draw_markers(self, painter: QPainter, trace: Trace) -> None:
        plot, colours, space = self.plot, theme.current(), self.document.space
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        curve = trace.curves[space]
        refusals = trace.indices(Kind.REFUSE)
        refusals = refusals[curve.selected[trace.events.owner[refusals]] != 0]
        painter.setPen(QPen(colours.error, 2))
        for x in np.unique(np.round(self.x_of(trace.events.time[refusals]) / 6) * 6).tolist():
            if plot.left() - 6 <= x <= plot.right() + 6:
                y = plot.bottom() - 9
                painter.drawLine(QPointF(x - 4, y - 4), QPointF(x + 4, y + 4))
                painter.drawLine(QPointF(x - 4, y + 4), QPointF(x + 4, y - 4))
        for point, finding in self._finding_marks(trace):
            painter.setPen(QPen(colours.surface, 1))
            painter.setBrush(colour_of(finding.severity))
            corners = (QPointF(0, -6), QPointF(6, 0), QPointF(0, 6), QPointF(-6, 0))
            painter.drawPolygon(QPolygonF([point + corner for corner in corners]))
        position = peak_position(trace, space)
        size, x = curve.at(position)[0], self.x_of(trace.time_at(position))
        if size and "live" not in self.hidden and plot.left() <= x <= plot.right():
            y = self.y_of(size) - 3
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colours.text)
            painter.drawPolygon(
                QPolygonF([QPointF(x, y), QPointF(x - 4, y - 7), QPointF(x + 4, y - 7)])
            )
            text, width = f"peak {format_bytes(size)}", 9 * self.line
            box = QRectF(x + 8, max(plot.top(), y - self.line + 2), width, self.line)
            if box.right() > plot.right():
                write(painter, box.translated(-width - 16, 0), text, colours.text, RIGHT)
            else:
                write(painter, box, text, colours.text)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)

    def describe(self, point: QPointF, trace: Trace) -> str:
        if finding := self._finding_at(point, trace):
            return f"{heading(finding)}\n{finding.message}"
        time, space = self.time_of(point.x()), self.document.space
        position = trace.position_at(time)
        live, reserved = trace.curves[space].at(position)
        phase = phase_at(trace, position)
        lines = [format_time(time) + (f" · {phase.name}" if phase else "")]
        lines += filter(None, (phase.shapes, phase.line) if phase else ())
        lines.append(f"{format_bytes(live)} live, {format_bytes(reserved)} reserved")
        if len((sampled := usage(trace, space)).values):
            lines.append(f"{usage_name(space)} {format_bytes(int(sampled.at(position)))}")
        refusals = trace.indices(Kind.REFUSE)
        near = refusals[np.abs(self.x_of(trace.events.time[refusals]) - point.x()) < 8]
        lines += [f"✕ Refused: {trace.text(index)}" for index in near[:3].tolist()]
        return "\n".join([*lines, "", HOW_TO])
