"""Single lines of text in a painter."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from ..common import theme
from ..common.widgets import LEFT

_SHORTEST_STUB = 14
_SINGLE_LINE = Qt.TextFlag.TextSingleLine.value


def write_over(
    painter: QPainter, corner: QPointF, text: str, colour: QColor, backing: QColor | None = None
) -> None:
    """On a backing, so that curves behind it do not strike it through."""
    metrics = painter.fontMetrics()
    box = QRectF(corner.x(), corner.y(), metrics.horizontalAdvance(text) + 6, metrics.height())
    painter.fillRect(box, backing or theme.translucent(theme.current().surface, 215))
    write(painter, box, text, colour, Qt.AlignmentFlag.AlignCenter)


def write(
    painter: QPainter,
    box: QRectF,
    text: str,
    colour: QColor,
    align: Qt.AlignmentFlag = LEFT,
    shortest: int = _SHORTEST_STUB,
) -> None:
    """One line, shortened to fit, or left out where hardly any of it would."""
    metrics, width = painter.fontMetrics(), int(box.width())
    fits = metrics.horizontalAdvance(text) <= width
    shown = text if fits else metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, width)
    if fits or len(shown) >= shortest:
        painter.setPen(colour)
        painter.drawText(box, align.value | _SINGLE_LINE, shown)
