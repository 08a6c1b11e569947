"""What is alive at the peak or at the cursor, as a tree and as a flame graph."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QBrush
from PySide6.QtWidgets import QSplitter, QTreeWidgetItem

from inspector.analysis.breakdown import GROUPINGS, Branch, breakdown, tree
from inspector.analysis.tables import Column, numeric
from inspector.analysis.totals import peak_position
from inspector.trace.trace import Trace
from inspector.units import format_bytes, plural

from ..common import theme
from ..common.widgets import Table, column, combo, label, row
from ..plots.flame import ANNOTATION, FlameGraph
from ..state.document import Document
from .panel import Panel

_MOST_CHILDREN = 200
_BRANCH = Qt.ItemDataRole.UserRole


class SitesPanel(Panel[Branch]):
    empty_text = "What is alive at the peak, or at the cursor, is broken down here."

    def __init__(self, document: Document) -> None:
        super().__init__(document, document.cursor_changed)
        self.moment = combo("Moment", ("At the peak", "At the cursor"))
        self.grouping = combo("Grouping", (f"By {name}" for name in GROUPINGS))
        for box in (self.moment, self.grouping):
            box.currentIndexChanged.connect(self.refresh)
        self.total = label(role="muted")
        self.tree = Table("Sites", [Column("Name"), *numeric("Bytes", "Share", "Blocks")])
        self.tree.setRootIsDecorated(True)
        self.tree.setIndentation(14)
        self.tree.itemExpanded.connect(self._fill)
        self.tree.currentItemChanged.connect(self._pick_item)
        self.flame = FlameGraph(self._pick)
        self._root = Branch("")
        halves = QSplitter()
        halves.addWidget(self.tree)
        halves.addWidget(self.flame)
        halves.setSizes([550, 450])
        self.set_content(
            column(row(self.moment, self.grouping, self.total, None, margin=8), (halves, 1))
        )

    def _pick_item(self, item: QTreeWidgetItem | None) -> None:
        if item is not None:
            self._pick(item.data(0, _BRANCH))

    def _pick(self, branch: Branch) -> None:
        if branch.largest >= 0:
            self.document.select_allocation(branch.largest)

    def plan(self, trace: Trace) -> Callable[[], Branch]:
        space, by = self.document.space, GROUPINGS[self.grouping.currentIndex()]
        position = (
            self.document.position if self.moment.currentIndex() else peak_position(trace, space)
        )
        return lambda: tree(breakdown(trace, position, space, by))

    def present(self, trace: Trace, value: Branch) -> str | None:
        if value != self._root:
            self._root = value
            self.total.setText(f"{format_bytes(value.bytes)} in {plural(value.count, 'block')}")
            self.flame.show_tree(value)
            self.tree.clear()
            self._add(self.tree.invisibleRootItem(), value)
            for item in self.tree.items()[:3]:
                item.setExpanded(len(value.children) <= 5)
        return None if len(trace.born) else "Nothing has been allocated yet."

    def _fill(self, item: QTreeWidgetItem) -> None:
        if not item.childCount():
            self._add(item, item.data(0, _BRANCH))

    def _add(self, parent: QTreeWidgetItem, branch: Branch) -> None:
        children = list(branch.children.values())
        if rest := children[_MOST_CHILDREN:]:
            size, count = sum(c.bytes for c in rest), sum(c.count for c in rest)
            children[_MOST_CHILDREN:] = [Branch(f"… {len(rest):,} more", size, count)]
        for child in children:
            share = "" if child.is_annotation else f"{child.bytes / max(self._root.bytes, 1):.1%}"
            cells = child.name, format_bytes(child.bytes), share, f"{child.count:,}"
            item = self.tree.fill(QTreeWidgetItem(parent), cells)
            item.setData(0, _BRANCH, child)
            if child.children:
                item.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
            for at in range(len(cells)) if child.is_annotation else ():
                item.setForeground(at, QBrush(theme.current().muted))
                item.setToolTip(at, ANNOTATION)
