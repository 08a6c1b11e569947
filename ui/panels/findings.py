"""The verdict, and the findings of every process. A click takes every view to the evidence."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QModelIndex, QRect, QSize, Qt
from PySide6.QtGui import QFont, QPainter
from PySide6.QtWidgets import QListWidget, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from inspector.analysis.coverage import unobserved
from inspector.analysis.findings import Finding, Severity, findings, gravity
from inspector.analysis.verdict import Verdict, verdict
from inspector.trace.trace import Trace
from inspector.trace.trace_set import TraceSet

from ..common import theme
from ..common.widgets import Index, column, label
from ..plots.severity import colour_of, heading
from ..state.document import Document
from .panel import Panel

_WRAP = int(Qt.TextFlag.TextWordWrap)
_MARGIN = 7


class _Delegate(QStyledItemDelegate):
    def __init__(self, view: QListWidget) -> None:
        super().__init__(view)
        self._view = view

    def _paragraphs(self, index: Index, top: int) -> list[tuple[QRect, str]]:
        found = []
        for text in index.data().split("\n", 2):
            room = QRect(14, top, self._view.viewport().width() - 28, 10_000)
            room.setHeight(self._view.fontMetrics().boundingRect(room, _WRAP, text).height())
            found.append((room, text))
            top = room.bottom() + 2
        return found

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(10, self._paragraphs(index, _MARGIN)[-1][0].bottom() + _MARGIN)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        colours, box = theme.current(), option.rect
        colour = colour_of(Severity(index.data(Qt.ItemDataRole.UserRole)))
        if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_MouseOver):
            painter.fillRect(box, theme.mix(colours.accent, 0.12))
        painter.fillRect(QRect(4, box.top() + _MARGIN, 3, box.height() - 2 * _MARGIN), colour)
        pens = (colour, colours.text, colours.muted)
        for (room, text), pen in zip(
            self._paragraphs(index, box.top() + _MARGIN), pens, strict=True
        ):
            font = QFont(self._view.font())
            font.setBold(pen is colour)
            painter.setFont(font)
            painter.setPen(pen)
            painter.drawText(room, _WRAP, text)


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    unobserved: list[str]
    own: list[Finding]  # of the process on screen
    rows: list[tuple[Finding, int, str]]  # with its process's index, and words that name it


def _judge(whole: TraceSet, shown: Trace) -> Judgement:
    rows = [
        (finding, number, f" · process {trace.pid}" if len(whole.traces) > 1 else "")
        for number, trace in enumerate(whole.traces)
        for finding in findings(trace)
    ]
    return Judgement(
        verdict(whole),
        unobserved(whole),
        findings(shown),
        sorted(rows, key=lambda row: gravity(row[0])),
    )


class FindingsPanel(Panel[Judgement]):
    empty_text = "Leaks, refusals, idle caches and misuse are listed here, each with a next step."
    live_interval_ms = 1000
    works_hidden = True  # the memory graph marks them too

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.list = QListWidget()
        self.list.setAccessibleName("Findings")
        self.list.setItemDelegate(_Delegate(self.list))
        self.list.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.list.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setWordWrap(True)
        self.list.setMouseTracking(True)
        for signal in (self.list.clicked, self.list.activated):
            signal.connect(self._reveal)
        self.verdict = label(role="heading", wraps=True)
        self.verdict.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.nothing = label("There are no findings.", "muted")
        self.nothing.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._rows: list[tuple[Finding, int, str]] = []
        self.unobserved = label(role="muted", wraps=True)
        top = column(self.verdict, self.unobserved, margin=12, spacing=2)
        self.set_content(column(top, (self.list, 1), (self.nothing, 1)))

    def _reveal(self, index: QModelIndex) -> None:
        document, (finding, number, _) = self.document, self._rows[index.row()]
        if document.traces is not None and number < len(document.traces.traces):
            if len(document.traces.traces) > 1:
                document.choose_process(number)
            document.reveal(finding)

    def plan(self, trace: Trace) -> Callable[[], Judgement]:
        whole = self.document.traces or TraceSet.of(trace)
        return lambda: _judge(whole, trace)

    def present(self, trace: Trace, value: Judgement) -> str | None:
        if value.own != self.document.findings:
            self.document.set_findings(value.own)
        self.verdict.setText(value.verdict.sentence)
        self.unobserved.setText(" ".join(value.unobserved))
        self.unobserved.setVisible(bool(value.unobserved))
        self.list.setVisible(bool(value.rows))
        self.nothing.setVisible(not value.rows)
        if value.rows != self._rows:
            self._rows, scrolled = value.rows, self.list.verticalScrollBar().value()
            self.list.clear()
            for at, (finding, _, place) in enumerate(value.rows):
                message = " ".join(finding.message.split("\n"))
                self.list.addItem(
                    f"{heading(finding)}{place}\n{message}\nNext: {finding.next_step}"
                )
                self.list.item(at).setData(Qt.ItemDataRole.UserRole, finding.severity.value)
            self.list.doItemsLayout()
            self.list.verticalScrollBar().setValue(scrolled)
        return None
