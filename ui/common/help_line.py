"""A line of text that explains the control under the pointer, or the one that has the focus."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget


class HelpLine(QLabel):
    """It shows controls' accessible descriptions. Its height is fixed, so nothing around moves."""

    def __init__(self, name: str, lines: int) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setProperty("role", "help")
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setWordWrap(True)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._lines, self._resting_text = lines, ""
        self._subject: QWidget | None = None
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * 0.92)
        self.setFont(font)
        self._fit()

    def explain(self, *controls: QWidget) -> None:
        for control in controls:
            control.installEventFilter(self)

    def set_resting_text(self, text: str) -> None:
        """What it says while no control is pointed at. Call it again when descriptions change."""
        self._resting_text = text
        self._refresh()

    def _refresh(self) -> None:
        own = self._subject.accessibleDescription() if self._subject else ""
        self.setText(own or self._resting_text)

    def _fit(self) -> None:
        self.setFixedHeight(self._lines * self.fontMetrics().lineSpacing() + 6)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.FontChange:
            self._fit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind in (QEvent.Type.Enter, QEvent.Type.FocusIn) and isinstance(watched, QWidget):
            self._subject = watched
            self._refresh()
        elif kind in (QEvent.Type.Leave, QEvent.Type.FocusOut) and watched is self._subject:
            self._subject = None
            self._refresh()
        return False
