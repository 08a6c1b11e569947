"""Runs a workload on real MNN."""

import traceback
from pathlib import Path

from inspector.engine import journal
from inspector.engine.owner import Owner
from inspector.errors import InputError
from inspector.runtimes.feeds import Feeds
from inspector.runtimes.job import Job
from inspector.runtimes.mnn import extension, tensors
from inspector.runtimes.mnn.convert import converted
from inspector.runtimes.mnn.ops import NO_OPS, OpRecorder
from inspector.runtimes.mnn.runners import ModuleRunner, Runner, SessionRunner, open_interpreter
from inspector.runtimes.models import model_file
from inspector.runtimes.modes import STEPS, SessionMode
from inspector.runtimes.protocol import ModelInput
from inspector.system.files import open_input
from inspector.trace.vocabulary import Evidence
from inspector.units import describe_shapes

_NEED_LAYOUT = (
    SessionMode.Session_Input_User,
    SessionMode.Session_Output_User,
    SessionMode.Module_Forward_Separate,
    SessionMode.Module_Forward_Combine,
)


def _declared_inputs(path: Path) -> list[ModelInput]:
    interpreter = open_interpreter(str(path))
    interpreter.setSessionMode(SessionMode.Session_Resize_Defer)
    found = []
    for name, tensor in interpreter.getSessionInputAll(interpreter.createSession()).items():
        # MNN shows a free batch size as 1.
        shape = tuple(
            "" if size < 1 or (axis, size) == (0, 1) else size
            for axis, size in enumerate(tensor.getShape())
        )
        found.append(ModelInput(name, tensors.dtype_of(name, tensor), shape))
    return found


def _model(job: Job) -> tuple[Path, list[ModelInput]]:
    path = model_file(job.model)
    open_input(path).close()
    if path.suffix.lower() == ".mnn":
        return path, _declared_inputs(path)
    return converted(path, extension.version())


def inputs(job: Job) -> list[ModelInput]:
    return _model(job)[1]


def _is_module(job: Job) -> bool:
    return any(mode.group == "Forward" for mode in job.modes)


def _remark_on_modes(job: Job, declared: list[ModelInput]) -> None:
    job.remark_on_inactive_modes(declared)
    if SessionMode.Session_Release in job.modes:
        journal.remark(NO_OPS)
    if SessionMode.Session_Input_User in job.modes and not _is_module(job):
        journal.remark(
            "Under Session_Input_User the inputs are the user's, and count as untracked."
        )
    if [mode for mode in job.modes if mode.group == STEPS] == [SessionMode.Session_Resize_Check]:
        journal.remark("Session_Resize_Check has no effect on memory until Session_Resize_Fix.")


def run(job: Job) -> None:
    extension.connect()
    for mode in job.modes:
        if mode in _NEED_LAYOUT and (problem := extension.layout_problem()):
            raise InputError(f"{mode.name} cannot be used, because {problem}")
    path, declared = _model(job)
    job.begin(Evidence.REAL_RUNTIME, {"MNN": extension.version()})
    feeds = Feeds(job.inputs, declared, job.settings["seed"])
    _remark_on_modes(job, declared)
    owner = job.create_owner(job.title, job.backend or "host")
    runner = (ModuleRunner if _is_module(job) else SessionRunner)(job, owner, path)
    with extension.routed_to(owner):
        try:
            with job.phase("load"):
                runner.load()
            with job.phase("create"):
                runner.create()
            _take_resize_steps(job, runner, feeds)
            _serve(job, runner, feeds, owner)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they hold MNN's objects
            raise
        finally:
            with job.phase("release"):
                runner.release()
                extension.record_figure(0)
                owner.dispose()


def _take_resize_steps(job: Job, runner: Runner, feeds: Feeds) -> None:
    if SessionMode.Session_Resize_Check not in job.modes:
        return
    # After Fix, a shape that Check has not seen silently gives another shape's output.
    runs = {describe_shapes(feeds.shapes(run)): run for run in range(feeds.period)}
    with job.phase("check"):
        runner.plan(feeds.arrays(0))
        runner.take_step(SessionMode.Session_Resize_Check)
        # After Fix, a run that does not resize crashes when no op was fixed. So this ends on a
        # different shape from the first run's, if there is one.
        order = list(runs.values())
        for run in (*order[1:], *order):
            runner.plan(feeds.arrays(run))
    if SessionMode.Session_Resize_Fix in job.modes:
        with job.phase("fix"):
            runner.take_step(SessionMode.Session_Resize_Fix)


def _serve(job: Job, runner: Runner, feeds: Feeds, owner: Owner) -> None:
    ops = OpRecorder(owner)
    for index in range(job.runs):
        feed, shapes = feeds.arrays(index), feeds.shapes(index)
        # Ops are logged under Session_Release too, where MNN reports none.
        with job.run(index, owner, shapes):
            with ops.log(describe_shapes(shapes)) as log:
                runner.run(feed, log)
            job.outputs(runner.outputs())
