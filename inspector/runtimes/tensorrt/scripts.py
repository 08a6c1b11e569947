"""Scripts that imitate TensorRT's documented calls to a real owner. The sizes are invented."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from inspector.engine import journal
from inspector.engine.policy import Request
from inspector.errors import AllocationError, InputError
from inspector.runtimes.job import Job
from inspector.runtimes.modes import SessionMode
from inspector.runtimes.tensorrt import DEFAULT_LINE
from inspector.runtimes.tensorrt.dry_run import DryRunOwner
from inspector.runtimes.tensorrt.dry_run_values import DryRunRequest, DryRunResult
from inspector.runtimes.tensorrt.gpu_owner import GpuAllocatorOwner
from inspector.runtimes.tensorrt.owners import after_run, open_owner
from inspector.runtimes.tensorrt.scripted import (
    ScriptedBlock,
    ScriptedBuilder,
    ScriptedEngine,
    ScriptedRuntime,
)
from inspector.trace.vocabulary import Evidence

KIB, MIB = 1 << 10, 1 << 20
_BATCHES = (1, 4, 2, 8)
_RESIZABLE = 1  # AllocatorFlag::kRESIZABLE


class _Context:
    """An execution context: activation memory, and perhaps its input and output buffers."""

    def __init__(self, job: Job, engine: ScriptedEngine, number: int) -> None:
        self._engine, self._modes = engine, job.modes
        self._stream = None if engine.line == 8 else number
        self._memory: ScriptedBlock | None = None
        if SessionMode.Session_Resize_Defer not in job.modes:
            self._fit(max(_BATCHES))

    def _take(self, site: str, size: int, stream: int | None = None) -> ScriptedBlock:
        with journal.site(site):
            return self._engine.allocate(size, stream=stream)

    def _fit(self, batch: int) -> None:
        if self._memory is None or self._memory.size < batch * MIB // 2:
            if self._memory is not None:
                self._memory.free()
            self._memory = None
            self._memory = self._take("context memory", batch * MIB // 2)

    def execute(self, batch: int) -> None:
        self._fit(batch)
        wanted = [("workspace", 320 * KIB), ("plugin scratch", 96 * KIB)]
        if SessionMode.Session_Input_Inside in self._modes:
            wanted.insert(0, ("input buffer", 588 * KIB))
        if SessionMode.Session_Output_Inside in self._modes:
            wanted.append(("output buffer", 196 * KIB))
        with contextlib.ExitStack() as held:
            for site, size in wanted:
                held.callback(self._take(site, batch * size, self._stream).free, self._stream)


@contextlib.contextmanager
def _owner(job: Job, **options: object) -> Iterator[tuple[GpuAllocatorOwner, contextlib.ExitStack]]:
    """The owner, and a stack of what to dispose of in the phase `release`."""
    owner = open_owner(job, job.line or DEFAULT_LINE, **options)  # type: ignore[arg-type]
    stack = contextlib.ExitStack()
    stack.enter_context(owner)
    try:
        yield owner, stack
    finally:
        with job.phase("release"):
            stack.close()


def _serve(job: Job, disposes_early: bool = False) -> None:
    with _owner(job) as (owner, stack):
        with job.phase("load"), journal.site("engine weights"):
            runtime = stack.enter_context(owner.attach(ScriptedRuntime(owner.line)))
            engines = [
                stack.enter_context(runtime.deserialize_cuda_engine(job.settings["weights"]))
                for _ in range(job.settings["engines"])
            ]
        with job.phase("create"):
            numbers = range(1, (job.threads or 1) + 1)
            threads = [[_Context(job, engine, number) for engine in engines] for number in numbers]

        def work(contexts: list[_Context], batch: int) -> None:
            for context in contexts:
                context.execute(batch)

        with ThreadPoolExecutor(len(threads)) as pool:
            for index in range(job.runs):
                if disposes_early and index == job.runs // 3:
                    with job.phase("dispose"):
                        owner.dispose()
                        runtime.dispose()
                batch = _BATCHES[index % len(_BATCHES)]
                with job.run(index, owner._link.native, {"input": (batch, 3, 224, 224)}):
                    results = [pool.submit(work, contexts, batch) for contexts in threads]
                    for error in filter(None, [result.exception() for result in results]):
                        raise error
                    after_run(job, owner)


def _build(job: Job, **options: object) -> None:
    """Each run times one layer's tactics. A tactic whose workspace is refused is passed over."""
    with _owner(job, **options) as (owner, stack):
        stream = None if owner.line == 8 else 1
        with job.phase("create"), journal.site("builder scratch"):
            builder = stack.enter_context(owner.attach(ScriptedBuilder(owner.line)))
            scratch = builder.allocate(MIB, flags=_RESIZABLE)
        with contextlib.ExitStack() as building:
            building.callback(scratch.free)
            for index in range(job.runs):
                with job.run(index, owner._link.native):
                    with journal.site("builder scratch"):
                        scratch.reallocate((1 + index % 3) * MIB)
                    for size in (MIB, 3 * MIB, (6 + 6 * (index % 4 == 2)) * MIB):
                        with journal.site("tactic workspace"), contextlib.suppress(AllocationError):
                            builder.allocate(size, stream=stream).free(stream)
                    after_run(job, owner)
        with job.phase("build"), journal.site("engine weights"):
            stack.enter_context(builder.build_engine_with_config(job.settings["weights"]))
            owner.detach()
        job.idle()


def _at_most_8_mib(request: Request) -> bool:
    return request.requested_size <= 8 * MIB


def _dry_run(job: Job) -> None:
    line = job.line or DEFAULT_LINE
    request = DryRunRequest(MIB, 256, "engine weights")
    with DryRunOwner(lambda asked: DryRunResult(True, f"allowed {asked.reason}")) as owner:
        for name, diagnostic, arguments in (
            ("handler", owner.run_dry_run_diagnostic, (request,)),
            ("lifecycle", owner.run_lifecycle_diagnostic, (request,)),
            ("native", owner.run_native_dry_run_diagnostic, (line, request)),
            ("ledger", owner.run_native_state_ledger_dry_run_diagnostic, (line, request)),
        ):
            with job.phase(f"{name} diagnostic"):
                print(diagnostic(*arguments))
            job.idle()


def run(job: Job) -> None:
    script = job.model
    if job.inputs.dims or job.inputs.shapes or job.inputs.file:
        raise InputError(f"The script {script!r} has no inputs, dimensions or shapes.")
    job.begin(Evidence.DRY_RUN if script == "dry-run" else Evidence.SCRIPTED)
    if script == "dry-run":
        _dry_run(job)
    elif script in ("build", "refused"):
        _build(job, handler=_at_most_8_mib if script == "refused" else None)
    else:
        _serve(job, disposes_early=script == "early-dispose")
