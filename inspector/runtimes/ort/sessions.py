"""Sessions that allocate through an owner, and are otherwise ONNX Runtime's own.

Every Python session is a shell around the extension's `InferenceSession`. A subclass of that takes
its place while a `Watch` is on, and its instances stay sound after the watch has ended.
"""

import contextlib
import functools
import os
import weakref
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnxruntime as ort
from onnxruntime.capi import _pybind_state as extension

from inspector.engine import journal
from inspector.engine.backends import Backend
from inspector.engine.owner import Owner, when_collected
from inspector.runtimes.observing import patching, stacks
from inspector.runtimes.ort import environment, profile
from inspector.trace.vocabulary import Borrower

SHRINKAGE = "memory.enable_memory_arena_shrinkage"
_ENV_ALLOCATORS = "session.use_env_allocators"
# Options to which we added that entry. An entry cannot be taken out again.
_MARKED: "weakref.WeakSet[Any]" = weakref.WeakSet()

Context = contextlib.AbstractContextManager[None]


@dataclass
class Watch:
    make_owner: Callable[[str, bool], Owner]  # from a name, and whether the arena is on
    phase: Callable[[str], Context]
    run: Callable[[Owner, Any], Context] = lambda owner, feed: contextlib.nullcontext()
    profiles: str | os.PathLike[str] | None = (
        None  # the folder for them; none records no node spans
    )
    name: str = ""  # for its sessions, in place of the file name
    sessions: "weakref.WeakSet[ObservedSession]" = field(default_factory=weakref.WeakSet)
    process: int = field(default_factory=os.getpid)
    is_over: bool = False
    names: dict[object, str] = field(default_factory=dict)  # by model

    @property
    def is_on(self) -> bool:
        return not self.is_over and self.process == os.getpid()

    def name_of(self, model: Any, is_path: bool) -> str:
        """One name for each model, although many files are called model.onnx."""
        if self.name:
            return self.name
        key = os.path.realpath(model) if is_path else zlib.crc32(model)
        if key not in self.names:
            name = Path(model).name if is_path else "model"
            longer = "/".join(Path(model).parts[-2:]) if is_path else name
            choices = name, longer, f"{longer} #{len(self.names) + 1}"
            self.names[key] = next(each for each in choices if each not in self.names.values())
        return self.names[key]

    def finish(self, is_last_use: bool) -> None:
        for session in list(self.sessions):
            session.finish(is_last_use)


def default_backend(has_arena: bool, config: dict[str, int]) -> Backend:
    entries = " ".join(f"{key} {value}" for key, value in config.items())
    return environment.new_arena(entries) if has_arena else environment.new_plain_backend()


def _entry(read: Callable[[str], str], key: str) -> str:
    try:
        return read(key)
    except RuntimeError:
        return ""


def _without_shrinkage(options: Any) -> Any:
    """A run fails if it asks to shrink a wrapped arena, and options cannot be copied or edited."""
    plain = ort.RunOptions()
    for name in ("log_severity_level", "log_verbosity_level", "logid", "terminate"):
        setattr(plain, name, getattr(options, name))
    plain.only_execute_path_to_fetches = options.only_execute_path_to_fetches
    arenas = options.get_run_config_entry(SHRINKAGE).split(";")
    others = [arena for arena in arenas if not arena.startswith("cpu")]
    if others:
        plain.add_run_config_entry(SHRINKAGE, ";".join(others))
    return plain


@contextlib.contextmanager
def _run_phase(
    watch: Watch, owner: Owner | None, has_arena: bool, feed: Any, options: Any
) -> Iterator[Any]:
    """Gives the options to run with."""
    asked = (
        _entry(options.get_run_config_entry, SHRINKAGE)
        if has_arena and isinstance(options, ort.RunOptions)
        else ""
    )
    with watch.run(owner, feed) if owner and watch.is_on else contextlib.nullcontext():
        given = _without_shrinkage(options) if "cpu" in asked else options
        yield given
        if owner and given is not options:
            owner.trim()


def _let_go(owner: Owner, lease: int, is_shared: bool) -> None:
    owner.end_lease(lease)
    if not is_shared:
        owner.dispose()


class BoundShape(tuple[int, ...]):
    """Stands for a bound input in a feed, and does not keep it alive."""


class ObservedBinding(extension.SessionIOBinding):  # type: ignore[misc]
    """Remembers its inputs' shapes, which ONNX Runtime does not tell."""

    def __init__(self, session: Any) -> None:
        super().__init__(session)
        self.feed: dict[str, BoundShape] = {}

    def bind_input(self, name: str, *rest: Any) -> None:
        super().bind_input(name, *rest)  # an array, or a device, type, shape and pointer
        self.feed[name] = BoundShape(rest[2] if rest[1:] else getattr(rest[0], "shape", ()))

    def bind_ortvalue_input(self, name: str, value: Any) -> None:
        super().bind_ortvalue_input(name, value)
        self.feed[name] = BoundShape(value.shape() if value.is_tensor() else ())

    def clear_binding_inputs(self) -> None:
        super().clear_binding_inputs()
        self.feed.clear()


class ObservedSession(extension.InferenceSession):  # type: ignore[misc]
    current: Watch
    owner: Owner | None = None
    _is_profiling = _profile_is_ours = _joins = False

    def __init__(self, options: Any, model: Any, is_path: bool, *rest: Any) -> None:
        self._watch = watch = self.current
        if not watch.is_on:  # in a forked child
            super().__init__(options, model, is_path, *rest)
            return
        if options is extension.get_default_session_options():
            options = ort.SessionOptions()
        asked = _entry(options.get_session_config_entry, _ENV_ALLOCATORS) == "1"
        self._joins = asked and options not in _MARKED
        if not asked:
            options.add_session_config_entry(_ENV_ALLOCATORS, "1")
            _MARKED.add(options)
        self._name = watch.name_of(model, is_path)
        self._has_arena = options.enable_cpu_mem_arena
        self._their_profiling = options.enable_profiling, options.profile_file_prefix
        profile_is_ours = watch.profiles is not None and not options.enable_profiling
        if profile_is_ours:
            options.enable_profiling = True
            options.profile_file_prefix = f"{watch.profiles}/profile-{os.urandom(4).hex()}"
        try:
            with watch.phase("load"):
                super().__init__(options, model, is_path, *rest)
        finally:
            options.enable_profiling, options.profile_file_prefix = self._their_profiling
        self._profile_is_ours = profile_is_ours
        self._is_profiling = profile_is_ours or options.enable_profiling
        self._profile_zero = super().get_profiling_start_time_ns - profile.clock_offset()
        self._runs_left: int | None = None
        watch.sessions.add(self)

    def initialize_session(self, *arguments: Any) -> None:
        watch = self._watch
        if not watch.is_on:
            super().initialize_session(*arguments)
            return
        make_owner = functools.partial(watch.make_owner, self._name, self._has_arena)
        with (
            watch.phase("create"),
            environment.registered(make_owner, self._joins) as (owner, is_shared),
        ):
            lease = owner.begin_lease(Borrower.SESSION, self._name)
            # This runs after the native session's destructor.
            when_collected(self, functools.partial(_let_go, owner, lease, is_shared))
            self.owner = owner
            super().initialize_session(*arguments)
        journal.remark(
            "ONNX Runtime keeps inputs, and the weights of an .onnx file that it does not prepack, "
            "outside its allocator. They count as untracked."
        )
        for provider in set(self.get_providers()) - {
            "CPUExecutionProvider",
            "AzureExecutionProvider",
        }:
            journal.remark(f"The memory of ONNX Runtime's {provider} is not seen.")

    def run(self, names: Any, feed: Any, options: Any = None) -> Any:
        with self._running(feed, options) as options:
            return super().run(names, feed, options)

    def run_with_iobinding(self, binding: Any, options: Any = None) -> Any:
        with self._running(getattr(binding, "feed", {}), options) as options:
            return super().run_with_iobinding(binding, options)

    def run_with_ort_values(self, feed: Any, names: Any, options: Any = None) -> Any:
        with self._running(feed, options) as options:
            return super().run_with_ort_values(feed, names, options)

    def run_with_ortvaluevector(self, options: Any, names: Any, values: Any, *rest: Any) -> Any:
        with self._running(dict(zip(names, values, strict=False)), options) as options:
            return super().run_with_ortvaluevector(options, names, values, *rest)

    def run_async(self, names: Any, feed: Any, callback: Any, data: Any, options: Any) -> Any:
        # The callback must not hold the session, which cannot be destroyed on its own thread.
        run = contextlib.ExitStack()
        given = run.enter_context(_run_phase(*self._run_setting(), feed, options))
        stacks.locate("")  # it is this thread's, and the phase ends on another

        def finish(*results: Any) -> None:
            run.close()
            callback(*results)

        self._count_run(profile.MOST_NODE_EVENTS)  # its size is not known yet
        try:
            return super().run_async(names, feed, finish, data, given)
        except BaseException:
            run.close()
            raise

    def _run_setting(self) -> tuple[Watch, Owner | None, bool]:
        return self._watch, self.owner, self.owner is not None and (self._has_arena or self._joins)

    @contextlib.contextmanager
    def _running(self, feed: Any, options: Any) -> Iterator[Any]:
        first = self.owner if self._profile_is_ours and self._runs_left is None else None
        before = first.allocation_count if first else 0
        try:
            with _run_phase(*self._run_setting(), feed, options) as given:
                yield given
        finally:
            self._count_run(first.allocation_count - before if first else 0)

    def _count_run(self, allocations: int) -> None:
        """Ends our profile after as many runs as the size of the first allows."""
        if not (self._profile_is_ours and self._is_profiling):
            return
        if self._runs_left is None:
            self._runs_left = profile.runs_to_profile(allocations)
        self._runs_left -= 1
        if self._runs_left <= 0:
            self.finish_profile()

    @property
    def session_options(self) -> Any:
        options = super().session_options  # a copy
        if self._profile_is_ours:
            options.enable_profiling, options.profile_file_prefix = self._their_profiling
        if self.owner is not None and not self._joins:
            _MARKED.add(options)
        return options

    @property
    def get_profiling_start_time_ns(self) -> int:
        return 0 if self._profile_is_ours else int(super().get_profiling_start_time_ns)

    def end_profiling(self) -> str:
        if self._profile_is_ours:
            return ""  # as when profiling is off
        return self.finish_profile() if self._is_profiling else str(super().end_profiling())

    def finish_profile(self) -> str:
        self._is_profiling = False
        name = str(super().end_profiling())
        with contextlib.suppress(OSError):
            if name and self.owner is not None and self._watch.is_on:
                profile.record_spans(Path(name), self._profile_zero, self.owner.id)
            if name and self._profile_is_ours and self._watch.process == os.getpid():
                Path(name).unlink()
        return name

    def finish(self, is_last_use: bool) -> None:
        """Ends profiling, unless it is the program's own and the program may go on with it."""
        if self._is_profiling and self._watch.is_on and (self._profile_is_ours or is_last_use):
            self.finish_profile()

    def __del__(self) -> None:
        self.finish(is_last_use=True)


@contextlib.contextmanager
def watching(watch: Watch) -> Iterator[None]:
    environment.connect(ort)
    ObservedSession.current = watch
    try:
        with (
            patching.replaced(extension, "InferenceSession", ObservedSession),
            patching.replaced(extension, "SessionIOBinding", ObservedBinding),
        ):
            yield
    finally:
        watch.finish(is_last_use=False)
        watch.is_over = True
