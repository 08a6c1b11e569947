import weakref

import pytest

from inspector import DisposedError, DryRunOwner, DryRunRequest, DryRunResult, Status

REQUEST = DryRunRequest(4096, 256, "weights")


def allow(request):
    return DryRunResult(True, f"allowed {request.reason}")


def test_a_returned_failure_counts_in_the_lifecycle_diagnostic_only():
    owner = DryRunOwner(lambda request: DryRunResult(False, "no room"))
    assert owner.run_dry_run_diagnostic(REQUEST) == DryRunResult(False, "no room")
    assert (owner.callback_invocation_count, owner.callback_failure_count) == (1, 0)
    state = owner.run_lifecycle_diagnostic(REQUEST)
    assert (state.invocation_count, state.failure_count, state.last_diagnostic) == (2, 1, "no room")


def test_a_handlers_exception_becomes_a_failed_result():
    owner = DryRunOwner(lambda request: 1 / 0)
    assert not owner.run_dry_run_diagnostic(REQUEST).succeeded
    assert isinstance(owner.last_callback_exception, ZeroDivisionError)
    assert owner.callback_failure_count == 1 and "ZeroDivisionError" in owner.last_diagnostic


def test_dispose_releases_the_handler_once_and_leaves_the_snapshot():
    def handler(request):
        owner.dispose()
        assert owner.get_snapshot().is_handler_kept_alive
        return allow(request)

    owner, kept = DryRunOwner(handler), weakref.ref(handler)
    del handler
    assert kept() is not None and owner.run_dry_run_diagnostic(REQUEST).succeeded
    owner.dispose()
    state = owner.get_snapshot("after")
    assert kept() is None and not state.is_handler_kept_alive and not owner.is_attached
    assert (state.operation, state.release_hook_count, state.dispose_requested) == (
        "after",
        1,
        True,
    )
    with pytest.raises(DisposedError):
        owner.run_native_dry_run_diagnostic(10, REQUEST)


@pytest.mark.parametrize("line", [8, 10, 11])
def test_the_native_diagnostics_give_upstreams_counts(line):
    owner = DryRunOwner(allow)
    native = owner.run_native_dry_run_diagnostic(line, DryRunRequest(80 << 30, 256))
    assert (native.line, native.invocation_count, native.failure_count) == (line, 1, 0)
    assert (native.last_size, native.last_alignment, native.succeeded) == (80 << 30, 256, True)
    ledger = owner.run_native_state_ledger_dry_run_diagnostic(line, REQUEST, stream_value=2**63)
    assert (ledger.state_transition_count, ledger.ledger_failure_count) == (2, 0)
    assert ledger.ledger_allocation_count == ledger.ledger_release_count == 1
    assert ledger.last_allocation_id == ledger.last_release_allocation_id == 1
    assert (ledger.last_operation, ledger.last_stream_value) == ("detach-intent", 2**63)
    assert not ledger.is_attached and not ledger.has_live_allocation
    assert owner.callback_invocation_count == 0


def test_the_counts_come_from_the_ledger():
    ledger = DryRunOwner(allow).run_native_state_ledger_dry_run_diagnostic(10, DryRunRequest(64, 3))
    assert (ledger.ledger_allocation_count, ledger.ledger_failure_count) == (0, 1)
    assert ledger.last_status == Status.BAD_ALIGNMENT and "power of two" in ledger.diagnostic


@pytest.mark.parametrize("line", [8, 10, 11])
@pytest.mark.parametrize("asked", [DryRunRequest(64, 3), DryRunRequest(0, 256)])
def test_a_request_that_never_reaches_the_ledger_leaves_no_id_and_no_stream(line, asked):
    run = DryRunOwner(allow).run_native_state_ledger_dry_run_diagnostic
    ledger = run(line, asked, stream_value=77)
    assert ledger.last_allocation_id == ledger.last_release_allocation_id == 0
    assert ledger.last_stream_value == 0


def test_bad_requests_and_lines_are_refused():
    with pytest.raises(ValueError, match="alignment"):
        DryRunRequest(1, 0)
    with pytest.raises(ValueError, match="8, 10, 11"):
        DryRunOwner(allow).run_native_dry_run_diagnostic(9, REQUEST)
