"""Converts an ONNX file to MNN's format, and caches the result.

The converter runs in a process of its own: it may crash, and its heap would stay in the worker's.
"""

import contextlib
import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from inspector.errors import InputError, first_line
from inspector.runtimes.protocol import ModelInput, install_command
from inspector.system.cache import cache_folder
from inspector.system.processes import describe_exit

_MODEL, _INPUTS = "model.mnn", "inputs.json"


def converted(source: Path, version: str) -> tuple[Path, list[ModelInput]]:
    """The MNN file, and the inputs as the ONNX file has them: MNN drops the dimensions' names."""
    source = source.resolve()
    status = source.stat()
    key = repr((source, status.st_size, status.st_mtime_ns, version))
    folder = cache_folder("mnn") / hashlib.sha256(key.encode()).hexdigest()[:32]
    if not (folder / _MODEL).exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            work = Path(scratch) / "work"
            work.mkdir()
            _convert(source, work)
            with contextlib.suppress(OSError):  # another worker was first
                work.rename(folder)
            if not (folder / _MODEL).exists():
                raise InputError(f"The cached conversion is damaged. Remove {folder}.")
    inputs = msgspec.json.decode((folder / _INPUTS).read_bytes(), type=list[ModelInput])
    return folder / _MODEL, inputs


def _convert(source: Path, folder: Path) -> None:
    result = subprocess.run(
        [sys.executable, "-P", "-m", __name__, os.fspath(source)],
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
    )
    print(result.stdout, result.stderr, sep="", end="")
    # The converter returns True whatever happened.
    if result.returncode == 0 and "Converted Success" in result.stdout:
        return
    lines = (result.stderr.strip() or result.stdout.strip()).splitlines()
    reason = first_line(Exception(" ".join(lines[-2:]) or "it gave no reason"))
    if result.returncode < 0:
        reason = f"its converter {describe_exit(result.returncode)}."
    raise InputError(f"MNN cannot convert {source}: {reason}")


def _onnx_inputs(source: str) -> list[ModelInput]:
    import onnx

    graph = onnx.load(source, "protobuf", load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    return [
        ModelInput(
            entry.name,
            onnx.helper.tensor_dtype_to_np_dtype(entry.type.tensor_type.elem_type).name,
            tuple(
                size.dim_value if size.dim_value > 0 else size.dim_param
                for size in entry.type.tensor_type.shape.dim
            ),
        )
        for entry in graph.input
        if entry.name not in weights
    ]


def _main(source: str) -> None:
    try:
        Path(_INPUTS).write_bytes(msgspec.json.encode(_onnx_inputs(source)))
    except ImportError:
        sys.exit(f"the onnx package is missing. Install it by: {install_command('mnn')}")
    except Exception as error:
        sys.exit(f"it is no ONNX model with tensor inputs ({first_line(error)}).")
    import _tools  # the converter alone, without the telemetry of `MNN.tools`

    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", source, "--MNNModel", _MODEL])


if __name__ == "__main__":
    _main(sys.argv[1])
