"""The list under "Runs": each execution and each file that is open."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QTreeWidgetItem

from inspector.analysis.tables import Column, numeric
from inspector.analysis.totals import main_space, totals
from inspector.units import format_bytes

from ..common.widgets import Table, tip
from ..state.workspace import Entry, Workspace


def _cells(entry: Entry) -> list[str]:
    name = f"{entry.title}{' •' if entry.would_be_lost else ''}"
    if entry.trace is None or entry.follower is not None:
        return [name, "running"]
    return [name, format_bytes(totals(entry.trace, main_space(entry.trace)).peak_live_bytes)]


class EntryList(Table):
    close_asked = Signal(object)  # an entry

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Runs", [Column("Name (• not saved)"), *numeric("Peak live")])
        self._workspace = workspace
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)  # a name ends with what sets it apart
        self.headerItem().setToolTip(0, tip("Click a run to show it. Delete closes it."))
        self.currentItemChanged.connect(self._switch)
        workspace.changed.connect(self._refresh)

    def _refresh(self) -> None:
        entries, current = self._workspace.entries, self._workspace.current
        self.blockSignals(True)
        items = self.set_rows([_cells(entry) for entry in entries])
        if current in entries:
            self.setCurrentItem(items[entries.index(current)])
        else:
            self.selectionModel().clear()
        self.blockSignals(False)

    def _switch(self, item: QTreeWidgetItem | None) -> None:
        if item is not None:
            self._workspace.switch_to(self._workspace.entries[self.indexOfTopLevelItem(item)])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Delete and self._workspace.current is not None:
            self.close_asked.emit(self._workspace.current)
        else:
            super().keyPressEvent(event)
