"""Export from the window, and the picture of the graphs."""

from pathlib import Path

from PySide6.QtCore import QBuffer, Qt, qInstallMessageHandler
from PySide6.QtWidgets import QApplication, QCheckBox, QVBoxLayout, QWidget

from inspector import export
from inspector.analysis import processes
from inspector.analysis.findings import findings
from inspector.system.files import atomic_write
from inspector.trace.trace import Trace
from inspector.trace.trace_set import TraceSet
from inspector.units import format_bytes, format_time

from ..common import dialogs, theme
from ..common.widgets import column, combo, label
from ..plots.leases import LeaseBars
from ..plots.memory_pane import MemoryPane
from ..state.background import Progress
from ..state.document import Document
from ..state.workspace import Entry, Workspace
from .forms import FormDialog

_MOST_PROCESSES = 16  # in a picture


def save_picture(widget: QWidget, path: Path) -> None:
    buffer = QBuffer()
    widget.grab().save(buffer, "PNG")
    with atomic_write(path) as file:
        file.write(buffer.data().data())


def _add_graphs(sheet: QWidget, layout: QVBoxLayout, trace: Trace) -> list[Document]:
    """The memory graph of each space, with the values at its peak, and the lease bars."""
    documents = [Document(sheet) for _ in range(len(trace.curves) + 1)]
    panes, leases = [MemoryPane(document) for document in documents[1:]], LeaseBars(documents[0])
    for part in (*panes, leases):
        layout.addWidget(part)
    documents[0].show(TraceSet.of(trace))
    for pane, space in zip(panes, trace.curves, strict=True):
        pane.document.show(TraceSet.of(trace))
        pane.document.choose_space(space)
        pane.document.set_findings(findings(trace))
        pane.document.go_to_peak()
        pane.setFixedHeight(460)
        for control in (pane.follow, pane.peak, pane.fit, pane.stacking):
            control.hide()
    leases.setFixedHeight(leases.wanted_height())
    return documents


def draw_graphs(whole: TraceSet, path: Path) -> None:
    """The graphs of each process that has an owner, the main one first."""
    sheet, main = QWidget(), whole.main
    sheet.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    traces = [main, *(trace for trace in whole.traces if trace is not main and trace.owners)]
    heading = f"{main.info.title} · {main.evidence}"
    if len(whole.traces) > 1 and whole.peak_pss_bytes:
        heading += f" · {len(whole.traces):,} processes, {format_bytes(whole.peak_pss_bytes)} PSS"
    if len(traces) > _MOST_PROCESSES:
        heading += f" · {_MOST_PROCESSES} are shown"
    layout = column(column(label(heading, "heading"), margin=12))
    sheet.setLayout(layout)
    documents = []
    for trace in traces[:_MOST_PROCESSES]:
        if len(whole.traces) > 1:
            layout.addLayout(column(label(processes.label(trace), "heading"), margin=12))
        documents += _add_graphs(sheet, layout, trace)
    sheet.setFixedWidth(1400)
    sheet.show()
    try:
        save_picture(sheet, path)
    finally:
        for document in documents:
            document.background.close()
        sheet.deleteLater()


def draw_graphs_alone(whole: TraceSet, path: Path) -> None:
    """With no window around."""
    _application = QApplication.instance() or QApplication(["allocscope"])
    qInstallMessageHandler(lambda *_: None)
    theme.apply("light")
    draw_graphs(whole, path)


class ExportDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, entry: Entry) -> None:
        summary = "To export a time range, first select it with Shift+drag in a graph."
        super().__init__(parent, "Export", summary, "Export…")
        self._workspace, self._whole = workspace, entry.whole()
        shown = workspace.document.trace
        process = shown.info.process if shown else None
        same = (trace for trace in self._whole.traces if trace.info.process == process)
        self._trace = next(same, self._whole.main)  # the selected range is in this one
        self._positions, times = workspace.document.range_positions, workspace.document.time_range
        self.kind = combo(
            "Format", (f"{text} ({suffix})" for suffix, (text, *_) in export.FORMATS.items())
        )
        selected = [f"From {format_time(times[0])} to {format_time(times[1])}"] if times else []
        self.extent = combo("Range", ["The whole trace", *selected])
        self.strips_paths = QCheckBox()
        self.form.add("Format", self.kind)
        self.form.add("Range", self.extent)
        self.form.add("Strip paths", self.strips_paths, "Leave out folders and arguments.")

    def act(self) -> None:
        suffix, trace = list(export.FORMATS)[self.kind.currentIndex()], self._trace
        kinds = {suffix: export.FORMATS[suffix][0]}
        path = dialogs.choose_to_save(self, "Export", Path(trace.info.title).stem, kinds)
        if path is None:
            return
        is_picture = export.format_of(path) == export.PICTURE
        options = (
            self._positions if self.extent.currentIndex() else None,
            self.strips_paths.isChecked(),
        )

        def work(progress: Progress) -> TraceSet:
            ready = export.prepared(self._whole, *options, trace)
            if is_picture:
                for each in ready.traces:
                    findings(each)  # so that the UI thread finds them ready
            else:
                export.write(ready, path, progress)
            return ready

        def finish(ready: TraceSet) -> None:
            if is_picture:  # only the UI thread may draw
                draw_graphs(ready, path)

        self._workspace.start_task(f"Exporting {path.name}", work, finish)
