"""CPython's and NumPy's own tests give the same results alone and observed."""

import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from inspector.trace.opening import open_traces
from support.cli import COMMAND

pytestmark = [pytest.mark.verify, pytest.mark.timeout(3600)]
CPYTHON = (
    *("threading", "subprocess", "os", "posix", "signal", "ctypes", "mmap", "fork1", "wait4"),
    *("multiprocessing_fork", "multiprocessing_spawn", "multiprocessing_forkserver"),
)
NUMPY = ("_core.tests.test_multiarray", "_core.tests.test_numeric", "linalg", "fft")


def verdicts(folder, command):
    """What became of each test, from the JUnit file that the command writes."""
    (folder / "results.xml").unlink(missing_ok=True)
    # NumPy skips the tests that need many GiB by this figure, and not by what is free just now.
    environment = os.environ | {"NPY_AVAILABLE_MEM": "1GB", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL)
    return {
        (case.get("classname"), case.get("name")): sorted(
            {part.tag for part in case} & {"failure", "error", "skipped"}
        )
        for case in ElementTree.parse(folder / "results.xml").iter("testcase")
    }


def check_same(folder, command, *flags):
    alone = verdicts(folder, command)
    run = [*COMMAND, "run", "-o", "out.allocs", "--keep", "100000", *flags, "--"]
    observed = verdicts(folder, [*run, *command])
    assert [] in alone.values()
    assert {name: verdict for name, verdict in observed.items() if verdict != alone[name]} == {}
    assert observed.keys() == alone.keys()
    assert open_traces(folder / "out.allocs").traces[0].event_count
    print(f"{len(alone):,} tests, of which {list(alone.values()).count([]):,} pass")


def python_that_has(module):
    """Many builds of Python leave out some of its tests, or all."""
    code = f"import importlib.util as it; exit(it.find_spec('test.{module}') is None)"
    for python in filter(shutil.which, (sys.executable, "/usr/bin/python3")):
        if subprocess.run([python, "-c", code], capture_output=True).returncode == 0:
            return python
    pytest.skip(f"no Python has {module}: on Debian, install libpython3.11-testsuite")


@pytest.mark.parametrize("name", CPYTHON)
def test_cpythons_tests(tmp_path, name):
    python = python_that_has(f"test_{name}")
    command = [python, "-m", "test", "--junit-xml", tmp_path / "results.xml"]
    check_same(tmp_path, [*command, f"test_{name}"])


@pytest.mark.parametrize("name", NUMPY)
def test_numpys_tests(tmp_path, name):
    command = [sys.executable, "-m", "pytest", "-q", "-m", "not slow", "--junit-xml=results.xml"]
    check_same(tmp_path, [*command, "-p", "no:cacheprovider", "--pyargs", f"numpy.{name}"])
