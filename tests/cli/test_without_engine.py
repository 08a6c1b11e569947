"""Saved files can be read, exported and viewed where the engine and Linux's modules are missing."""

import json
import os
import subprocess
import sys

import pytest

from inspector.export import FORMATS
from support.cli import allocscope, report_of
from support.torch_snapshots import Allocator, dump, snapshot

# Python runs this at start-up, in child processes too.
SITECUSTOMIZE = """
import atexit, os, sys
from importlib.abc import MetaPathFinder

class WithoutEngine(MetaPathFinder):
    def find_spec(self, name, path, target=None):
        is_engine = name.startswith("inspector._") and name != "inspector._reader"
        if is_engine or name in ("fcntl", "resource"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

def refuse_to_load_the_engine(event, arguments):
    if event == "ctypes.dlopen" and os.path.basename(arguments[0] or "").startswith("liballoc"):
        raise OSError(f"{arguments[0]}: cannot open shared object file")

def check_that_the_engine_was_not_loaded_another_way():
    with open("/proc/self/maps") as maps:
        if "/liballocscope" in maps.read():
            print("The engine was loaded.", file=sys.stderr, flush=True)
            os._exit(99)

sys.meta_path.insert(0, WithoutEngine())
for name in ("fcntl", "resource"):
    sys.modules.pop(name, None)
sys.addaudithook(refuse_to_load_the_engine)
atexit.register(check_that_the_engine_was_not_loaded_another_way)
"""


@pytest.fixture(scope="module")
def without_engine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("without-engine")
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
    # A recording that a crash left behind, which the window looks at when it starts.
    (folder / "allocscope/recordings/left").mkdir(parents=True)
    (folder / "allocscope/recordings/left/recording").touch()
    return {"PYTHONPATH": str(folder), "XDG_CACHE_HOME": str(folder)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "saved.allocs"
    allocscope("record", "transformer", "--runs", 2, "-o", path)
    return path


def test_files_are_reported_compared_and_checked(saved, without_engine, tmp_path):
    def output_of(*arguments):
        return allocscope(*arguments, env=without_engine).stdout

    assert json.loads(output_of("report", saved, "--json")) == report_of(saved)
    assert "Alive at the peak" in output_of("report", saved)
    from_pytorch = dump(snapshot(Allocator().churn(1, 20)), tmp_path)
    assert "imported" in output_of("compare", saved, from_pytorch)
    assert "Passed" in output_of("check", saved)


@pytest.mark.parametrize("suffix", FORMATS)
def test_files_are_exported(saved, without_engine, tmp_path, suffix):
    allocscope("export", saved, "-o", tmp_path / f"out{suffix}", env=without_engine)
    assert (tmp_path / f"out{suffix}").stat().st_size > 300


def test_files_are_shown_in_the_window(saved, without_engine, tmp_path):
    allocscope(saved, "--screenshot", tmp_path / "window.png", env=without_engine)
    assert (tmp_path / "window.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "command",
    [
        "record synthetic -o out.allocs",
        "run -m this",
        "sweep transformer",
        "faults transformer",
        "doctor",
        "synthetic --screenshot out.png",
    ],
)
def test_what_needs_the_engine_says_so_in_one_line(without_engine, tmp_path, command):
    result = allocscope(*command.split(), status=2, env=without_engine, cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert "needs Allocscope's engine" in line
    assert not list(tmp_path.iterdir())


def test_python_loads_a_file_and_says_why_it_cannot_record(saved, without_engine):
    code = "import inspector, sys; print(inspector.load(sys.argv[1]).evidence); inspector.record"
    result = subprocess.run(
        [sys.executable, "-P", "-c", code, saved],
        env=os.environ | without_engine,
        capture_output=True,
        text=True,
    )
    assert result.stdout == "real-runtime\n"
    assert result.stderr.splitlines()[-1].startswith("ImportError: Recording needs Allocscope's")
