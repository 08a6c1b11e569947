"""Has pyqtgraph's exporters draw the plots while a widget is rendered to a picture."""

import contextlib
from collections.abc import Iterator

from pyqtgraph.exporters import Exporter, ImageExporter
from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QPaintEngine, QPainter
from PySide6.QtWidgets import QWidget

from .plot import Plot


def _paint_pixels(plot: Plot, painter: QPainter) -> None:
    exporter = ImageExporter(plot.scene())
    exporter.parameters()["antialias"] = False  # as on screen
    exporter.parameters()["width"] = round(plot.width() * plot.devicePixelRatioF())
    painter.drawImage(plot.rect(), exporter.export(toBytes=True))


def _paint_shapes(plot: Plot, painter: QPainter) -> None:
    """`SVGExporter` of pyqtgraph 0.14 cannot parse the closed paths that Qt 6.12 writes."""
    exporter = Exporter(plot.scene())
    painter.fillRect(plot.rect(), plot.backgroundBrush())
    exporter.setExportMode(True, {"painter": painter})
    try:
        exporter.render(painter, exporter.getTargetRect(), exporter.getSourceRect())
    finally:
        exporter.setExportMode(False)


class _Substitute(QObject):
    """Paints in the plot's own turn, so that widgets which lie over the plot stay on top."""

    def __init__(self, plot: Plot) -> None:
        super().__init__()
        self.plot = plot

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Paint:
            return False
        with QPainter(self.plot.viewport()) as painter:
            is_raster = painter.paintEngine().type() == QPaintEngine.Type.Raster
            (_paint_pixels if is_raster else _paint_shapes)(self.plot, painter)
        return True


@contextlib.contextmanager
def exported_plots(widget: QWidget) -> Iterator[None]:
    with contextlib.ExitStack() as undoing:
        for substitute in map(_Substitute, widget.findChildren(Plot)):
            substitute.plot.viewport().installEventFilter(substitute)
            undoing.callback(substitute.plot.viewport().removeEventFilter, substitute)
        yield
