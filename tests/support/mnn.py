"""MNN runs in child processes only: it may crash, and newer glibc needs a setting at start-up."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from inspector.installation import version_of
from inspector.runtimes.mnn import RUNTIME
from inspector.runtimes.mnn.convert import converted
from inspector.runtimes.models import model_file

needs_mnn = pytest.mark.skipif(not RUNTIME.is_installed, reason="MNN is not installed")


def python_with_mnn(*arguments: object) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [sys.executable, "-P", *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **RUNTIME.environment},
        timeout=280,
    )
    assert result.returncode == 0, result.stderr
    return result


def light_model(name: str) -> Path:
    """One of the onnx wheel's, which have fixed shapes."""
    onnx = pytest.importorskip("onnx")
    return Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx"


@functools.cache
def mnn_file(model: str) -> Path:
    with pytest.MonkeyPatch.context() as patch:
        for name, value in RUNTIME.environment.items():
            patch.setenv(name, value)
        return converted(model_file(model), str(version_of("MNN")))[0]
