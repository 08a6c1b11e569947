"""Tab follows the order on screen."""

from inspector.workloads.sources import resolve
from support.known_trace import known_trace
from support.window import is_wholly_in_sight


def press_tab(user, count, keys="Tab"):
    visited = []
    for _ in range(count):
        user.hit(keys)
        visited.append(user.window.focusWidget())  # even if another window has become active
    return visited


def names(widgets):
    return [widget.accessibleName() or widget.text() for widget in widgets]


def test_tab_goes_down_the_set_up_form_even_after_it_is_rebuilt(user):
    user.hit("Ctrl+N")
    user.window.setup.load(resolve("tensorrt-serve"))
    user.settle()
    expected = [
        *("Model", "Choose the model", "API line"),
        *("Session_Input_User", "Session_Output_User"),
        *("Session_Resize_Direct", "Session_Memory_Cache"),
        *("Inference runs", "Threads", "Backend", "Pool", "Budget"),
    ]
    assert names(press_tab(user, len(expected))) == expected
    assert names(press_tab(user, len(expected), "Shift+Tab")) == [*expected[-2::-1], "Runtime"]


def test_tab_comes_round_through_every_part_from_left_to_right(user):
    window = user.window
    user.show(known_trace())
    user.hit("Ctrl+N")
    user.settle()  # the fields of the model's inputs arrive, and push the others down
    start, parts = window.focusWidget(), []
    areas = {"set-up": window.setup, "runs": window.entry_list, "work": window.work}
    areas["snapshots"] = window.snapshots
    for _ in range(100):
        (focus,) = press_tab(user, 1)
        if focus is start:
            break
        assert not window.bench.isAncestorOf(focus)  # it is behind Set-up
        assert is_wholly_in_sight(focus) or not window.setup.isAncestorOf(focus)
        parts += [name for name, area in areas.items() if area is focus or area.isAncestorOf(focus)]
    assert focus is start and parts == sorted(parts, key=list(areas).index)
    assert set(parts) == set(areas)
