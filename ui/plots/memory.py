"""The memory graph: live, reserved and untracked bytes of one space over time."""

from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from inspector.analysis.findings import Finding
from inspector.analysis.phases import phase_at, phase_edges, phases
from inspector.analysis.plot_data.envelope import Band, Envelope, column_edges, envelope
from inspector.analysis.plot_data.stacking import Layer
from inspector.analysis.samples import usage, usage_name
from inspector.analysis.totals import budget, peak_position
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Kind
from inspector.units import format_bytes, format_time

from ..common import theme
from ..state.document import Document
from .drawing import fill_band, fill_rects, write, write_over
from .severity import colour_of, heading
from .timeline import HOW_TO, Timeline

SERIES = ("live", "reserved", "untracked")
_HEADROOM = 1.12
_MOST_LANES = 4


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
        self._name_untracked(painter, x, curves)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._draw_refusals(painter, trace)
        self._draw_findings(painter, trace)
        self._draw_peak(painter, trace)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        self._draw_selected(painter, trace)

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
                theme.mix(colours.layer(number), 0.7),
            )

    def _draw_selected(self, painter: QPainter, trace: Trace) -> None:
        """The selected allocation's life, along the axis."""
        chosen, plot = self.document.allocation, self.plot
        if chosen is not None and chosen < len(trace.born):
            ends = int(trace.born[chosen]) + 1, min(int(trace.died[chosen]) + 1, trace.event_count)
            left, right = (self.x_of(trace.time_at(position)) for position in ends)
            bar = QRectF(left, plot.bottom() - 3, max(2, right - left), 3)
            painter.fillRect(bar.intersected(plot), theme.current().text)

    def finding_marks(self, trace: Trace) -> list[tuple[QPointF, QRectF, Finding]]:
        """Each one's diamond, and the box of that and its name. Close ones take lower lanes."""
        marks: list[tuple[QPointF, QRectF, Finding]] = []
        plot = self.plot
        for finding in self.document.findings:
            x = self.x_of(trace.time_at(min(finding.position, trace.event_count)))
            if finding.space != self.document.space or not plot.left() <= x <= plot.right():
                continue
            width = self.fontMetrics().horizontalAdvance(finding.kind) + 21
            left = x - 7 if x + width < plot.right() else x + 7 - width
            for lane in range(_MOST_LANES):
                box = QRectF(
                    left, plot.top() + 1 + lane * self.line_height, width, self.line_height - 2
                )
                if not any(box.intersects(other) for _, other, _ in marks):
                    marks.append((QPointF(x, box.center().y()), box, finding))
                    break
        return marks

    def _finding_at(self, point: QPointF, trace: Trace) -> Finding | None:
        near = (found for _, box, found in self.finding_marks(trace) if box.contains(point))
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
        fill_rects(painter, colours.raised, left, 3, width, self.line_height)
        taken = plot.right()
        for number in seen[widths[seen] > 9][::-1].tolist():  # inner and later ones first
            phase = phases(trace)[number]
            room = min(float(widths[number]), taken - lefts[number]) - 3
            fits = self.fontMetrics().horizontalAdvance(phase.name) <= room
            text = phase.name if fits or not phase.is_run else phase.name.removeprefix("run ")
            write(
                painter, QRectF(lefts[number] + 2, 3, room, self.line_height), text, colours.muted
            )
            taken = min(taken, lefts[number])

    def _draw_budget(self, painter: QPainter, limit: int) -> None:
        plot, colour = self.plot, theme.current().error
        y = round(max(self.y_of(limit), plot.top() + self.line_height))
        if limit <= self.top:
            painter.setPen(QPen(colour, 1, Qt.PenStyle.DashLine))
            painter.drawLine(
                QPointF(plot.left(), self.y_of(limit)), QPointF(plot.right(), self.y_of(limit))
            )
        text = f"budget {format_bytes(limit)}{'' if limit <= self.top else ' ↑'}"
        write_over(painter, QPointF(plot.left() + 4, y - self.line_height), text, colour)

    def _name_untracked(self, painter: QPainter, x: Any, curves: Envelope) -> None:
        """In the band between reserved and all that is used, where that has room."""
        if curves.usage is None or "untracked" in self.hidden:
            return
        width = self.fontMetrics().horizontalAdvance("untracked") + 4
        for share in (0.7, 0.5, 0.85, 0.3):
            left = self.plot.left() + share * self.plot.width()
            under = (x[1:] >= left) & (x[:-1] <= left + width)
            top = self.y_of(curves.usage[0][under].min())
            bottom = self.y_of(max(curves.reserved[1][under].max(), curves.live[1][under].max()))
            if bottom - top >= self.line_height:
                box = QRectF(left, top, width, bottom - top)
                write(painter, box, "untracked", theme.current().muted)
                return

    def _draw_refusals(self, painter: QPainter, trace: Trace) -> None:
        plot, colour, refusals = self.plot, theme.current().error, self._refusals(trace)
        xs = self.x_of(trace.events.time[refusals])
        xs = xs[(xs >= plot.left()) & (xs <= plot.right())]
        if not len(xs):
            return
        y = plot.bottom() - 9
        painter.setPen(QPen(colour, 2))
        for x in np.unique(np.round(xs / 6) * 6).tolist():
            painter.drawLine(QPointF(x - 4, y - 4), QPointF(x + 4, y + 4))
            painter.drawLine(QPointF(x - 4, y + 4), QPointF(x + 4, y - 4))
        text = f"{len(xs):,} refused"
        left = min(xs[0] - 4, plot.right() - self.fontMetrics().horizontalAdvance(text) - 6)
        write_over(painter, QPointF(left, y - 5 - self.line_height), text, colour)

    def _refusals(self, trace: Trace) -> Any:
        indices, curve = trace.indices(Kind.REFUSE), trace.curves[self.document.space]
        return indices[curve.selected[trace.events.owner[indices]] != 0]

    def _draw_findings(self, painter: QPainter, trace: Trace) -> None:
        corners = (QPointF(0, -6), QPointF(6, 0), QPointF(0, 6), QPointF(-6, 0))
        for point, box, finding in self.finding_marks(trace):
            colour = colour_of(finding.severity)
            left = box.left() + (14 if point.x() < box.center().x() else 0)
            write_over(painter, QPointF(left, box.top()), finding.kind, colour)
            painter.setPen(QPen(theme.current().surface, 1))
            painter.setBrush(colour)
            painter.drawPolygon(QPolygonF([point + corner for corner in corners]))

    def _draw_peak(self, painter: QPainter, trace: Trace) -> None:
        plot, colour, space = self.plot, theme.current().text, self.document.space
        position = peak_position(trace, space)
        size, x = trace.curves[space].at(position)[0], self.x_of(trace.time_at(position))
        if not size or "live" in self.hidden or not plot.left() <= x <= plot.right():
            return
        y, text = self.y_of(size) - 3, f"peak {format_bytes(size)}"
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        painter.drawPolygon(
            QPolygonF([QPointF(x, y), QPointF(x - 4, y - 7), QPointF(x + 4, y - 7)])
        )
        width = self.fontMetrics().horizontalAdvance(text) + 6
        left = x + 6 if x + 6 + width < plot.right() else x - 6 - width
        reserved = self.y_of(trace.curves[space].at(position)[1]) - 2
        if "reserved" not in self.hidden and 0 < y - reserved < self.line_height:
            y = reserved  # above the reserved curve, instead of on it
        box = QRectF(left, max(plot.top(), y - self.line_height + 2), width, self.line_height - 2)
        for _, taken, _ in sorted(self.finding_marks(trace), key=lambda mark: mark[1].top()):
            if box.intersects(taken):
                box.moveTop(taken.bottom() + 2)
        write_over(painter, box.topLeft(), text, colour)

    def describe(self, point: QPointF, trace: Trace) -> str:
        if finding := self._finding_at(point, trace):
            return f"{heading(finding)}\n{finding.message}"
        time, space = self.time_of(point.x()), self.document.space
        position = trace.position_at(time)
        live, reserved = trace.curves[space].at(position)
        phase = phase_at(trace, position)
        lines = [format_time(time) + (f" · {phase.name}" if phase else "")]
        lines += filter(None, (phase.shapes, phase.source_line) if phase else ())
        lines.append(f"{format_bytes(live)} live, {format_bytes(reserved)} reserved")
        if len((sampled := usage(trace, space)).values):
            used = int(sampled.at(position))
            beyond = f", {format_bytes(used - reserved)} untracked" if used > reserved else ""
            lines.append(f"{usage_name(space)} {format_bytes(used)}{beyond}")
        refusals = self._refusals(trace)
        near = refusals[np.abs(self.x_of(trace.events.time[refusals]) - point.x()) < 8]
        lines += [f"✕ Refused: {trace.text(index)}" for index in near[:3].tolist()]
        return "\n".join([*lines, "", HOW_TO])
