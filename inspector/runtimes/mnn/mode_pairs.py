"""What the session modes do on MNN's CPU back end."""

from inspector.runtimes.mode_effects import Inactive, ModeContext, ModePair
from inspector.runtimes.modes import STEPS, SessionMode, pair


def _set_by_module(context: ModeContext) -> Inactive | None:
    is_module = any(mode.group == "Forward" for mode in context.modes)
    return Inactive("A Module (see Forward) sets this itself.") if is_module else None


def _resize_is_inactive(context: ModeContext) -> Inactive | None:
    if inactive := _set_by_module(context):
        return inactive
    defer = SessionMode.Session_Resize_Defer
    if any(isinstance(size, str) for shape in context.input_shapes for size in shape[1:]):
        return Inactive("MNN always defers for dynamic shapes.", defer)
    if SessionMode.Session_Input_User in context.modes:
        return Inactive("MNN always defers for the user's inputs.", defer)
    return None


def _meanings(group: str) -> dict[SessionMode | None, str]:
    """The modes are MNN's own, so on MNN each does what it means."""
    return {mode: mode.meaning for mode in pair(group)}


PAIRS = {
    "Callbacks": ModePair(SessionMode.Session_Debug, _meanings("Callbacks")),
    "Input": ModePair(
        SessionMode.Session_Input_Inside, _meanings("Input"), inactive=_set_by_module
    ),
    "Output": ModePair(
        SessionMode.Session_Output_Inside, _meanings("Output"), inactive=_set_by_module
    ),
    "Resize": ModePair(
        SessionMode.Session_Resize_Direct, _meanings("Resize"), inactive=_resize_is_inactive
    ),
    "Back end": ModePair(
        SessionMode.Session_Backend_Fix,
        _meanings("Back end"),
        inactive=lambda _: Inactive("Only the CPU back end is used."),
    ),
    "Memory": ModePair(SessionMode.Session_Memory_Collect, _meanings("Memory")),
    "Codegen": ModePair(
        SessionMode.Session_Codegen_Disable,
        _meanings("Codegen"),
        inactive=lambda _: Inactive("MNN's wheel is built without codegen."),
    ),
    STEPS: ModePair(
        None, {None: "Every op is planned again at each resize."} | _meanings(STEPS), "Off"
    ),
    "Forward": ModePair(
        None,
        {None: "The model runs in an interpreter's session, not as a Module."}
        | _meanings("Forward"),
        "Off",
    ),
}
