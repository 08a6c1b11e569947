"""Verdicts on programs that are made from a seed."""

import pytest

from support.generated_programs import SEEDS, Program, run_all

pytest.importorskip("onnxruntime")


@pytest.mark.verify
@pytest.mark.timeout(3000)
def test_leaks_are_found_with_their_site_and_errors_are_seldom_false(tmp_path):
    results = list(run_all(map(Program.of, SEEDS), tmp_path))
    leaks = [result for result in results if result.program.leak]
    missed = [result for result in leaks if not result.is_found]
    false = [result for result in results if result.has_false_error]
    assert len(missed) <= 0.05 * len(leaks), missed
    assert len(false) <= 0.01 * len(results), false
