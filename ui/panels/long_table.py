"""A table of any length. It has items only for the rows on screen."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent, QWheelEvent
from PySide6.QtWidgets import QHeaderView, QScrollBar, QWidget

from inspector.analysis.tables import Column

from ..common.widgets import Table, row

Rows = Callable[[int, int], Sequence[Sequence[str]]]  # the texts from one row up to another
_SORTING_KEYS = (Qt.Key.Key_Left, Qt.Key.Key_Right, Qt.Key.Key_Space)


class LongTable(QWidget):
    chosen = Signal(int)
    sorted = Signal()

    def __init__(self, name: str, columns: Sequence[Column], sorts: bool = True) -> None:
        super().__init__()
        self.table = table = Table(name, columns, len(columns) - 1)
        table.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        table.setAutoScroll(False)
        table.setAlternatingRowColors(True)
        table.installEventFilter(self)
        table.viewport().installEventFilter(self)
        table.clicked.connect(lambda index: self._choose(self.scrollbar.value() + index.row()))
        self.header = header = table.header()
        self._widths = [0] * (len(columns) - 1)
        for at in range(len(self._widths)):
            header.setSectionResizeMode(at, QHeaderView.ResizeMode.Interactive)
        header.setSectionsClickable(sorts)
        header.setSortIndicatorShown(sorts)
        header.setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self.sorted)
        self.scrollbar: QScrollBar = QScrollBar()
        self.scrollbar.setAccessibleName(f"{name} rows")
        self.scrollbar.valueChanged.connect(self._fill)
        self.setLayout(row((table, 1), self.scrollbar, spacing=0))
        self.count, self.current = 0, -1
        self._rows: Rows = lambda first, last: []

    @property
    def order(self) -> tuple[int, bool]:
        """The sorted column, and whether it descends."""
        is_descending = self.header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        return self.header.sortIndicatorSection(), is_descending

    @property
    def _page(self) -> int:
        height = max(self.table.sizeHintForRow(0), self.fontMetrics().height() + 2)
        return max(1, self.table.viewport().height() // height)

    def show_rows(self, count: int, rows: Rows) -> None:
        self.count, self._rows = count, rows
        self._fill()

    def _fill(self) -> None:
        self.scrollbar.setRange(0, max(0, self.count - self._page))
        self.scrollbar.setPageStep(self._page)
        self.scrollbar.setVisible(self.count > self._page)
        first = self.scrollbar.value()
        items = self.table.set_rows(self._rows(first, min(self.count, first + self._page + 1)))
        for at, item in enumerate(items, first):
            item.setSelected(at == self.current)
        self._widen()

    def _widen(self) -> None:
        """Columns grow with their texts and never shrink, so that they hold still in scrolling."""
        most = 12 * self.fontMetrics().height()
        for at, width in enumerate(self._widths):
            needed = max(self.header.sectionSizeHint(at), self.table.sizeHintForColumn(at) + 4)
            if min(needed, most) > width:
                self._widths[at] = min(needed, most)
                self.header.resizeSection(at, self._widths[at])

    def reveal(self, number: int) -> None:
        """Marks a row, or with -1 none, and scrolls to it."""
        self.current = number
        if number >= 0:
            self.scrollbar.setValue(
                max(min(self.scrollbar.value(), number), number - self._page + 1)
            )
        self._fill()

    def _choose(self, number: int) -> None:
        if self.count:
            self.reveal(max(0, min(number, self.count - 1)))
            self.chosen.emit(self.current)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QWheelEvent):
            return self.scrollbar.event(event)
        if event.type() == QEvent.Type.Resize and watched is not self.table:
            self.reveal(self.current)
        if event.type() != QEvent.Type.KeyPress or not isinstance(event, QKeyEvent):
            return False
        key, (column, is_descending) = Qt.Key, self.order
        steps = {
            key.Key_Up: -1,
            key.Key_Down: 1,
            key.Key_PageUp: -self._page,
            key.Key_PageDown: self._page,
        }
        steps |= {key.Key_Home: -self.count, key.Key_End: self.count}
        if step := steps.get(key(event.key())):
            self._choose(self.current + step)
        elif self.header.sectionsClickable() and event.key() in _SORTING_KEYS:
            column += (event.key() == key.Key_Right) - (event.key() == key.Key_Left)
            order = Qt.SortOrder(int(is_descending ^ (event.key() == key.Key_Space)))
            self.header.setSortIndicator(column % self.header.count(), order)
        else:
            return False
        return True
