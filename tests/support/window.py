"""What a person does at the window."""

from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from inspector.ui.application import settle

LEFT = Qt.MouseButton.LeftButton


class User:
    def __init__(self, qtbot, window, folder):
        self.qtbot, self.window, self.folder = qtbot, window, folder
        self.workspace, self.document = window.workspace, window.document
        self.errors = []
        window.workspace.failed.connect(lambda text: self.errors.append(text))

    @property
    def trace(self):
        return self.document.trace

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=90_000)

    def wait(self):
        """Until runs have ended and every view is up to date."""
        self.until(lambda: self.workspace.is_idle)
        self.settle()

    def settle(self):
        settle(lambda: self.document.background.is_idle)

    def click(self, widget, point=None, modifier=Qt.KeyboardModifier.NoModifier):
        assert widget.isVisible() and widget.isEnabled()
        self.qtbot.mouseClick(widget, LEFT, modifier, point or widget.rect().center())

    def press(self, command):
        commands = self.window.commands
        self.click(commands.toolbar.widgetForAction(commands.actions[command]))

    def click_row(self, view, number, modifier=Qt.KeyboardModifier.NoModifier):
        index = view.model().index(number, 0)
        view.scrollTo(index)
        self.click(view.viewport(), view.visualRect(index).center(), modifier)
        self.settle()

    def point_at(self, view, time, y=None):
        return QPoint(round(view.x_of(time)), round(y or view.plot.center().y()))

    def type(self, field, text):
        field.setFocus()
        field.selectAll()
        self.qtbot.keyClick(field, Qt.Key.Key_Delete)
        self.qtbot.keyClicks(field, text)

    def choose(self, box, text):
        """With the keyboard, which works the same on every platform."""
        wanted = box.findText(text)
        assert wanted >= 0 and box.isEnabled(), f"{text} is not offered"
        way = Qt.Key.Key_Down if wanted > box.currentIndex() else Qt.Key.Key_Up
        for _ in range(abs(wanted - box.currentIndex())):
            if box.currentIndex() != wanted:
                self.qtbot.keyClick(box, way)

    def at_next_dialog(self, act):
        def attempt():
            if dialog := QApplication.activeModalWidget():
                act(dialog)
            else:
                QTimer.singleShot(10, self.window, attempt)

        QTimer.singleShot(0, self.window, attempt)

    def will_pick(self, path):
        def pick(dialog):
            assert isinstance(dialog, QFileDialog)
            dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
            dialog.accept()

        self.at_next_dialog(pick)

    def will_answer(self, button):
        self.at_next_dialog(lambda box: box.button(button).click())

    def open(self, text=None, source=None):
        """Opens a workload file with this text, or a built-in or file, and waits for the end."""
        if text is not None:
            source = self.folder / "workload.toml"
            source.write_text(text)
        self.window.files.open(str(source))
        self.wait()
        return self.trace
