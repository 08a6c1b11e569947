"""What the session modes do on TensorRT, real or scripted."""

from inspector.runtimes.mode_effects import Inactive, ModeContext, ModePair
from inspector.runtimes.modes import SessionMode

_DRY_RUN = Inactive("A dry run takes no memory.")


def _needs_execution(context: ModeContext) -> Inactive | None:
    if context.model in ("build", "refused"):
        return Inactive("This script builds, and runs no engine.")
    return _DRY_RUN if context.model == "dry-run" else None


def _needs_pool(context: ModeContext) -> Inactive | None:
    if context.model == "dry-run":
        return _DRY_RUN
    return None if context.pool else Inactive("It needs a pool. Choose the pool best-fit.")


PAIRS = {
    "Input": ModePair(
        SessionMode.Session_Input_User,
        {
            SessionMode.Session_Input_Inside: "Input buffers come from TensorRT's allocator.",
            SessionMode.Session_Input_User: "The caller supplies the input buffers.",
        },
        inactive=_needs_execution,
    ),
    "Output": ModePair(
        SessionMode.Session_Output_User,
        {
            SessionMode.Session_Output_Inside: "Output buffers come from TensorRT's allocator.",
            SessionMode.Session_Output_User: "The caller supplies the output buffers.",
        },
        inactive=_needs_execution,
    ),
    "Resize": ModePair(
        SessionMode.Session_Resize_Direct,
        {
            SessionMode.Session_Resize_Direct: "A context takes its memory when it is created.",
            SessionMode.Session_Resize_Defer: "A context takes its memory when shapes are set.",
        },
        inactive=_needs_execution,
    ),
    "Memory": ModePair(
        SessionMode.Session_Memory_Cache,
        {
            SessionMode.Session_Memory_Collect: "The pool is trimmed after each run.",
            SessionMode.Session_Memory_Cache: "The pool keeps its memory for later runs.",
        },
        inactive=_needs_pool,
    ),
}
