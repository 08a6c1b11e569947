"""One owner's state at the cursor. Fields that differ from the moment shown before are marked."""

from collections.abc import Callable

from PySide6.QtGui import QBrush
from PySide6.QtWidgets import QComboBox

from inspector.analysis.leases import lives, what_keeps
from inspector.analysis.phases import phase_at
from inspector.analysis.states import state_rows
from inspector.trace.state import OwnerState
from inspector.trace.trace import Trace
from inspector.units import format_time

from .. import theme
from ..document import Document
from ..widgets import Table, column, combo, label, set_choices, tip
from .panel import Panel

Value = tuple[int, int, list[OwnerState]]  # the owner, the position and the states there


class OwnerStatePanel(Panel[Value]):
    empty_text = "An owner's counters at the cursor appear here."
    live_interval_ms = 100

    def __init__(self, document: Document) -> None:
        super().__init__(document, document.cursor_changed, document.selection_changed)
        self.owner = combo("Owner")
        self.owner.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.owner.activated.connect(lambda index: document.select(index + 1))
        self.moment = label(role="muted", wraps=True)
        self.keeps = label(wraps=True)
        self.table = Table("Owner state", ["", ">"])
        self.table.setHeaderHidden(True)
        top = column(self.owner, self.moment, self.keeps, margin=8, spacing=5)
        self.set_content(column(top, (self.table, 1), spacing=4))
        self._shown: tuple[tuple[int, int], int, OwnerState] | None = None
        self._before: OwnerState | None = None

    def plan(self, trace: Trace) -> Callable[[], Value]:
        owner, position = self.document.shown_owner, self.document.position
        return lambda: (owner, position, trace.owner_states(position))

    def present(self, trace: Trace, value: Value) -> str | None:
        owner, position, states = value
        if not trace.owners:
            return "This trace has no owner yet."
        set_choices(self.owner, [info.name for info in trace.owners], owner - 1)
        phase = phase_at(trace, position)
        time = self.document.cursor_time if self.document.has_cursor else trace.end_time
        self.moment.setText(f"At {format_time(time)}{f', in {phase.name}' if phase else ''}")
        state = states[owner - 1] if owner <= len(states) else None
        refusal = f" Last refusal: {state.diagnostic}." if state and state.diagnostic else ""
        self.keeps.setText(what_keeps(trace, lives(trace)[owner - 1], position) + refusal)
        if state is None:
            self.table.set_rows([])
            return None
        subject = self.document.epoch, owner
        if self._shown is None or self._shown[0] != subject:
            self._before = None
        elif self._shown[1] != position:
            self._before = self._shown[2]
        self._shown = subject, position, state
        rows = state_rows(state, self._before)
        marked = QBrush(theme.translucent(theme.current().reserved, 50))
        items = self.table.set_rows([(name, f"• {new}" if old else new) for name, new, old in rows])
        for item, (_, _, old) in zip(items, rows, strict=True):
            item.setToolTip(1, tip(f"It was {old} at the moment shown before." if old else ""))
            for at in (0, 1):
                item.setBackground(at, marked if old else QBrush())
        return None
