"""A real window, driven by real clicks. Every test must leave nothing behind."""

import gc
import os
import threading
from pathlib import Path

import pytest
from PySide6.QtCore import QEvent, QSettings
from PySide6.QtWidgets import QApplication

from inspector.ui.shell.main_window import MainWindow
from support.window import User

if not os.environ.get("DISPLAY"):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


def children():
    tasks = Path("/proc/self/task").glob("*/children")
    return {pid for task in tasks for pid in task.read_text().split()}


@pytest.fixture
def user(qtbot, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    threads, processes = set(threading.enumerate()), children()
    widgets = len(QApplication.allWidgets())
    window = MainWindow(QSettings(str(tmp_path / "settings"), QSettings.Format.IniFormat))
    window.show()
    qtbot.waitExposed(window)
    person = User(qtbot, window, tmp_path)
    yield person
    unexpected = list(person.errors)
    window.workspace.close()
    window.close()
    window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    assert not unexpected
    assert set(threading.enumerate()) <= threads
    assert children() <= processes
    # Timers belong to widgets. Qt keeps one tooltip label for itself.
    left = [w for w in QApplication.allWidgets() if w.objectName() != "qtooltip_label"]
    assert len(left) <= widgets
    assert not list((tmp_path / "cache").glob("allocscope/recordings/*"))
