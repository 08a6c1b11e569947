"""The bench's actions as the user meets them: on which page, under what name, and what they do.

In the texts, `{target}` stands for "runtime" or "builder", whichever the owner was attached to.
"""

from typing import NamedTuple

from inspector.runtimes.bench_page import Verb


class Offer(NamedTuple):
    verb: Verb
    title: str
    description: str


class Stage(NamedTuple):
    title: str
    rows: tuple[tuple[Offer, ...], ...]


TENSORRT, ORT, DRY_RUNS = "TensorRT", "OrtAllocator", "Dry runs"

_ATTACH = "Gives the owner to a new {}, which holds a lease on it until it is detached or gone."
_SET_UP = Stage(
    "1. Set up",
    (
        (
            Offer("attach_runtime", "Attach to a runtime", _ATTACH.format("runtime")),
            Offer("attach_builder", "Attach to a builder", _ATTACH.format("builder")),
        ),
        (
            Offer(
                "create_engine",
                "Create an engine",
                "The {target} makes an engine, which allocates its weights and takes a lease.",
            ),
            Offer("new_owner", "Start a new owner", "Begins again with an unused owner."),
        ),
    ),
)
_USE = Stage(
    "2. Use",
    (
        (
            Offer(
                "allocate",
                "Allocate",
                "The newest engine asks the owner for a block. Without one, the {target} asks.",
            ),
            Offer("reallocate", "Reallocate", "Resizes the newest block, and keeps its bytes."),
            Offer("free", "Free", "Gives the newest block back to the owner."),
        ),
    ),
)
_TAKE_DOWN = Stage(
    "3. Take down, in any order",
    (
        (
            Offer(
                "detach",
                "Detach",
                "Takes the owner away from the {target} and ends that lease. It frees nothing.",
            ),
            Offer(
                "dispose_target",
                "Dispose the {target}",
                "Destroys the {target}, which ends its lease. Its engines live on.",
            ),
        ),
        (
            Offer(
                "dispose_owner",
                "Dispose the owner",
                "Asks for the owner's release, which waits until the last lease has ended.",
            ),
            Offer(
                "release_engine",
                "Release an engine",
                "The oldest engine frees its blocks and ends its lease.",
            ),
        ),
    ),
)
_USE_HANDLES = Stage(
    "1. Use",
    (
        (
            Offer(
                "allocate_handle",
                "Allocate",
                "Asks for a block. Its handle holds a lease on the allocator.",
            ),
            Offer(
                "view_handle",
                "View as an array",
                "Makes a NumPy array over the newest handle's bytes, which keeps them alive.",
            ),
        ),
    ),
)
_CLOSE_HANDLES = Stage(
    "2. Take down, in any order",
    (
        (
            Offer(
                "close_allocator",
                "Close the allocator",
                "Asks for the allocator's release, which waits for every handle and array.",
            ),
            Offer(
                "close_handle",
                "Close a handle",
                "Frees the newest handle's block, unless an array still shows it.",
            ),
        ),
        (
            Offer("drop_view", "Drop an array", "Deletes the newest array."),
            Offer("new_allocator", "Start a new allocator", "Begins again with an unused one."),
        ),
    ),
)
_DRY_RUNS = Stage(
    "Check a request without TensorRT",
    (
        (
            Offer("dry_run_handler", "Handler", "Passes one request to the Python handler."),
            Offer(
                "dry_run_lifecycle",
                "Lifecycle",
                "Passes a request to the handler, and reads the owner's counters afterwards.",
            ),
        ),
        (
            Offer("dry_run_native", "Native", "Passes one request through a native owner."),
            Offer(
                "dry_run_ledger",
                "State ledger",
                "Takes a native owner through attach, allocate, release and detach.",
            ),
        ),
    ),
)
PAGES = {
    TENSORRT: (_SET_UP, _USE, _TAKE_DOWN),
    ORT: (_USE_HANDLES, _CLOSE_HANDLES),
    DRY_RUNS: (_DRY_RUNS,),
}
OFFERS = {
    offer.verb: offer
    for stages in PAGES.values()
    for stage in stages
    for row in stage.rows
    for offer in row
}


def page_of(verb: Verb) -> str:
    """The page that has its button. The handler's answers belong to TensorRT."""
    found = (
        title
        for title, stages in PAGES.items()
        if any(offer.verb == verb for stage in stages for row in stage.rows for offer in row)
    )
    return next(found, TENSORRT)
