"""What the session modes do on ONNX Runtime."""

from inspector.runtimes.mode_effects import Inactive, ModeContext, ModePair
from inspector.runtimes.modes import SessionMode


def _memory_is_inactive(context: ModeContext) -> Inactive | None:
    has_arena = context.backend in ("", "arena") and context.settings["arena"]
    if not has_arena and not context.pool:
        return Inactive("With no arena and no pool, nothing is cached.")
    if context.settings["shrinkage"]:
        reason = "The Shrinkage setting collects already."
        return Inactive(reason, SessionMode.Session_Memory_Collect)
    return None


PAIRS = {
    "Callbacks": ModePair(
        SessionMode.Session_Debug,
        {
            SessionMode.Session_Debug: "Each allocation is traced to its graph node.",
            SessionMode.Session_Release: "Graph nodes are not recorded, which is faster.",
        },
    ),
    "Output": ModePair(
        SessionMode.Session_Output_Inside,
        {
            SessionMode.Session_Output_Inside: "Outputs come from the session's allocator.",
            SessionMode.Session_Output_User: "Outputs go to the caller's arrays, by IOBinding.",
        },
    ),
    "Memory": ModePair(
        SessionMode.Session_Memory_Cache,
        {
            SessionMode.Session_Memory_Collect: "The arena shrinks after each run.",
            SessionMode.Session_Memory_Cache: "The arena keeps its memory for later runs.",
        },
        inactive=_memory_is_inactive,
    ),
}
