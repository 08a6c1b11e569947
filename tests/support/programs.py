"""Runs the programs in tests/programs, alone and under `allocscope run`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from inspector.analysis.findings import Severity, findings
from inspector.trace.opening import open_traces
from inspector.trace.trace import Trace
from inspector.trace.trace_set import TraceSet
from support.cli import COMMAND

PROGRAMS = Path(__file__).parents[1] / "programs"


def write_model(path: Path, seed: int = 0) -> Path:
    """x, of rows × 256, through the nodes up (to 1024), act, down and out, to y."""
    from onnx import TensorProto, helper, numpy_helper

    rng = np.random.default_rng(seed)
    weights = [
        numpy_helper.from_array(rng.standard_normal(shape, np.float32) / 16, name)
        for name, shape in (("w1", (256, 1024)), ("w2", (1024, 256)))
    ]
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["a"], "up"),
        helper.make_node("Softmax", ["a"], ["b"], "act"),
        helper.make_node("MatMul", ["b", "w2"], ["c"], "down"),
        helper.make_node("Tanh", ["c"], ["y"], "out"),
    ]
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["rows", 256]) for n in "xy")
    graph = helper.make_graph(nodes, "small", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def fill(folder: Path) -> Path:
    write_model(folder / "model.onnx")
    for number in range(7):
        write_model(folder / str(number) / "model.onnx", number + 1)
    return folder


def observe(*arguments, **options) -> Trace:
    """As `observe_all`, for the first process."""
    return observe_all(*arguments, **options).traces[0]


def observe_all(folder, program, *arguments, flags=(), status=0, env=None, **options) -> TraceSet:
    """Checks that the program prints and ends the same with and without Allocscope."""
    start = program.split() if program.startswith("-m ") else [str(PROGRAMS / f"{program}.py")]
    output = folder / "observed.allocs"
    output.unlink(missing_ok=True)
    alone, observed = (
        subprocess.run(
            [*python, *start, *map(str, arguments)],
            cwd=folder,
            env=os.environ | (env or {}),
            input="from stdin",
            capture_output=True,
            text=True,
            **options,
        )
        for python in ([sys.executable], [*COMMAND, "run", "-o", str(output), *flags])
    )
    assert alone.returncode == status, alone.stderr
    assert (observed.returncode, observed.stdout) == (status, alone.stdout), observed.stderr
    lines = observed.stderr.splitlines()
    theirs = [line for line in lines if not line.startswith(("Saved ", "allocscope: "))]
    if "onnxruntime" not in alone.stderr:  # whose log has the time in it
        assert theirs == alone.stderr.splitlines()
    return open_traces(output)


def marked_line(program: str) -> str:
    """The line that ends in `# here`, as a trace names it."""
    lines = (PROGRAMS / f"{program}.py").read_text().splitlines()
    [number] = [at for at, line in enumerate(lines, 1) if line.endswith("# here")]
    return f"{program}.py:{number} in "


def errors(trace: Trace) -> list[str]:
    return [f.message for f in findings(trace) if f.severity == Severity.ERROR]


def finding(trace: Trace, kind: str):
    found = [f for f in findings(trace) if f.kind == kind]
    assert len(found) == 1, findings(trace)
    return found[0]
