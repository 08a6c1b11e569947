"""Message boxes and file dialogs."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

Button = QMessageBox.StandardButton


def _box(parent: QWidget, icon: QMessageBox.Icon, title: str, text: str) -> QMessageBox:
    box = QMessageBox(icon, title, "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    return box


def tell(parent: QWidget, text: str, icon: QMessageBox.Icon = QMessageBox.Icon.Warning) -> None:
    box = _box(parent, icon, "Allocscope", text)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()


def inform(parent: QWidget, text: str) -> None:
    tell(parent, text, QMessageBox.Icon.Information)


def ask_to_save(parent: QWidget, titles: list[str]) -> Button:
    """Save is for the last of these unsaved runs, and Discard is for all of them."""
    text = f"The run “{titles[-1]}” has not been saved. Save it before closing?"
    if len(titles) > 1:
        text = (
            f"{len(titles)} runs have not been saved. Save the latest, “{titles[-1]}”? "
            "You will then be asked about the rest."
        )
    # This is asked after every run, and Qt keeps 12 KB for each box that had an icon.
    box = _box(
        parent, QMessageBox.Icon.NoIcon, "Unsaved runs" if titles[1:] else "Unsaved run", text
    )
    box.setStandardButtons(Button.Save | Button.Discard | Button.Cancel)
    box.button(Button.Discard).setText("Discard all" if titles[1:] else "Discard")
    answer = Button(box.exec())
    box.deleteLater()
    return answer


def choose_to_open(parent: QWidget, title: str, kinds: str) -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, title, "", f"{kinds};;All files (*)")
    return Path(name) if name else None


def choose_folder(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None


def choose_to_save(parent: QWidget, title: str, stem: str, kinds: dict[str, str]) -> Path | None:
    """`kinds` has a description for each suffix. A name without one gets the chosen kind's."""
    filters = {f"{text} (*{suffix})": suffix for suffix, text in kinds.items()}
    dialog = QFileDialog(parent, title, "", ";;".join(filters))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(next(iter(kinds)))
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(filters[chosen]))
    dialog.selectFile(stem)
    path = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    return path
