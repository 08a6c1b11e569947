"""A server that has no X libraries can record, report, check and export."""

import re

import pytest

from support.cli import allocscope
from support.programs import PROGRAMS, fill

pytest.importorskip("onnxruntime")
OF_A_DESKTOP = r"lib(Qt|X[a-z1]|xcb|xkb|wayland|E?GL|fontconfig|freetype|dbus|glib)"


@pytest.mark.verify
def test_no_command_for_a_server_looks_for_a_desktops_library(tmp_path):
    # The loader lists every library that any of the processes asks for.
    environment = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(tmp_path / "loader")}
    for command in (
        ("run", "-o", "a.allocs", PROGRAMS / "growing_shapes.py"),
        ("record", "synthetic", "-o", "b.allocs"),
        ("report", "a.allocs"),
        ("check", "a.allocs"),
        ("compare", "a.allocs", "b.allocs"),
        ("export", "a.allocs", "-o", "a.html"),
    ):
        allocscope(*command, env=environment, cwd=fill(tmp_path))
    logs = "".join(path.read_text() for path in tmp_path.glob("loader.*"))
    libraries = set(re.findall(r"file=(\S+)", logs))
    assert any("onnxruntime" in name for name in libraries)
    assert [name for name in libraries if re.search(OF_A_DESKTOP, name)] == []
