"""The base of views along the time axis: panning, zooming, the cursor and the selected range."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QToolTip, QWidget

from inspector.trace.trace import Trace

from ..common import theme
from ..common.widgets import RIGHT, tip
from ..state.document import Document
from .drawing import byte_ticks, time_ticks, write

_DRAG_PIXELS = 4
HOW_TO = "Click sets the cursor, drag pans, the wheel zooms and Shift+drag selects a range."


class Timeline(QWidget):
    empty_text = ""
    top_lines, bottom_lines = 0.3, 0.3  # margins, in lines of text

    def __init__(self, document: Document, name: str) -> None:
        super().__init__()
        self.document = document
        self.setAccessibleName(name)
        self.setAccessibleDescription(f"{HOW_TO} Arrow keys move the cursor; + and − zoom.")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumHeight(60)
        self._pressed: float | None = None  # the x of a press, and the time under it
        self._pressed_time = 0.0
        self._is_dragging = False
        for signal in (
            document.trace_changed,
            document.view_changed,
            document.cursor_changed,
            document.selection_changed,
        ):
            signal.connect(self._repaint)

    def _repaint(self) -> None:
        self.update()

    @property
    def line_height(self) -> int:
        return self.fontMetrics().height() + 2

    @property
    def plot(self) -> QRectF:
        left = self.fontMetrics().horizontalAdvance("1000 MiB") + 14
        top, bottom = (
            round(self.top_lines * self.line_height),
            round(self.bottom_lines * self.line_height),
        )
        return QRectF(self.rect().adjusted(left, top, -18, -bottom))

    def x_of(self, time: Any) -> Any:
        (start, end), plot = self.document.view, self.plot
        # Clipped, because Qt is slow with coordinates far outside the widget.
        return plot.left() + np.clip((time - start) / (end - start), -1, 2) * plot.width()

    def time_of(self, x: float) -> float:
        (start, end), plot = self.document.view, self.plot
        return start + (x - plot.left()) / max(plot.width(), 1) * (end - start)

    def columns(self) -> NDArray[Any]:
        """The edges of the plot's columns of device pixels."""
        plot = self.plot
        count = max(1, round(plot.width() * self.devicePixelRatioF()))
        return np.linspace(plot.left(), plot.right(), count + 1)

    def draw(self, painter: QPainter, trace: Trace) -> None:
        raise NotImplementedError

    def describe(self, point: QPointF, trace: Trace) -> str:
        return ""

    def clicked(self, point: QPointF, trace: Trace) -> None:
        self.document.set_cursor(self.time_of(point.x()))

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, trace = theme.current(), self.document.trace
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), colours.surface)
            if trace is None or not trace.event_count:
                self.say(painter, self.empty_text)
                return
            self.draw(painter, trace)
            self._draw_marks(painter)

    def say(self, painter: QPainter, text: str) -> None:
        painter.setPen(theme.current().muted)
        painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, text)

    def _draw_marks(self, painter: QPainter) -> None:
        document, plot, colours = self.document, self.plot, theme.current()
        painter.setClipRect(QRectF(plot.left() - 1, 0, plot.width() + 2, self.height()))
        if document.time_range is not None:
            left, right = map(self.x_of, document.time_range)
            box = QRectF(left, plot.top(), max(1, right - left), plot.height())
            painter.fillRect(box, theme.translucent(colours.accent, 45))
        if document.has_cursor:
            x = round(self.x_of(document.cursor_time))
            colour = colours.accent if self.hasFocus() else colours.text
            painter.fillRect(QRectF(x, plot.top(), 1, plot.height()), colour)

    def draw_time_axis(self, painter: QPainter, trace: Trace) -> None:
        plot, colours = self.plot, theme.current()
        width = self.fontMetrics().horizontalAdvance("0000.0000 ms")
        for time, text in time_ticks(*self.document.view, int(plot.width() / width)):
            if not trace.info.has_times and round(time) % 1000:
                continue  # between two events
            x = round(self.x_of(time))
            text = text if trace.info.has_times else f"#{time / 1000:,.0f}"
            half = self.fontMetrics().horizontalAdvance(text) / 2 + 1
            painter.fillRect(QRectF(x, plot.bottom(), 1, 4), colours.border)
            box = QRectF(
                min(x - half, self.width() - 2 * half),
                plot.bottom() + 3,
                2 * half,
                self.line_height,
            )
            write(painter, box, text, colours.muted, Qt.AlignmentFlag.AlignCenter)
        painter.fillRect(QRectF(plot.left(), plot.bottom(), plot.width(), 1), colours.border)

    def draw_byte_axis(self, painter: QPainter, top: float) -> None:
        plot, colours = self.plot, theme.current()
        for size, text in byte_ticks(top, int(plot.height() / (1.9 * self.line_height))):
            y = round(plot.bottom() - size / top * plot.height())
            grid = theme.translucent(colours.text, 20)
            painter.fillRect(QRectF(plot.left(), y, plot.width(), 1), grid)
            box = QRectF(0, max(0, y - self.line_height / 2), plot.left() - 7, self.line_height)
            write(painter, box, text, colours.muted, RIGHT)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed, self._is_dragging = event.position().x(), False
        self._pressed_time = self.time_of(self._pressed)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        x = event.position().x()
        if self._pressed is None or not (
            self._is_dragging or abs(x - self._pressed) > _DRAG_PIXELS
        ):
            return
        self._is_dragging = True
        is_shifted = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if is_shifted or event.buttons() & Qt.MouseButton.RightButton:
            first, last = sorted((self._pressed_time, self.time_of(x)))
            start, end = self.document.extent
            self.document.select_range((max(first, start), min(max(last, start), end)))
        else:
            self.document.pan(self._pressed_time - self.time_of(x))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._pressed is not None and not self._is_dragging and self.document.trace:
            self.clicked(event.position(), self.document.trace)
        self._pressed = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.document.set_view(*(self.document.time_range or self.document.extent))

    def wheelEvent(self, event: QWheelEvent) -> None:
        start, end = self.document.view
        delta = event.angleDelta()
        if abs(delta.x()) > abs(delta.y()):
            self.document.pan(-delta.x() / 1200 * (end - start))
        else:
            self.document.zoom(0.8 ** (delta.y() / 120), self.time_of(event.position().x()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        document, key, held = self.document, Qt.Key, event.modifiers()
        start, end = document.view
        way = {key.Key_Left: -1, key.Key_Right: 1}.get(key(event.key()), 0)
        if way and held & Qt.KeyboardModifier.ControlModifier:
            document.go_to(document.position + way)
        elif way:
            before, selected = document.cursor_time, document.time_range
            document.set_cursor(before + way * (end - start) / 100)
            if not start <= document.cursor_time <= end:
                document.pan(way * (end - start) / 4)
            if held & Qt.KeyboardModifier.ShiftModifier:
                anchor = sum(selected) - before if selected and before in selected else before
                first, last = sorted((anchor, document.cursor_time))
                document.select_range((first, last))
        elif event.key() in (key.Key_Plus, key.Key_Equal, key.Key_Minus):
            document.zoom(2 if event.key() == key.Key_Minus else 0.5)
        elif event.key() in (key.Key_Home, key.Key_End):
            document.go_to(0 if event.key() == key.Key_Home else 2**62)
        elif event.key() == key.Key_Escape:
            document.select_range(None)
            document.select(None)
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self.document.trace is not None:
            text = self.describe(QPointF(event.pos()), self.document.trace)
            QToolTip.showText(event.globalPos(), tip(text), self)
            return True
        return super().event(event)
