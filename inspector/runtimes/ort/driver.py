"""Runs a workload on a real session."""

import traceback
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from inspector.engine import journal
from inspector.engine.owner import Owner
from inspector.engine.state import state_of
from inspector.errors import InputError, first_line
from inspector.runtimes.feeds import Feed, Feeds
from inspector.runtimes.job import Job, StoppedError
from inspector.runtimes.models import model_file
from inspector.runtimes.modes import SessionMode
from inspector.runtimes.ort import cuda, sessions, tuning
from inspector.runtimes.ort.environment import Creation, Lease
from inspector.runtimes.ort.profile import Profile
from inspector.runtimes.protocol import ModelInput
from inspector.trace.vocabulary import Evidence

_DTYPES = {"float": "float32", "double": "float64", "string": "str"}
Plan = list[tuple[tuple[int, ...], Any]]  # the shape and type of each output


def _options(job: Job) -> Any:
    values, options = job.settings, ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = job.threads or 0
    options.enable_cpu_mem_arena = values["arena"]
    options.enable_mem_pattern = values["memory_pattern"]
    level = tuning.LEVEL_NAMES[tuning.LEVELS.index(values["optimization"])]
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    if not values["prepacking"]:
        options.add_session_config_entry("session.disable_prepacking", "1")
    return options


def _arena_config(values: dict[str, Any]) -> dict[str, int]:
    if not 0 < values["initial_chunk"] < 1 << 31:
        raise InputError("The setting `initial_chunk` must be above 0 and below 2GiB.")
    return tuning.arena_config(values)


def _is_on_gpu(job: Job) -> bool:
    return bool(job.settings["provider"] == "cuda")


def _open(path: Path, options: Any, *first_providers: Any) -> Any:
    with path.open("rb") as file:
        is_ort = file.read(8)[4:] == b"ORTM"
    options.add_session_config_entry("session.load_model_format", "ORT" if is_ort else "ONNX")
    providers = [*first_providers, "CPUExecutionProvider"]
    session = ort.InferenceSession(path, options, providers, enable_fallback=0)
    if first_providers:
        cuda.check_in_use(session)
    return session


def _unreadable(path: Path, error: Exception) -> InputError:
    reason = first_line(error).rpartition(f"{path} failed:")[2]
    return InputError(f"ONNX Runtime cannot load {path}: {reason}")


def _inputs_of(session: Any) -> list[ModelInput]:
    found = []
    for entry in session.get_inputs():
        kind = entry.type.removeprefix("tensor(").removesuffix(")")
        shape = tuple("" if size is None else size for size in entry.shape)
        found.append(ModelInput(entry.name, _DTYPES.get(kind, kind), shape))
    return found


def inputs(job: Job) -> list[ModelInput]:
    path, options = model_file(job.model), ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    try:
        return _inputs_of(_open(path, options))
    except Exception as error:
        raise _unreadable(path, error) from None


class _WorkloadWatch(sessions.Watch):
    """Gives the session an owner with the workload's backend and policy."""

    def __init__(self, job: Job) -> None:
        self._job, self._config = job, _arena_config(job.settings)
        self.names_nodes = SessionMode.Session_Release not in job.modes
        self.owners: list[Owner] = []  # the last is the one that the workload is about

    def phase(self, name: str) -> sessions.Context:
        return self._job.phase(name)

    def lease(self, creation: Creation, name: str, joins_shared: bool, has_arena: bool) -> Lease:
        job = self._job
        if _is_on_gpu(job):  # the policy and the arena's settings are then the GPU's
            policy = job.policy
            creation.expect_gpu(
                policy.budget or 0, policy.largest_request or 0, policy.fail_at or 0
            )
            lease = creation.use_usual_owner(job.title, False, has_arena)
            self.owners.append(lease.owner)
            return lease
        is_usual = job.backend in ("", "arena")
        backend = creation.usual_backend(has_arena, self._config) if is_usual else job.backend
        self.owners.append(job.create_owner(job.title, backend, allocates_by_node=True))
        return creation.use_owner(self.owners[-1], job.title)

    def note_gpu_owner(self, owner: Owner) -> None:
        self.owners.append(owner)

    def cannot_observe(self, error: InputError) -> None:
        raise error


def run(job: Job) -> None:
    path, watch, options = model_file(job.model), _WorkloadWatch(job), _options(job)
    session = profile = None
    kept: list[Any] = []
    providers = [cuda.provider(job)] if _is_on_gpu(job) else []
    plans = _plan_outputs(job, path) if SessionMode.Session_Output_User in job.modes else []
    with sessions.watching(watch):
        job.begin(Evidence.REAL_RUNTIME, {"ONNX Runtime": ort.__version__})
        job.remark_on_inactive_modes()
        if watch.names_nodes:
            options.enable_profiling = True
            options.profile_file_prefix = str(job.recording.with_name("profile"))
        else:
            journal.remark("Session_Release records no nodes, so allocations have no node.")
        try:
            session = _open(path, options, *providers)
            profile = Profile(session, watch.owners[-1]) if watch.names_nodes else None
            _serve(job, session, watch.owners[-1], plans, kept, profile)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they hold the session
            was_refused = any(state_of(owner).diagnostic for owner in watch.owners)
            if session or was_refused or isinstance(error, StoppedError | InputError):
                raise
            raise _unreadable(path, error) from None
        finally:
            if profile:
                profile.finish()
            with job.phase("release"):
                kept.clear()
                del session


def _serve(
    job: Job,
    session: Any,
    owner: Owner,
    plans: list[Plan],
    kept: list[Any],
    profile: Profile | None,
) -> None:
    if job.settings["arena"] and 0 < job.settings["arena_limit"] < state_of(owner).reserved_bytes:
        journal.remark(
            "The arena limit has no effect: the weights alone exceed it, and ONNX Runtime then "
            "stops enforcing it. Raise it, or use a budget."
        )
    feeds = Feeds(job.inputs, _inputs_of(session), job.settings["seed"])
    shrinks = job.settings["shrinkage"] or SessionMode.Session_Memory_Collect in job.modes
    options = cuda.shrinking(job) if shrinks and _is_on_gpu(job) else None
    for index in range(job.runs):
        feed = feeds.arrays(index)
        with job.run(index, owner, feeds.shapes(index)):
            outputs = (
                _bound(session, feed, plans[index % len(plans)], options)
                if plans
                else session.run(None, feed, options)
            )
            if shrinks and options is None:
                owner.trim()
            job.outputs(outputs)
            kept += outputs if job.settings["keep_outputs"] else []
            del outputs
        if profile:
            profile.count_run()


def _plan_outputs(job: Job, path: Path) -> list[Plan]:
    """Only a run tells the outputs' shapes, so an unobserved session makes one of each."""
    try:
        session = _open(path, _options(job))
    except Exception as error:
        raise _unreadable(path, error) from None
    feeds = Feeds(job.inputs, _inputs_of(session), job.settings["seed"])
    runs = (session.run(None, feeds.arrays(index)) for index in range(feeds.period))
    try:
        return [[(output.shape, output.dtype) for output in outputs] for outputs in runs]
    except AttributeError:
        raise InputError(
            "Session_Output_User needs a model whose outputs are all tensors."
        ) from None


def _bound(session: Any, feed: Feed, plan: Plan, options: Any) -> list[Any]:
    binding, outputs = session.io_binding(), [np.empty(*entry) for entry in plan]
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    for entry, array in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(entry.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    session.run_with_iobinding(binding, options)
    return outputs
