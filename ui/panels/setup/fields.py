"""The controls of the form, each of which reads and writes text."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QToolButton, QWidget

from inspector.runtimes.modes import STEPS, SessionMode, pair
from inspector.runtimes.protocol import Runtime
from inspector.runtimes.settings import Setting

from ...common.widgets import column, label, row, tip

Changed = Callable[[], object]


class Choice(QComboBox):
    """It lets the wheel scroll the form instead of changing its value."""

    def __init__(self, choices: Sequence[str], changed: Changed) -> None:
        super().__init__()
        self.addItems(choices)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.currentTextChanged.connect(lambda: changed())

    def longest_text_width(self) -> int:
        texts = map(self.itemText, range(self.count()))
        return max(map(self.fontMetrics().horizontalAdvance, texts), default=0)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


Field = QLineEdit | QComboBox | QCheckBox


def entry(placeholder: str, changed: Changed) -> QLineEdit:
    field = QLineEdit(placeholderText=placeholder)
    field.textChanged.connect(lambda: changed())
    return field


def for_setting(setting: Setting, changed: Changed) -> Field:
    if setting.kind == "choice":
        return Choice(setting.choices, changed)
    if setting.kind != "switch":
        return entry(setting.format(setting.default), changed)
    box = QCheckBox()
    box.toggled.connect(lambda: changed())
    return box


def read(field: Field) -> str:
    if isinstance(field, QCheckBox):
        return str(field.isChecked()).lower()
    return (field.currentText() if isinstance(field, QComboBox) else field.text()).strip()


def write(field: Field, text: str) -> None:
    if isinstance(field, QCheckBox):
        field.setChecked(text == "true")
    elif isinstance(field, QComboBox):
        if text and field.findText(text) < 0:
            field.addItem(text)
        field.setCurrentIndex(max(0, field.findText(text)))
        if editor := field.lineEdit():
            editor.setCursorPosition(0)
    else:
        field.setText(text)
        field.setCursorPosition(0)


class Form(QFormLayout):
    def __init__(self) -> None:
        super().__init__()
        self.setContentsMargins(0, 0, 0, 0)
        self.setVerticalSpacing(4)
        self.setHorizontalSpacing(4)
        self.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def add(
        self, title: str, field: QWidget, hint: str = "", beside: QWidget | None = None
    ) -> None:
        field.setAccessibleName(title)
        field.setToolTip(tip(hint))
        name, metrics = label(title, wraps=True), field.fontMetrics()
        name.setToolTip(tip(f"{title}\n{hint}".strip()))
        width = 7 * metrics.height()
        needed = max(map(metrics.horizontalAdvance, title.split()), default=0) + 2
        is_long = isinstance(field, Choice) and field.longest_text_width() > 1.1 * width
        if is_long or needed > 1.3 * width:
            self.add_wide(title, field, beside)
            return
        name.setFixedWidth(max(width, needed))
        self.addRow(name, row((field, 1), *filter(None, [beside]), spacing=2))

    def add_wide(self, title: str, field: QWidget, beside: QWidget | None) -> None:
        """Under its title, for values as long as a path."""
        field.setAccessibleName(title)
        self.addRow(label(title, wraps=True))
        self.addRow(row((field, 1), *filter(None, [beside]), spacing=2))

    def clear(self) -> None:
        while self.rowCount():
            self.removeRow(0)


class ModeChoice(QWidget):
    """One group's two modes. With neither pressed, the runtime behaves as it would alone."""

    def __init__(self, runtime: Runtime, group: str, changed: Changed) -> None:
        super().__init__()
        self._group, self._changed = group, changed
        self.buttons = {mode: QToolButton() for mode in pair(group)}
        for mode, button in self.buttons.items():
            button.setText(mode.name.rpartition("_")[2])
            button.setAccessibleName(mode.name)
            button.setProperty("role", "choice")
            button.setCheckable(True)
            button.setEnabled(group in runtime.modes)
            button.setToolTip(tip(f"{mode.name}: {mode.meaning} Click again to unset it."))
            button.clicked.connect(lambda _=False, mode=mode: self._on_click(mode))
        title = label(group)
        title.setEnabled(group in runtime.modes)
        self.explanation = label(
            runtime.modes.get(group) or runtime.why_not(group), "muted", True, 0.9
        )
        self.setLayout(
            column(row(title, None, *self.buttons.values(), spacing=2), self.explanation, spacing=1)
        )

    @property
    def chosen(self) -> list[str]:
        return [mode.name for mode, button in self.buttons.items() if button.isChecked()]

    def choose(self, names: Sequence[str]) -> None:
        for mode, button in self.buttons.items():
            button.setChecked(mode.name in names and button.isEnabled())

    def _on_click(self, mode: SessionMode) -> None:
        first, second = self.buttons.values()
        this = self.buttons[mode]
        if self._group != STEPS:
            (second if this is first else first).setChecked(False)
        elif second.isChecked() and not first.isChecked():  # Fix needs Check
            (first if this is second else second).toggle()
        self._changed()
