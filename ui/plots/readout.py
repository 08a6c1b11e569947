"""The box of values that follows the pointer, or the keyboard, over a plot."""

import html
from collections.abc import Mapping

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QLabel, QWidget

_GAP = 14


class Readout(QLabel):
    """Unlike a tooltip it appears at once. It lies on the window, so a low plot does not cut it."""

    def __init__(self, plot: QWidget) -> None:
        super().__init__(plot)
        self._plot = plot
        self.plain_text = ""
        self.setProperty("role", "readout")
        self.setTextFormat(Qt.TextFormat.RichText)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()

    def show_at(self, point: QPoint, text: str, colours: Mapping[str, QColor]) -> None:
        """A line with a tab in it is a name and its value. `colours` gives names a swatch."""
        self.plain_text, window = text, self._plot.window()
        if not text:
            self.hide()
            return
        if self.parent() is not window:
            self.setParent(window)
            self._plot.destroyed.connect(self.deleteLater)
        rows = "".join(_row(line, colours) for line in text.split("\n"))
        self.setText(f"<table cellspacing=0>{rows}</table>")
        self.setWordWrap(False)
        size, widest = self.sizeHint(), 26 * self.fontMetrics().height()
        if size.width() > widest:
            self.setWordWrap(True)
            size.setWidth(widest)
            size.setHeight(self.heightForWidth(widest))
        at = self._plot.mapTo(window, point)
        fits_right = at.x() + _GAP + size.width() <= window.width()
        x = at.x() + _GAP if fits_right else max(0, at.x() - _GAP - size.width())
        y = max(0, min(at.y() + _GAP, window.height() - size.height() - 4))
        self.setGeometry(x, y, size.width(), size.height())
        self.show()
        self.raise_()


def _row(line: str, colours: Mapping[str, QColor]) -> str:
    name, has_value, value = line.rpartition("\t")
    if not has_value:
        return f"<tr><td colspan=2>{html.escape(line)}</td></tr>"
    swatch = f"<span style='color:{colours[name].name()}'>■</span> " if name in colours else ""
    figure = f"<td align=right style='white-space:pre'>   {html.escape(value)}</td>"
    return f"<tr><td>{swatch}{html.escape(name)}</td>{figure}</tr>"
