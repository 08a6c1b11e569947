"""What was written for release 0.1.0 keeps working. The files in its folder never change.

Its snapshot file is in tests/trace/test_format.py.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

import inspector
from inspector.installation import LIBRARY, PRELOAD
from support import surface
from support.cli import allocscope, python
from support.hosts import compile_host, exported_names, run_host

RELEASE = Path(__file__).with_name("0.1.0")
TESTS = Path(__file__).parents[1]
TOTALS = (
    "allocation_count peak_live_bytes final_live_bytes peak_reserved_bytes final_reserved_bytes"
)
# From that release's manual.
REPORT_KEYS = f"""{TOTALS} evidence complete outcome cause space spaces peak_rss_bytes phases owners
    peak_by_site peak_by_op_type peak_by_owner peak_by_phase findings remarks title workload
    versions event_count dropped_event_count"""
ROW_KEYS = {
    "phases": """name allocation_count shapes line duration_ns start_live_bytes peak_live_bytes
        end_live_bytes start_reserved_bytes peak_reserved_bytes end_reserved_bytes""",
    "owners": "owner_id name backend space live_allocation_bytes lease_count diagnostic",
    "findings": "kind severity message next_step bytes time_ns phase space sites",
    **{f"peak_by_{key}": f"{key} bytes count" for key in ("site", "op_type", "owner", "phase")},
}
EXAMPLE = """
import os, sys, inspector
os.chdir(sys.argv[1])
with inspector.record("demo.allocs"), inspector.OrtAllocator(backend="host") as allocator:
    with inspector.phase("fill"), allocator.allocate(4096) as block:
        block.view("float32")[:] = 1.0
print(inspector.load("demo.allocs").owner_states()[0].peak_live_allocation_bytes)
"""


def missing(keys, value):
    return set(keys.split()) - value.keys()


def test_every_name_parameter_default_and_flag_is_still_there():
    assert set((RELEASE / "surface.txt").read_text().splitlines()) - surface.facts() == set()


def test_its_manuals_python_example_runs(tmp_path):
    assert python(EXAMPLE, tmp_path).stdout == "4096\n"


def test_its_workload_file_records(tmp_path):
    pytest.importorskip("onnxruntime")
    allocscope("record", RELEASE / "workload.toml", "-o", tmp_path / "a.allocs")
    trace = inspector.load(tmp_path / "a.allocs")
    assert trace.complete and trace.info.workload["dims"]["sequence"] == [16, 32]


def test_the_json_of_its_snapshot_file_has_every_key():
    golden = TESTS / "trace/golden/version-1.allocs"
    data = json.loads(allocscope("report", golden, "--json").stdout)
    assert not missing(REPORT_KEYS, data) and not missing(TOTALS, data["spaces"]["host"])
    assert not [name for name, keys in ROW_KEYS.items() if missing(keys, data[name][0])]
    files = json.loads(allocscope("compare", golden, golden, "--json").stdout)
    assert not missing("workload totals phases sites", files)
    assert not missing("name a b change", files["totals"][0])
    moments = json.loads(allocscope("compare", golden, "--from", "run 1", "--json").stdout)
    assert not any(missing("bytes count sites", moments[key]) for key in ("freed", "kept", "new"))


@pytest.mark.parametrize("library", [LIBRARY, PRELOAD], ids=lambda path: path.name)
def test_every_function_of_its_header_is_exported(library):
    text = (RELEASE / "allocscope.h").read_text()
    names = set(re.findall(r"^(?!typedef)\w[^(\n]*\b(allocscope_\w+)\(", text, re.MULTILINE))
    exported = exported_names(library)
    assert len(names) == 19 and names - exported == set()


def test_a_host_built_with_its_header_runs_on_todays_library(tmp_path):
    shutil.copy(RELEASE / "allocscope.h", tmp_path)
    source = (TESTS / "engine/host.c").read_text()
    assert "<allocscope.h>" in source
    (tmp_path / "host.c").write_text(source.replace("<allocscope.h>", '"allocscope.h"'))
    run_host(compile_host(tmp_path / "host.c", tmp_path), "header", tmp_path / "recording")
    [state] = inspector.load(tmp_path / "recording").owner_states()
    assert (state.peak_live_allocation_bytes, state.rejected_count) == (1000, 1)
