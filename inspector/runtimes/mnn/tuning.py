"""What a sweep tries on MNN, and the plain Python that does the same."""

from collections.abc import Collection, Mapping
from typing import Any

from inspector.runtimes.modes import SessionMode

# Only what one call sets. The other modes change how the program must be written.
AXES = (
    ({"eager_allocator": True},),
    ({"mode": "Session_Memory_Cache"}, {"mode": "Session_Memory_Collect"}),
    ({"mode": "Session_Resize_Defer"},),
)


def code(values: Mapping[str, Any], modes: Collection[str]) -> list[str]:
    chosen = (SessionMode[name] for name in modes)
    found = [
        f"interpreter.setSessionMode({mode.value})  # {mode.name}" for mode in chosen if mode < 14
    ]
    if values["eager_allocator"]:
        found.append("interpreter.setSessionHint(2, 1)  # the eager allocator")
    return ["# Before interpreter.createSession:", *found]
