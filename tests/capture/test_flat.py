"""Under `--keep`, recording does not grow with the age of a service."""

import json
import sys

import pytest

from inspector.analysis.report import report
from inspector.trace.opening import open_traces
from support.cli import allocscope
from support.programs import PROGRAMS

pytestmark = [pytest.mark.verify, pytest.mark.timeout(1800)]
MIB = 1 << 20


def write_tiny_model(path):
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"], "act")], "tiny", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    ("step", "count"), [("runs", 5_000_000), ("sessions", 100_000), ("workers", 1000)]
)
def test_the_program_the_supervisor_and_the_disk_stay_flat(tmp_path, step, count):
    write_tiny_model(tmp_path / "tiny.onnx")
    command = sys.executable, PROGRAMS / "lasting.py", step, count
    environment = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    result = allocscope(
        "run", "--keep", 20_000, "--", *command, cwd=tmp_path, env=environment, timeout=1700
    )
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    for name, allowed in (("program", MIB), ("supervisor", 8 * MIB), ("disk", 4 * MIB)):
        # The lowest of several looks leaves out what the supervisor had yet to read.
        early, late = (min(row[name] for row in part) for part in (rows[5:10], rows[15:]))
        print(f"{step}: {name} went from {early / MIB:.1f} to {late / MIB:.1f} MiB")
        assert late - early < allowed, [row[name] for row in rows]
    data = report(open_traces(tmp_path / "lasting.allocs"))
    assert data["complete"] and not [f for f in data["findings"] if f["severity"] == "error"]
    assert step == "workers" or data["allocation_count"] >= count
