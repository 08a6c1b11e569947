import json
import shlex

import pytest

from inspector.experiments.faults import Faults
from inspector.experiments.trial import execute_trial
from inspector.workloads.sources import resolve
from support.cli import allocscope, report_of


def faults(source, sample, timeout=None, **keys):
    study = Faults(resolve(str(source), {"threads": 1, **keys}), sample, timeout)
    study.run(lambda _: None)
    assert study.is_complete
    return study


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("sample", [4, pytest.param(0, marks=pytest.mark.verify)])
def test_onnx_runtime_neither_crashes_nor_leaks_on_minilm(minilm, sample):
    study = faults(minilm, sample, dims={"batch_size": 1, "sequence_length": 128})
    assert study.request_count == 242 and len(study.faults) == (sample or 242)
    assert {fault.kind for fault in study.faults} <= {"clean-error", "recovery"}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("sample", [10, pytest.param(0, marks=pytest.mark.verify)])
def test_mnns_own_crashes_are_reported_and_it_carries_on(sample):
    study = faults("mnn-convnet", sample, runs=1)
    crashes = [fault for fault in study.faults if fault.kind == "crash"]
    assert len(study.faults) == (sample or study.request_count)
    assert crashes and all("SIG" in fault.cause and fault.site for fault in crashes)


def test_an_outcomes_command_reproduces_it(tmp_path):
    data = json.loads(allocscope("faults", "tensorrt-build", "--runs", 1, "--json").stdout)
    kinds = {outcome["site"]: outcome["outcome"] for outcome in data["outcomes"]}
    assert (kinds["tactic workspace"], kinds["engine weights"]) == ("recovery", "clean-error")
    last = data["outcomes"][-1]
    allocscope(*shlex.split(last["command"])[1:], cwd=tmp_path, status=1)
    assert report_of(tmp_path / "fault.allocs")["findings"][0]["sites"] == [last["site"]]


def test_a_trial_that_does_not_end_in_time_is_killed():
    endless = resolve("synthetic", {"runs": 10**9})
    trial = execute_trial(endless, 0.5, lambda: None)
    assert trial.timed_out and not trial.trace.complete and "did not end" in trial.trace.cause
