"""Puts the views, docks and commands together."""

import functools

from PySide6.QtCore import QSettings, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow, QSplitter, QStackedWidget, QWidget

from inspector.runtimes.protocol import Workload
from inspector.workloads.sources import built_ins
from inspector.workloads.supervisor import Run

from . import theme
from .commands import Commands
from .files import Files
from .start_page import StartPage
from .status import StatusBar
from .views.leases import LeaseBars
from .views.memory_pane import MemoryPane
from .views.owner_state import OwnerStatePanel
from .views.snapshots import SnapshotList
from .widgets import column, holding, label
from .workspace import Workspace


class MainWindow(QMainWindow):
    def __init__(self, settings: QSettings) -> None:
        super().__init__()
        self.settings = settings
        theme.apply(str(settings.value("theme", "system")))
        self.setWindowIcon(theme.application_icon())
        self.setAcceptDrops(True)
        self.resize(1366, 768)
        self.workspace = workspace = Workspace(self)
        self.document = document = workspace.document
        self.files = Files(self, workspace, settings)
        self.files.workload_opened.connect(self.run)
        self.workload: Workload | None = None
        self.start_page = StartPage()
        self.start_page.offer(
            "Your own",
            [
                ("Run a model…", "Or drop it here.", self.files.choose_model),
                ("Open a file…", "A snapshot file or a workload file.", self.files.choose_and_open),
            ],
        )
        self.start_page.offer(
            "Built-in workloads",
            [
                (b.title, b.summary, functools.partial(self.files.open, b.name))
                for b in built_ins().values()
            ],
        )
        self.memory, self.leases = MemoryPane(document), LeaseBars(document)
        self.banner = label(role="banner", wraps=True)
        splitter = QSplitter(Qt.Orientation.Vertical)
        splitter.addWidget(self.memory)
        splitter.addWidget(self.leases)
        splitter.setSizes([500, 150])
        self.pages = QStackedWidget()
        self.pages.addWidget(self.start_page)
        self.pages.addWidget(holding(column(self.banner, (splitter, 1))))
        self.setCentralWidget(self.pages)
        self.owner_state, self.snapshots = OwnerStatePanel(document), SnapshotList(workspace)
        self.docks = [
            self._dock("Owner state", self.owner_state),
            self._dock("Snapshots", self.snapshots),
        ]
        self.status = StatusBar(workspace)
        self.setStatusBar(self.status)
        self.commands = Commands(self)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def _dock(self, title: str, widget: QWidget) -> QDockWidget:
        dock = QDockWidget(title, self)
        dock.setObjectName(title)
        dock.setWidget(widget)
        self.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, dock)
        return dock

    def run(self, workload: Workload | None = None) -> None:
        self.workload = chosen = workload or self.workload
        if chosen is None:
            self.files.open(next(iter(built_ins())))
        else:
            self.workspace.start(chosen.title, lambda: Run.of(chosen))

    def _refresh(self) -> None:
        entry = self.workspace.current
        self.pages.setCurrentIndex(int(entry is not None))
        for dock in self.docks:
            dock.setVisible(entry is not None)
        self.setWindowTitle(f"{entry.title} – Allocscope" if entry else "Allocscope")
        self.banner.setText(entry.trace.cause if entry and entry.trace else "")
        self.banner.setVisible(bool(self.banner.text()))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        for url in event.mimeData().urls():
            self.files.open(url.toLocalFile())

    def closeEvent(self, event: QCloseEvent) -> None:
        event.setAccepted(self.files.may_discard(self.workspace.entries, self.close))
        if event.isAccepted():
            self.workspace.close()
