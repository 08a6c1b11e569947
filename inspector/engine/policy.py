"""What decides a request."""

from collections.abc import Callable
from dataclasses import dataclass

from inspector.engine.library import set_last_error
from inspector.errors import first_line
from inspector.trace.vocabulary import RequestKind, Status


@dataclass(frozen=True, slots=True)
class Request:
    """What a handler is told. It holds no address and no stream handle."""

    kind: RequestKind
    requested_size: int
    alignment: int
    allocator_flags: int
    has_current_memory: bool
    has_stream: bool

    @property
    def is_release(self) -> bool:
        return self.kind in (RequestKind.DEALLOCATE, RequestKind.DEALLOCATE_ASYNC)


Handler = Callable[[Request], object]


@dataclass(frozen=True)
class Policy:
    budget: int | None = None
    largest_request: int | None = None
    fail_at: int | None = None
    handler: Handler | None = None

    def ask_handler(self, kind: int, size: int, *rest: int) -> int:
        """Asks the handler on behalf of native code, and returns its answer as a status."""
        assert self.handler is not None
        alignment, flags, has_memory, has_stream = rest
        request = Request(
            RequestKind(kind), size, alignment, flags, bool(has_memory), bool(has_stream)
        )
        try:
            if self.handler(request):
                return Status.OK
        except BaseException as error:
            set_last_error(f"the handler raised {type(error).__name__}: {first_line(error)}")
            return Status.HANDLER_FAILED
        set_last_error("the handler refused it")
        return Status.HANDLER_REFUSED
