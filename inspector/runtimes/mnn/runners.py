"""MNN's two ways to run a model: an interpreter's session, and a Module."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import MNN
import numpy as np
from numpy.typing import NDArray

from inspector import _native
from inspector.engine import journal
from inspector.engine.owner import Owner
from inspector.engine.state import state_of
from inspector.errors import AllocationError, InputError
from inspector.runtimes.feeds import Feed
from inspector.runtimes.job import Job
from inspector.runtimes.mnn import extension, tensors
from inspector.runtimes.mnn.ops import OpLog
from inspector.runtimes.modes import SessionMode
from inspector.trace.vocabulary import Borrower
from inspector.units import describe_shapes

_ALLOCATOR_HINT, _EAGER = 2, 1
_DEFAULT_THREADS = 4  # MNN's own


class Runner:
    def __init__(self, job: Job, owner: Owner, path: Path) -> None:
        self._owner, self._path = owner, str(path)
        self._title = job.title
        self._modes = job.modes
        self._setup_modes = [mode for mode in job.modes if mode < SessionMode.Session_Resize_Check]
        self._is_eager = job.settings["eager_allocator"]
        self._config = {"backend": "CPU", "numThread": job.threads or _DEFAULT_THREADS}
        self._leases: list[int] = []

    def _lease(self, borrower: Borrower) -> None:
        parent = self._leases[-1] if self._leases else 0
        self._leases.append(self._owner.begin_lease(borrower, self._title, parent))

    @contextlib.contextmanager
    def _step(self, site: str) -> Iterator[None]:
        """Raises after a refusal, because MNN often ignores one and crashes in its next call."""
        try:
            with journal.site(site):
                yield
        finally:
            if reason := state_of(self._owner).diagnostic:
                raise AllocationError(f"MNN was refused memory for its {site}: {reason}.") from None

    def load(self) -> None:
        raise NotImplementedError

    def create(self) -> None:
        raise NotImplementedError

    def take_step(self, mode: SessionMode) -> None:
        """Applies Session_Resize_Check or Session_Resize_Fix."""
        raise NotImplementedError

    def plan(self, feed: Feed) -> None:
        """Has MNN plan for these shapes, even if they are the present ones."""
        raise NotImplementedError

    def run(self, feed: Feed, log: OpLog | None) -> None:
        raise NotImplementedError

    def outputs(self) -> Iterator[NDArray[Any]]:
        """Copies of the last run's outputs, in the order of their names."""
        raise NotImplementedError

    def release(self) -> None:
        while self._leases:
            self._owner.end_lease(self._leases.pop())


def _shapes(feed: Feed) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in feed.items()}


def _cannot_run(feed: Feed, detail: str) -> RuntimeError:
    shapes = describe_shapes(_shapes(feed))
    return RuntimeError(f"MNN cannot run the model on {shapes} ({detail}). Check the shapes.")


def open_interpreter(path: str) -> Any:
    try:
        return MNN.Interpreter(path)
    except Exception:  # it raises nothing narrower, and gives no cause
        raise InputError(f"MNN cannot load {path}: it is damaged, or no MNN model.") from None


class SessionRunner(Runner):
    def __init__(self, job: Job, owner: Owner, path: Path) -> None:
        super().__init__(job, owner, path)
        self._interpreter: Any = None
        self._session: Any = None
        self._inputs: dict[str, Any] = {}
        self._buffers: Feed = {}
        self._planned: dict[str, tuple[int, ...]] | None = None
        self.kept: list[_native.MnnKeptTensor] = []  # the last run's outputs, under Output_User

    def load(self) -> None:
        self._lease(Borrower.INTERPRETER)
        with self._step("model buffer"):
            self._interpreter = open_interpreter(self._path)

    def create(self) -> None:
        for mode in self._setup_modes:
            self._interpreter.setSessionMode(mode)
        if self._is_eager:
            self._interpreter.setSessionHint(_ALLOCATOR_HINT, _EAGER)
        self._lease(Borrower.SESSION)
        with self._step("session"):
            self._session = self._interpreter.createSession(self._config)
        self._inputs = self._interpreter.getSessionInputAll(self._session)
        self._record_figure()

    def _record_figure(self) -> None:
        extension.record_figure(self._interpreter.getSessionInfo(self._session, extension.MEMORY))

    def take_step(self, mode: SessionMode) -> None:
        with self._step("fixed plan"):
            self._interpreter.setSessionMode(mode)
        self._planned = None  # a run straight after Fix may crash
        self._record_figure()

    def plan(self, feed: Feed) -> None:
        replaced = list(self._buffers.values())  # MNN points into them until it has resized
        for name, tensor in self._inputs.items():
            array = feed[name]
            # MNN skips the resize unless it has seen a shape change.
            self._interpreter.resizeTensor(tensor, (array.size + 1,))
            self._interpreter.resizeTensor(tensor, array.shape)
            if SessionMode.Session_Input_User in self._modes:
                self._buffers[name] = tensors.user_buffer(array, tensors.dtype_of(name, tensor))
                _native.mnn_set_host(tensor, self._buffers[name])
        with self._step("resize"):
            self._interpreter.resizeSession(self._session)
        replaced.clear()
        self._planned = _shapes(feed)
        self._record_figure()

    def run(self, feed: Feed, log: OpLog | None) -> None:
        is_as_created = self._planned is None and self._is_ready_for(feed)
        if _shapes(feed) != self._planned and not is_as_created:
            self.plan(feed)
        self.kept = []
        # A failed resize shows nowhere else before the inputs, which have no memory, are written.
        if not self._is_resized():
            raise _cannot_run(feed, "its resize failed")
        with self._step("run"):
            for name, tensor in self._inputs.items():
                tensors.write(tensor, feed[name])
            interpreter, session = self._interpreter, self._session
            code = log.run(interpreter, session) if log else interpreter.runSession(session)
        if code:
            raise _cannot_run(feed, f"error code {code}")
        if SessionMode.Session_Output_User in self._modes:
            self.kept = [_native.mnn_keep(tensor) for tensor in self._outputs().values()]

    def _is_resized(self) -> bool:
        return bool(self._interpreter.getSessionInfo(self._session, extension.RESIZE_STATUS) == 0)

    def _is_ready_for(self, feed: Feed) -> bool:
        return (
            SessionMode.Session_Resize_Fix not in self._modes
            and self._is_resized()
            and all(tensor.getShape() == feed[name].shape for name, tensor in self._inputs.items())
        )

    def _outputs(self) -> dict[str, Any]:
        return dict(sorted(self._interpreter.getSessionOutputAll(self._session).items()))

    def outputs(self) -> Iterator[NDArray[Any]]:
        for name, tensor in self._outputs().items():
            with self._step("run"):
                array = tensors.read(name, tensor)
            yield array

    def release(self) -> None:
        self.kept, self._inputs = [], {}
        self._session = self._interpreter = None
        super().release()


class ModuleRunner(Runner):
    def __init__(self, job: Job, owner: Owner, path: Path) -> None:
        super().__init__(job, owner, path)
        self._manager: Any = None
        self._module: Any = None
        self._inputs: list[tuple[str, Any, Any]] = []  # name, format and type
        self._output_names: list[str] = []
        self._held: list[Any] = []  # the last inputs, which the Module points into
        self._results: list[Any] = []
        self._is_separate = SessionMode.Module_Forward_Separate in self._modes

    def load(self) -> None:
        """A Module reads its model and makes its sessions in one call."""
        journal.remark("A Module keeps its copy of the model outside MNN's allocator: untracked.")
        self._lease(Borrower.RUNTIME)
        self._manager = MNN.nn.create_runtime_manager((self._config,))
        if SessionMode.Session_Release not in self._modes:
            self._manager.set_mode(SessionMode.Session_Debug)
        for mode in self._setup_modes:
            self._manager.set_mode(mode)
        if self._is_eager:
            self._manager.set_hint(_ALLOCATOR_HINT, _EAGER)
        self._lease(Borrower.SESSION)
        with self._step("module"):
            self._module = MNN.nn.load_module_from_file(
                self._path, [], [], runtime_manager=self._manager
            )

    def create(self) -> None:
        with self._step("module"):
            info = self._module.get_info()
        self._output_names = info["outputNames"]
        self._inputs = [
            (name, entry.data_format, entry.dtype)
            for name, entry in zip(info["inputNames"], info["inputs"], strict=True)
        ]
        # MNN never frees this list, and each placeholder in it has an input's worth of memory.
        info["inputs"].clear()
        separate, combine = SessionMode.Module_Forward_Separate, SessionMode.Module_Forward_Combine
        if _native.mnn_trace_or_optimize(self._module, separate if self._is_separate else combine):
            raise InputError(
                f"MNN cannot run this model under {separate.name}: its shapes depend on its "
                f"values, or it has control flow. Use {combine.name}."
            )
        self._record_figure()

    def _record_figure(self) -> None:
        extension.record_figure(_native.mnn_manager_mebibytes(self._manager))

    def take_step(self, mode: SessionMode) -> None:
        with self._step("fixed plan"):
            _native.mnn_trace_or_optimize(self._module, mode)
        self._record_figure()

    def _variables(self, feed: Feed) -> list[Any]:
        expr, variables = MNN.expr, []
        for name, order, kind in self._inputs:
            dtype = "float32" if kind == expr.float else "uint8" if kind == expr.uint8 else "int32"
            array = np.ascontiguousarray(feed[name], dtype)
            plain = expr.NCHW if order == expr.NC4HW4 else order
            with self._step("inputs"):
                variable = expr.const(array, list(feed[name].shape), plain, kind)
            variables.append(variable if plain == order else expr.convert(variable, order))
        return variables

    def plan(self, feed: Feed) -> None:
        self._results = []
        variables = self._variables(feed)
        with self._step("resize" if self._is_separate else "forward"):
            self._results = self._module.onForward(variables)
        self._held = variables
        self._record_figure()
        if not self._results:
            raise _cannot_run(feed, "its Module gave no outputs")

    def run(self, feed: Feed, log: OpLog | None) -> None:
        if log:
            log.listen()
        try:
            self.plan(feed)
            if self._is_separate:
                with self._step("run"):
                    self._module.onForward([])
        finally:
            if log:
                log.stop_listening()

    def outputs(self) -> Iterator[NDArray[Any]]:
        results = dict(zip(self._output_names, self._results, strict=True))
        for name in sorted(results):
            result, expr = results[name], MNN.expr
            with self._step("outputs"):
                if result.data_format == expr.NC4HW4:
                    result = expr.convert(result, expr.NCHW)
                array = np.array(result.read())
            yield array

    def release(self) -> None:
        self._results, self._held = [], []
        self._module = self._manager = None
        MNN.expr.gc(True)
        super().release()
