"""Findings on scripted owners and on the built-ins. Real programs are in test_programs.py."""

import gc

import pytest

import inspector
from inspector import runtimes
from inspector.analysis.findings import findings
from inspector.engine import journal
from inspector.engine.factory import create_backend
from inspector.engine.owner import allocate, create_owner
from inspector.engine.policy import Policy
from inspector.workloads.sources import built_ins
from support.programs import finding
from support.recording import recording, run_workload

MIB = 1 << 20


def about(recorded, owner_id):
    """Owners that other tests left behind are in the trace too."""
    return {f.kind: f for f in findings(recorded.trace) if f.owner == recorded.number(owner_id)}


def runtime_of(name):
    return runtimes.find(built_ins()[name].values["runtime"])


# tests/gpu has those that need a device.
@pytest.mark.parametrize("name", [name for name in built_ins() if not runtime_of(name).needs_gpu])
def test_only_the_built_in_that_plants_an_error_has_an_error_or_a_warning(name):
    if not runtime_of(name).is_installed:
        pytest.skip(f"{runtime_of(name).title} is not installed")
    trace = run_workload(name, settings={"interval_ms": 0})
    if name == "tensorrt-refused":
        assert "refused by the handler" in finding(trace, "allocation-failure").message
    else:
        assert trace.complete and not [f for f in findings(trace) if f.severity != "info"]


@pytest.mark.parametrize(
    ("policy", "who"),
    [
        (Policy(budget=150), "the budget"),
        (Policy(largest_request=150), "the policy"),
        (Policy(fail_at=2), "the policy"),
        (Policy(handler=lambda request: request.requested_size < 150), "the handler"),
    ],
)
def test_a_refusal_says_who_refused_what_in_which_state(policy, who):
    with recording() as recorded:
        owner = create_owner("tight", policy=policy)
        block = allocate(owner, 100)
        with journal.site("decoder"):
            owner.allocate(200, 64)
        owner.free(block)
        owner.dispose()
    found = about(recorded, owner.id)["allocation-failure"]
    assert f"200 B from “decoder” was refused by {who}" in found.message
    assert "100 B live" in found.message


def test_a_full_pool_is_told_from_a_fragmented_one():
    messages = []
    for size in (8 * MIB, 20 * MIB):
        with recording() as recorded:
            backend = create_backend("virtual", "best-fit", 32 * MIB)
            owner = create_owner("device", backend)
            whole = allocate(owner, 32 * MIB)
            owner.free(whole)
            blocks = [allocate(owner, 4 * MIB) for _ in range(8)]
            for block in blocks[::2]:
                owner.free(block)
            owner.allocate(size, 64)
        found = about(recorded, owner.id)
        messages.append(found["allocation-failure"].message)
        assert found["pool-retention"].bytes == found["fragmentation"].bytes == 16 * MIB
        assert "largest hole is 4" in found["fragmentation"].message
        for block in blocks[1::2]:
            owner.free(block)
        owner.dispose()
    assert "by fragmentation" in messages[0] and "by fragmentation" not in messages[1]


@pytest.mark.parametrize("word", ["second holder", "owner that allocated", "power of two"])
def test_misuse_is_an_error_with_its_own_next_step(word):
    with recording() as recorded:
        owner = create_owner("misused")
        block = allocate(owner, 100)
        owner.free(block)
        if word == "power of two":
            owner.allocate(100, 3)
        else:
            owner.free(block if word == "second holder" else block + 8)
        owner.dispose()
    found = about(recorded, owner.id)["misuse"]
    assert found.severity == "error" and word in found.next_step


def test_leftovers_are_a_leak():
    with recording() as recorded:
        with (
            inspector.GpuAllocatorOwner(10, backend="host") as owner,
            owner.attach(inspector.ScriptedRuntime(10)) as runtime,
            journal.site("scratch"),
        ):
            runtime.allocate(4096)
        gc.collect()
    leak = about(recorded, owner.get_runtime_snapshot().owner_id)["leak"]
    assert (leak.bytes, leak.sites) == (4096, ("scratch",))


@pytest.mark.parametrize(
    ("keeps", "most", "is_leak"),
    [
        (range(60), 60, True),
        (range(0, 60, 4), 60, True),
        (range(25, 60), 60, True),
        (range(30), 60, False),
        *((range(60), most, False) for most in (1, 10, 30, 40, 50)),
    ],
)
def test_growth_is_a_leak_only_if_it_goes_on(keeps, most, is_leak):
    with recording() as recorded:
        owner, kept = create_owner("steps"), []
        for step in range(60):
            with inspector.phase(f"step {step}"):
                if step in keeps:
                    kept.append(allocate(owner, 1000 + step * 37 % 500))
                if len(kept) > most:
                    owner.free(kept.pop(0))
        for block in kept:
            owner.free(block)
        owner.dispose()
    assert ("leak" in about(recorded, owner.id)) == is_leak
