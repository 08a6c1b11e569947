"""Adds Allocscope to the desktop's menu of applications."""

import os
import sys
from pathlib import Path

from inspector.installation import RESOURCES
from inspector.system.files import write_text


def install_entry() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    icon, entry = (
        data / "icons/hicolor/scalable/apps/allocscope.svg",
        data / "applications/allocscope.desktop",
    )
    command = str(Path(sys.executable).with_name("allocscope"))
    for special in '\\"`$':  # escaped once for the command line, and again for the file
        command = command.replace(special, "\\" + special)
    quoted = '"' + command.replace("\\", "\\\\").replace("%", "%%") + '"'
    for target, source in ((icon, "icons/allocscope.svg"), (entry, "allocscope.desktop")):
        target.parent.mkdir(parents=True, exist_ok=True)
        text = (RESOURCES / source).read_text(encoding="utf-8")
        write_text(target, text.replace("Exec=allocscope", f"Exec={quoted}"))
    return entry
