"""Allocations from a seeded generator. It needs no runtime, and its evidence is `scripted`."""

from inspector.runtimes.protocol import Runtime
from inspector.runtimes.settings import Setting

SIZES = ("uniform", "log_uniform", "powers_of_two")
LIFETIMES = ("random", "fifo", "lifo")

RUNTIME = Runtime(
    name="synthetic",
    title="Synthetic",
    driver="inspector.runtimes.synthetic.driver",
    sweep_axes=lambda _: (({"pool": ""}, {"pool": "best-fit"}),),
    check="synthetic",
    backends=("host", "virtual", "cuda", "cupy"),
    own_settings=(
        Setting(
            "allocations", "Allocations", "How many each thread makes in each run.", "count", 2000
        ),
        Setting("sizes", "Sizes", "How sizes are distributed.", "choice", "log_uniform", SIZES),
        Setting("smallest", "Smallest", "The smallest request.", "size", 64),
        Setting("largest", "Largest", "The largest request.", "size", 1 << 20),
        Setting(
            "lifetimes", "Lifetimes", "Which block is freed next.", "choice", "random", LIFETIMES
        ),
        Setting(
            "live",
            "Live blocks",
            "The most blocks that a thread keeps at once.",
            "count",
            256,
            (),
            1,
            10**8,
        ),
    ),
)
