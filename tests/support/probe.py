"""Runs Python under the preloaded library, with no supervisor, and reads what it recorded."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from inspector.installation import NATIVE
from inspector.runtimes.mnn import RUNTIME as MNN
from inspector.trace.recording import RecordingReader
from inspector.trace.trace import Trace

# Another CPython, with NumPy and MNN and nothing of ours, can be tested in place of this one.
PYTHON = os.environ.get("PROBE_PYTHON", sys.executable)


def probed(folder: Path, code: str, *arguments, options="", flags=(), env=None) -> list[Trace]:
    """Checks that the program prints and ends as it does alone. Gives each process's trace."""
    (folder / "program.py").write_text(code)
    command = [PYTHON, *flags, "program.py", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as recordings:
        capture = {
            "LD_PRELOAD": str(NATIVE / "liballocscope_preload.so"),
            "ALLOCSCOPE_CAPTURE": f"{os.getpid()}:{options}:{recordings}",
        }
        usual = os.environ | dict(MNN.environment) | (env or {})
        alone, observed = (
            subprocess.run(command, cwd=folder, env=each, capture_output=True, text=True)
            for each in (usual, usual | capture)
        )
        assert alone.returncode == 0, alone.stderr
        assert (observed.returncode, observed.stderr) == (0, alone.stderr)
        assert observed.stdout == alone.stdout, set(observed.stdout.split()) ^ set(
            alone.stdout.split()
        )
        paths = sorted(
            Path(recordings).glob("*.recording"), key=lambda p: int(p.stem.split("-")[1])
        )
        return [RecordingReader(path).finish() for path in paths]
