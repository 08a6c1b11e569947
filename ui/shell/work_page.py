"""The middle of the window while a run or a file is open."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QSplitter, QTabWidget, QWidget

from inspector.trace.vocabulary import Evidence

from ..common.widgets import column, label
from ..panels.address_map import AddressMapPanel
from ..panels.compare import ComparePanel
from ..panels.experiments import ExperimentsPanel
from ..panels.findings import FindingsPanel
from ..panels.lifetimes import LifetimesPanel
from ..panels.log import LogPanel
from ..panels.sites import SitesPanel
from ..panels.sizes import SizesPanel
from ..panels.tables import AllocationsPanel, EventsPanel, PhasesPanel
from ..panels.titles import VIEW_TITLES
from ..plots.leases import LeaseBars
from ..plots.memory_pane import MemoryPane
from ..state.workspace import Workspace


class WorkPage(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, document = workspace, workspace.document
        self.banner = label(role="banner", wraps=True)
        self.banner.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.memory, self.leases = MemoryPane(document), LeaseBars(document)
        self.findings, self.sites = FindingsPanel(document), SitesPanel(document)
        self.lifetimes, self.address_map = LifetimesPanel(document), AddressMapPanel(document)
        self.sizes, self.allocations = SizesPanel(document), AllocationsPanel(document)
        self.events, self.phases = EventsPanel(document), PhasesPanel(document)
        self.compare, self.log = ComparePanel(workspace), LogPanel(workspace)
        self.experiments = ExperimentsPanel(workspace)
        self.experiments.setParent(self)
        self.experiments.hide()
        panels = (
            self.findings,
            self.sites,
            self.lifetimes,
            self.compare,
            self.address_map,
            self.sizes,
            self.allocations,
            self.events,
            self.phases,
            self.log,
        )
        self.views: dict[str, QWidget] = dict(zip(VIEW_TITLES, panels, strict=True))
        self.tabs = QTabWidget()
        self.tabs.setAccessibleName("Views")
        for title, view in self.views.items():
            self.tabs.addTab(view, title)
        self.splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        for at, (part, stretch) in enumerate(((self.memory, 1), (self.leases, 0), (self.tabs, 1))):
            self.splitter.addWidget(part)
            self.splitter.setStretchFactor(at, stretch)
        self.splitter.splitterMoved.connect(self._stop_arranging)
        self.setLayout(column(self.banner, (self.splitter, 1)))
        self.reset()
        self.sizes.listing_asked.connect(self._list_allocations)
        workspace.changed.connect(self._show_cause)
        document.trace_changed.connect(self._arrange)
        self._show_cause()
        document.trace_changed.emit()  # a trace may have been opened before this page was built

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self.memory.graph.setFocus()  # so that the arrow keys work at once

    def reset(self) -> None:
        self._is_arranging, self._lease_height = True, 0
        self._arrange()

    def _stop_arranging(self) -> None:
        self._is_arranging = False

    def _arrange(self) -> None:
        """Gives the lease bars the room that they need, until the user moves a divider."""
        wanted = self.leases.wanted_height()
        if self._is_arranging and wanted != self._lease_height:
            self._lease_height, whole = wanted, max(self.splitter.height(), 500)
            wanted = min(wanted, whole // 4)
            self.splitter.setSizes([(whole - wanted) // 2, wanted, (whole - wanted) // 2])

    def open_view(self, title: str) -> None:
        self.tabs.setCurrentWidget(self.views[title])

    def open_experiments(self) -> ExperimentsPanel:
        """Its tab is there from the first experiment on."""
        if self.tabs.indexOf(self.experiments) < 0:
            self.tabs.addTab(self.experiments, "Experiment")
        self.tabs.setCurrentWidget(self.experiments)
        return self.experiments

    def _list_allocations(self, text: str) -> None:
        self.allocations.scope.setCurrentIndex(self.sizes.scope.currentIndex())
        self.allocations.filter.setText(text)
        self.open_view("Allocations")

    def _show_cause(self) -> None:
        trace = self._workspace.document.trace
        text = trace.cause if trace else ""
        if trace and trace.evidence == Evidence.REPLAYED:
            text += "".join(f" {verdict}" for verdict in trace.info.remarks[:1])
        if trace and trace.info.dropped:
            text += (
                f" The {trace.info.dropped.event_count:,} events before this range are not in it."
            )
        self.banner.setText(text.strip())
        self.banner.setVisible(bool(text))
