"""The two pages of the Help menu: what the window's words mean, and its keys."""

import html
from collections.abc import Iterable

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QTextBrowser, QWidget

from ..common.widgets import column
from ..plots.help import HELP

_WORDS = {
    "Owner": "One allocator, with its own blocks and counters. A runtime allocates through it.",
    "Lease": "The claim that a session, an engine or another borrower has on an owner.",
    "Dispose, release": "To dispose an owner is to ask for its end. It is released, and its memory "
    "goes back, when its last lease has ended.",
    "Live": "Bytes that were requested and are not yet freed.",
    "Reserved": "Bytes that an owner holds, whether they are live or cached for later.",
    "RSS": "All the memory of a process that is resident in RAM.",
    "PSS": "RSS, with each shared page divided among its processes. It can be added up.",
    "Account": "One of the parts into which RSS is split, such as the heap or mapped files.",
    "Site": "What made an allocation: a graph node, a tensor or a line of code.",
    "Holder": "The object in your program that keeps a block alive, such as a list or a cache.",
    "Phase": "A named span of time, such as “create”. The phase “run 3” is the third inference.",
    "Workload": "A runtime, a model, its input shapes and its settings.",
    "API line": "TensorRT's major version: 8, 10 or 11.",
    "Session mode": "One of MNN's switches for how a session handles memory. Other runtimes "
    "offer those that they can match.",
    "Snapshot": "The owners' counters at a moment that you chose. A snapshot file holds a whole "
    "recording.",
    "Evidence": "The label at the top right. It says whether a real runtime made the requests.",
}


def _table(rows: Iterable[tuple[str, str]]) -> str:
    cells = (
        f"<tr><td style='white-space:pre'><b>{html.escape(name)}</b></td>"
        f"<td>{html.escape(text)}</td></tr>"
        for name, text in rows
    )
    return f"<table cellpadding=3>{''.join(cells)}</table>"


def _show(parent: QWidget, title: str, body: str) -> None:
    dialog, page = QDialog(parent), QTextBrowser()
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    page.setAccessibleName(title)
    page.setHtml(body)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
    buttons.rejected.connect(dialog.reject)
    dialog.setLayout(column(page, buttons, margin=16, spacing=8))
    line = dialog.fontMetrics().height()
    dialog.resize(48 * line, min(42 * line, parent.height() - 2 * line))
    dialog.open()


def show_words(parent: QWidget) -> None:
    _show(parent, "What the words mean", _table(_WORDS.items()))


def show_keys(parent: QWidget, actions: Iterable[QAction]) -> None:
    """The shortcuts are read from the menus' actions."""
    shortcuts = (
        (action.shortcut().toString(QKeySequence.SequenceFormat.NativeText), action.iconText())
        for action in actions
        if not action.shortcut().isEmpty()
    )
    graphs = "".join(f"<p>{html.escape(text)}</p>" for text in HELP.split("\n\n"))
    _show(parent, "Mouse and keyboard", graphs + _table(shortcuts))
