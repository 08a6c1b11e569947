"""The memory graph with its legend, which reads the values at the cursor, and its controls."""

from concurrent.futures import Future

from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QToolButton, QWidget

from inspector.analysis.plot_data.stacking import Layer, layers
from inspector.analysis.samples import usage, usage_name
from inspector.units import format_bytes

from ..common import theme
from ..common.widgets import column, combo, row, set_choices, tip
from ..state.document import Document
from .canvas import Canvas
from .drawing import write
from .memory import SERIES, MemoryGraph

_MEANINGS = {
    "live": "Bytes requested and not yet freed.",
    "reserved": "Bytes that the backend holds.",
    "untracked": "All that the process or device uses. The band above reserved is untracked.",
}


def _tool(text: str, hint: str, is_checkable: bool = False) -> QToolButton:
    widget = QToolButton()
    widget.setText(text)
    widget.setToolTip(tip(hint))
    widget.setCheckable(is_checkable)
    return widget


class StackKey(Canvas):
    """Names the layers under the graph, where it hides none of them."""

    def __init__(self) -> None:
        super().__init__("Stack key")
        self.names: list[str] = []
        self.setFixedHeight(self.line_height + 4)

    def show_names(self, names: list[str]) -> None:
        self.names = names
        self.setVisible(bool(names))
        self.update()

    def draw(self, painter: QPainter) -> None:
        colours = theme.current()
        entries = [(n, theme.mix(colours.layer(at), 0.7)) for at, n in enumerate(self.names)]
        entries.append(("the rest", theme.mix(colours.untracked, 0.45)))
        longest, x, y = self.width() // 4 - 30, 10.0, 0
        for name, colour in entries:
            width = min(self.fontMetrics().horizontalAdvance(name), longest)
            if x + width + 20 > self.width():
                x, y = 10, y + self.line_height
            box = QRectF(x + 14, y, width, self.line_height)
            painter.fillRect(QRectF(x, box.center().y() - 5, 10, 10), colour)
            write(painter, box, name, colours.text)
            self.boxes.append((box, name))
            x = box.right() + 12
        self.setFixedHeight(y + self.line_height + 4)

    def describe(self, item: str) -> str:
        return item


class MemoryPane(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self.graph = MemoryGraph(document)
        self.key = StackKey()
        self.key.hide()
        self.legend = {name: _tool("", f"{_MEANINGS[name]} Click to hide it.") for name in SERIES}
        for name, entry in self.legend.items():
            entry.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
            entry.clicked.connect(lambda _=False, name=name: self.toggle(name))
        self.space = combo("Space")
        self.space.setToolTip(tip("Host and device memory are never added together."))
        self.space.textActivated.connect(document.choose_space)
        self.follow = _tool("Follow", "Keep up with the newest events.", is_checkable=True)
        self.follow.clicked.connect(document.follow)
        self.peak = _tool("Peak", "Put the cursor on the peak of live bytes.")
        self.peak.clicked.connect(document.go_to_peak)
        self.fit = _tool("Fit", "Show the whole trace.")
        self.fit.clicked.connect(document.fit)
        self.stacking = combo("Stacking", ("Total", "By owner", "By site"))
        self.stacking.setToolTip(tip("Split the live bytes among the largest owners or sites."))
        self.stacking.currentIndexChanged.connect(self._restack)
        document.trace_changed.connect(self._restack)
        self._stacked: object = None
        self.controls = row(
            *self.legend.values(), None, self.space, self.stacking, margin=6, spacing=2
        )
        for control in (self.follow, self.peak, self.fit):
            self.controls.addWidget(control)
        self.setLayout(column(self.controls, (self.graph, 1), self.key))
        for signal in (document.trace_changed, document.cursor_changed):
            signal.connect(self._refresh)
        document.view_changed.connect(self._show_following)
        self._paint_legend()
        self._refresh()

    def _restack(self) -> None:
        document, by = self.document, self.stacking.currentText().removeprefix("By ")
        trace, space = document.trace, document.space
        subject = document.epoch, space, by
        if subject != self._stacked:
            self._stacked = subject
            self._show_layers([])

        def show(future: Future[list[Layer]]) -> None:
            if subject == self._stacked:
                self._show_layers(future.result())

        if trace is not None and by != "Total":
            document.background.submit(id(self), lambda: layers(trace, space, by), show)

    def _show_layers(self, shown: list[Layer]) -> None:
        self.graph.layers = shown
        self.graph.update()
        self.key.show_names([layer.name for layer in shown])

    def toggle(self, name: str) -> None:
        self.graph.hidden ^= {name}
        self._paint_legend()
        self.graph.update()

    def _paint_legend(self) -> None:
        for name, entry in self.legend.items():
            swatch = QPixmap(10, 10)
            swatch.fill(getattr(theme.current(), "border" if name in self.graph.hidden else name))
            entry.setIcon(QIcon(swatch))

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._paint_legend()

    def _show_following(self) -> None:
        self.follow.setChecked(self.document.is_following and not self.document.has_cursor)

    def _refresh(self) -> None:
        document = self.document
        trace, space, position = document.trace, document.space, document.position
        spaces = list(trace.curves) if trace else [space]
        set_choices(self.space, spaces, spaces.index(space))
        self.space.setVisible(spaces != ["host"])
        self._show_following()
        live, reserved = trace.curves[space].at(position) if trace else (0, 0)
        self.legend["live"].setText(f"Live {format_bytes(live)}")
        self.legend["reserved"].setText(f"Reserved {format_bytes(reserved)}")
        sampled = usage(trace, space) if trace else None
        self.legend["untracked"].setVisible(sampled is not None and len(sampled.values) > 0)
        if sampled is not None:
            size = format_bytes(int(sampled.at(position)))
            self.legend["untracked"].setText(f"{usage_name(space)} {size}")
