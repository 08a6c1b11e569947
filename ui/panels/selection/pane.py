"""Switches between the details of the selection and the owner state."""

from PySide6.QtWidgets import QStackedWidget

from ...state.workspace import Workspace
from .details import DetailsPanel
from .owner_state import OwnerStatePanel


class SelectionPane(QStackedWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._document = document = workspace.document
        self.owner_state, self.details = OwnerStatePanel(document), DetailsPanel(workspace)
        self.addWidget(self.owner_state)
        self.addWidget(self.details)
        for signal in (document.selection_changed, document.trace_changed):
            signal.connect(self._switch)

    def _switch(self) -> None:
        self.setCurrentWidget(self.details if self._document.shown_subject else self.owner_state)
