"""The keys that move the cursor, the range and the view, in any graph over time."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent

from ..state.document import Document

Key = Qt.Key
Held = Qt.KeyboardModifier


def _move_cursor(document: Document, way: int, held: Held) -> None:
    (start, end), before, selected = document.view, document.cursor_time, document.time_range
    if held & Held.ControlModifier:
        document.go_to(document.position + way)
    else:
        document.set_cursor(before + way * (end - start) / 100)
        if not start <= document.cursor_time <= end:
            document.pan(way * (end - start) / 4)
    if held & Held.ShiftModifier:
        anchor = sum(selected) - before if selected and before in selected else before
        first, last = sorted((anchor, document.cursor_time))
        document.select_range((first, last))


def handle_key(document: Document, event: QKeyEvent) -> bool:
    """Returns False for a key that means nothing here."""
    start, end = document.view
    match key := event.key():
        case Key.Key_Left | Key.Key_Right:
            _move_cursor(document, 1 if key == Key.Key_Right else -1, event.modifiers())
        case Key.Key_Plus | Key.Key_Equal | Key.Key_W:
            document.zoom(0.5)
        case Key.Key_Minus | Key.Key_S:
            document.zoom(2)
        case Key.Key_A | Key.Key_D:
            document.pan((end - start) / (4 if key == Key.Key_D else -4))
        case Key.Key_Z:
            document.zoom_to_range()
        case Key.Key_0:
            document.fit()
        case Key.Key_Home | Key.Key_End:
            document.go_to(0 if key == Key.Key_Home else 2**62)
        case Key.Key_Escape if document.time_range or document.subject or document.owner:
            document.select_range(None)
            document.select(None)
        case _:
            return False
    return True
