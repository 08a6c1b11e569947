"""The row of names above a plot."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter
from PySide6.QtWidgets import QGraphicsScene

from ..common import theme

_SWATCH, _SPACING = 10, 3


@dataclass(frozen=True)
class Entry:
    name: str
    colour: QColor | None = None  # without one, the entry is only text
    value: str = ""
    is_title: bool = False
    is_line: bool = False
    is_hidden: bool = False

    @property
    def text(self) -> str:
        return f"{self.name} {self.value}".strip()


class _Swatch(pg.ItemSample):
    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self.setFixedWidth(0 if entry.colour is None else _SWATCH)
        self.setFixedHeight(_SWATCH)

    def paint(self, painter: QPainter, *_: Any) -> None:
        if (entry := self.item).colour is not None:
            box = QRectF(0, 4, _SWATCH, 3) if entry.is_line else QRectF(0, 0, _SWATCH, _SWATCH)
            painter.fillRect(box, theme.current().border if entry.is_hidden else entry.colour)

    def mouseClickEvent(self, event: Any) -> None:
        """The plot handles the click, so that one on the name counts too."""


class _FixedLegend(pg.LegendItem):
    def mouseDragEvent(self, event: Any) -> None:
        """It has a row of its own, so there is no reason to drag it away."""


class Legend:
    """Keeps a `LegendItem` up to date, and wraps it over as few rows as the width allows."""

    def __init__(self, scene: QGraphicsScene) -> None:
        self._scene = scene
        self._item: Any = None
        self._arrangement: object = None
        self.entries: Sequence[Entry] = ()
        self.height = 0

    def show(self, entries: Sequence[Entry], font: QFont, width: int) -> None:
        metrics, colours = QFontMetrics(font), theme.current()
        texts = [entry.text for entry in entries]
        if sum(metrics.horizontalAdvance(text) + 30 for text in texts) > width:
            longest = max(width // min(max(len(entries) - 1, 1), 3) - 40, 9 * metrics.height())
            texts = [metrics.elidedText(it, Qt.TextElideMode.ElideMiddle, longest) for it in texts]
        bold = QFont(font)
        bold.setBold(True)
        widths = [
            (QFontMetrics(bold) if entry.is_title else metrics).horizontalAdvance(f"{text}  ")
            + _SWATCH * (entry.colour is not None)
            + 2 * (_SPACING + 1)
            for entry, text in zip(entries, texts, strict=True)
        ]
        fitting = (
            count
            for count in range(len(entries), 1, -1)
            if sum(max(widths[at::count]) for at in range(count)) <= width
        )
        columns, row_height = next(fitting, 1), metrics.height() + 3
        looks = [(entry.colour, entry.is_hidden, entry.is_line) for entry in entries]
        if (arrangement := (looks, columns, font, colours)) != self._arrangement:
            self._arrangement = arrangement
            self._rebuild(entries, columns, font)
        self.entries, self.height = entries, -(-len(entries) // columns) * row_height
        for (_, label), entry, text in zip(self._item.items, entries, texts, strict=True):
            if label.text != (markup := f"{html.escape(text)}&nbsp;&nbsp;"):
                is_muted = entry.is_hidden or (entry.colour is None and not entry.is_title)
                colour = colours.muted if is_muted else colours.text
                label.setText(markup, color=colour, bold=entry.is_title)
        self._item.layout.activate()
        self._item.setGeometry(6, 3, 0, self.height)  # its layout widens it as far as it needs
        self._item.layout.activate()

    def _rebuild(self, entries: Sequence[Entry], columns: int, font: QFont) -> None:
        if self._item is not None:
            self._item.hide()
            self._item.deleteLater()
        self._item = _FixedLegend(
            horSpacing=_SPACING,
            frame=False,
            colCount=columns,
            labelTextSize=f"{font.pointSizeF()}pt",
        )
        self._item.layout.setContentsMargins(0, 0, 0, 0)
        # Qt then skips the entries at once when it paints only the plot's area.
        self._item.setFlag(self._item.GraphicsItemFlag.ItemContainsChildrenInShape)
        self._scene.addItem(self._item)
        for entry in entries:
            self._item.addItem(_Swatch(entry), "")
            text = self._item.items[-1][1].item
            text.document().setDocumentMargin(1)
            text.setFont(font)

    def box_of(self, name: str) -> QRectF:
        swatch, label = self._item.items[[entry.name for entry in self.entries].index(name)]
        box: QRectF = label.sceneBoundingRect()
        box.setLeft(swatch.scenePos().x())
        return box

    def entry_at(self, point: QPointF) -> Entry | None:
        if point.y() > self.height + 3:
            return None
        return next((e for e in self.entries if self.box_of(e.name).contains(point)), None)
