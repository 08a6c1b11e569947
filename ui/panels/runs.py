"""The runs and files that are open."""

from PySide6.QtWidgets import QTreeWidgetItem

from inspector.analysis.tables import Column, numeric
from inspector.analysis.totals import main_space, totals
from inspector.units import format_bytes

from ..common.widgets import Table
from ..state.workspace import Entry, Workspace


def _cells(entry: Entry) -> list[str]:
    name = f"{entry.title}{' •' if entry.would_be_lost else ''}"
    if entry.trace is None or entry.follower is not None:
        return [name, "running"]
    return [name, format_bytes(totals(entry.trace, main_space(entry.trace)).peak_live_bytes)]


class RunList(Table):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Runs", [Column("Run (• is not saved)"), *numeric("Peak live")])
        self._workspace = workspace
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
