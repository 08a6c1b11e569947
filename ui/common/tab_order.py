"""Makes Tab follow the order in which controls appear on screen.

Qt's own order is that in which the widgets were made, which means little once forms are rebuilt
and docks are moved. So the order is worked out from the geometry at each key press.
"""

from collections.abc import Iterator
from typing import cast

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QDockWidget,
    QMainWindow,
    QScrollArea,
    QToolBar,
    QWidget,
)


def _in_rows(widgets: list[QWidget]) -> list[QWidget]:
    """From top to bottom, and from left to right among those that stand side by side."""
    rows: list[list[QWidget]] = []
    for widget in sorted(widgets, key=QWidget.y):
        if rows and widget.y() < min(other.geometry().bottom() for other in rows[-1]):
            rows[-1].append(widget)
        else:
            rows.append([widget])
    return [widget for each in rows for widget in sorted(each, key=QWidget.x)]


def _ordered_children(parent: QWidget) -> list[QWidget]:
    children = [
        child
        for child in parent.children()
        if isinstance(child, QWidget) and child.isVisible() and not child.isWindow()
    ]
    if not isinstance(parent, QMainWindow):
        return _in_rows(children)
    # Qt hides a dock that is behind another's tab by moving it out of the window.
    shown = [child for child in children if child.geometry().intersects(parent.rect())]
    return sorted(shown, key=lambda child: (not isinstance(child, QToolBar), child.x(), child.y()))


def _walk(widget: QWidget) -> Iterator[QWidget]:
    yield widget
    for child in _ordered_children(widget):
        yield from _walk(child)


def _is_stop(widget: QWidget) -> bool:
    if isinstance(widget, QAbstractButton) and (group := widget.group()) and group.exclusive():
        # A group of choices is one stop, and the arrow keys move inside it.
        return widget.isEnabled() and widget.isChecked()
    takes_tab = bool(widget.focusPolicy() & Qt.FocusPolicy.TabFocus)
    return takes_tab and widget.isEnabled() and widget.focusProxy() is None


def move_focus(window: QWidget, is_forward: bool) -> bool:
    """For `focusNextPrevChild`."""
    widgets = list(_walk(window))[:: 1 if is_forward else -1]
    current = window.focusWidget()
    after = widgets.index(current) + 1 if current in widgets else 0
    target = next(filter(_is_stop, widgets[after:] + widgets[:after]), None)
    if target is not None:
        reason = Qt.FocusReason.TabFocusReason if is_forward else Qt.FocusReason.BacktabFocusReason
        window.setAttribute(Qt.WidgetAttribute.WA_KeyboardFocusChange)
        target.setFocus(reason)
        for area in widgets:
            if isinstance(area, QScrollArea) and area.isAncestorOf(target):
                # Of a text field, `ensureWidgetVisible` shows only the cursor.
                centre = target.mapTo(cast(QWidget, area.widget()), target.rect().center())
                area.ensureVisible(0, centre.y(), 0, target.height())
    return target is not None


class OrderedDock(QDockWidget):
    """While it floats it is a window of its own, with an order of its own."""

    def focusNextPrevChild(self, is_forward: bool) -> bool:
        return move_focus(self.window(), is_forward)
