"""Opening and saving on the user's behalf, with the questions that go with them."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, QSettings, Signal
from PySide6.QtWidgets import QWidget

from inspector.runtimes import RUNTIMES
from inspector.trace.opening import holds_trace
from inspector.workloads.sources import built_ins, resolve

from ..common import dialogs
from ..state.workspace import Entry, Workspace

_MOST_RECENT = 8
MODEL_KINDS = " ".join(
    dict.fromkeys(f"*{s}" for r in RUNTIMES.values() if r.has_inputs for s in r.suffixes)
)


class Files(QObject):
    workload_opened = Signal(object)
    script_opened = Signal(str)
    recent_changed = Signal()

    def __init__(self, window: QWidget, workspace: Workspace, settings: QSettings) -> None:
        super().__init__(window)
        self._window, self._workspace, self._settings = window, workspace, settings
        workspace.file_used.connect(self._remember)

    @property
    def recent(self) -> list[str]:
        names = self._settings.value("recent", [], list)
        return [name for name in names if Path(name).is_file()] if isinstance(names, list) else []

    def _remember(self, name: str) -> None:
        others = [other for other in self.recent if other != name]
        self._settings.setValue("recent", [name, *others][:_MOST_RECENT])
        self.recent_changed.emit()

    def open(self, source: str) -> None:
        """A snapshot file, a workload file, a model or a built-in workload."""
        with self._workspace.reporting():
            if source.endswith(".py"):
                self.script_opened.emit(source)
                return
            is_file = Path(source).is_file() or source.lower() not in built_ins()
            if is_file and holds_trace(Path(source)):
                self._workspace.open(Path(source))
                return
            self.workload_opened.emit(resolve(source))
            if is_file:
                self._remember(str(Path(source).absolute()))

    def choose_and_open(self) -> None:
        kinds = f"Snapshots, workloads and models (*.allocs *.pickle *.pkl *.toml {MODEL_KINDS})"
        if path := dialogs.choose_to_open(self._window, "Open", kinds):
            self.open(str(path))

    def choose_model(self) -> None:
        if path := dialogs.choose_to_open(self._window, "Run a model", f"Models ({MODEL_KINDS})"):
            self.open(str(path))

    def save(self, entry: Entry | None = None, then: Callable[[], object] = lambda: None) -> None:
        entry = entry or self._workspace.current
        if entry is None or entry.trace is None:
            return
        stem = str(entry.path.with_suffix("")) if entry.path else Path(entry.trace.info.title).stem
        kinds = {".allocs": "Snapshot file"}
        if path := dialogs.choose_to_save(self._window, "Save snapshot file", stem, kinds):
            self._workspace.save(entry, path, then)

    def may_discard(self, entries: list[Entry], retry: Callable[[], object]) -> bool:
        """Asks before unsaved runs are lost. After a save, `retry` is called."""
        unsaved = [entry for entry in entries if entry.would_be_lost]
        if not unsaved:
            return True
        entry = unsaved[-1]
        answer = dialogs.ask_to_save(self._window, [each.title for each in unsaved])
        if answer == dialogs.Button.Save:
            self._workspace.end(entry)
            self.save(entry, retry)
        return answer == dialogs.Button.Discard

    def close_entry(self, entry: Entry | None = None) -> None:
        entry = entry or self._workspace.current
        if entry is not None and self.may_discard([entry], lambda: self.close_entry(entry)):
            self._workspace.remove(entry)
