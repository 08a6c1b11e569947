"""Damaged input is refused in one line, or opens and bears all analysis."""

import functools
import pickle
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector import InputError, export
from inspector.trace.header import HEADER_BYTES
from inspector.trace.snapshot_file import save
from inspector.trace.trace_set import TraceSet
from inspector.units import MOST_BYTES, exact_size, format_shape, parse_shape, parse_size
from inspector.workloads.sources import resolve
from support import fuzzing
from support.censuses import server_trace
from support.cli import python
from support.raw_recordings import PAGE, with_checksums, without_spare_room
from support.torch_snapshots import Allocator, snapshot

GOLDEN = Path(__file__).parent / "golden" / "version-1.allocs"
PROGRAM = """
import shutil, sys
from inspector.engine import journal
from inspector.engine.owner import allocate, create_owner
from inspector.engine.policy import Policy
journal.start(sys.argv[1])
for name in ("first", "second"):
    owner = create_owner(name, pool="best-fit", policy=Policy(budget=1 << 22))
    for run in range(6):
        with journal.marked(f"run {run}", is_run=True, shapes="x: 1", line="a.py:1", owner=owner):
            allocate(owner, 4096)
            owner.free(allocate(owner, 1 << 20))
    owner.allocate(1 << 30)
shutil.copy(sys.argv[1], sys.argv[2])
journal.stop()
"""


@pytest.fixture(
    params=["quick", pytest.param("long", marks=[pytest.mark.verify, pytest.mark.timeout(1800)])]
)
def seeds(request):
    return range(200) if request.param == "quick" else range(200, 5000)


def fuzz(path, seeds, damage, suffixes=("",)):
    opened = 0
    for seed in seeds:
        path.write_bytes(damage(random.Random(seed)))
        try:
            opened += fuzzing.open_and_analyse(path, suffixes[seed % len(suffixes)]) is not None
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert opened  # or else the analysis was never tried


def test_recordings(tmp_path, seeds):
    python(PROGRAM, tmp_path / "closed", tmp_path / "open")
    closed, still_open = (
        without_spare_room((tmp_path / name).read_bytes()) for name in ("closed", "open")
    )

    def damage(rng):
        if rng.random() < 0.6:
            return with_checksums(fuzzing.damaged_bytes(closed, rng, HEADER_BYTES))
        start = PAGE * rng.randrange(4)  # the header, or a lane whose events have no checksum yet
        end = start + len(still_open[start : start + PAGE].rstrip(b"\0")) + 8
        return fuzzing.damaged_bytes(still_open[:end], rng, start) + still_open[end:]

    fuzz(tmp_path / "damaged", seeds, damage)


def test_snapshot_files(tmp_path, seeds):
    members = fuzzing.members_of(GOLDEN)
    fuzz(tmp_path / "damaged", seeds, lambda rng: fuzzing.damaged_snapshot(members, rng))


@pytest.mark.parametrize("content", ["processes", "censuses"])
def test_snapshot_files_of_version_2(tmp_path, seeds, content):
    path = GOLDEN.with_stem("version-2")
    if content == "censuses":
        save(TraceSet((server_trace(), server_trace(pid=101))), path := tmp_path / "whole")
    members = fuzzing.members_of(path)
    suffixes = [suffix for suffix in export.FORMATS if suffix not in export.PICTURES]
    damage = functools.partial(fuzzing.damaged_snapshot, members)
    fuzz(tmp_path / "damaged", seeds[::5], damage, suffixes)


def test_pytorch_snapshots(tmp_path, seeds):
    devices = Allocator(0), Allocator(1, expandable=True)
    for step in range(6):
        for device in devices:
            device.annotate(f"step {step}", "START")
            device.churn(step, 4).log("oom", size=1 << 40, device_free=1)
            device.annotate(f"step {step}", "END")
    value = snapshot(*devices, skip=3)

    def damage(rng):
        if rng.random() < 0.3:
            return fuzzing.damaged_bytes(pickle.dumps(value, rng.choice((2, 4))), rng)
        return pickle.dumps(fuzzing.damaged_value(fuzzing.damaged_value(value, rng), rng))

    fuzz(tmp_path / "damaged", seeds, damage)


def test_workload_files(tmp_path, seeds):
    text = (
        b'model = "transformer"\nbudget = "0.25GiB"\nruns = 4\nmodes = ["Session_Release"]\n'
        b'dims = {batch = [1, 2]}\nshapes = {tokens = "1x128"}\n[settings]\narena_limit = "1 MB"\n'
    )
    refused = 0
    for seed in seeds:
        (tmp_path / "w.toml").write_bytes(fuzzing.damaged_bytes(text, random.Random(seed)))
        try:
            resolve(str(tmp_path / "w.toml"))
        except InputError as error:
            assert "w.toml" in str(error)
            refused += 1
    assert 0 < refused < len(seeds)


TYPED = st.text("0123456789.,_ xX×*-+eEkKMGiBb\u00a0²٣", max_size=12)


@given(TYPED | st.text() | st.integers() | st.floats() | st.lists(st.integers() | TYPED))
def test_sizes_and_shapes_are_refused_or_read_back_the_same(value):
    for parse, spell in ((parse_size, exact_size), (parse_shape, format_shape)):
        try:
            parsed = parse(value)
        except InputError:
            continue
        assert parsed == () or parse(spell(parsed)) == parsed
        assert parse is parse_shape or 0 <= parsed <= MOST_BYTES
