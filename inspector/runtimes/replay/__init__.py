"""Another trace's requests, played against a different pool or limit."""

from inspector.runtimes.protocol import Runtime

RUNTIME = Runtime(
    name="replay",
    title="Replay",
    driver="inspector.runtimes.replay.driver",
    suffixes=(".allocs", ".pickle", ".pkl"),
    takes_inputs=False,
    backends=("virtual", "host", "cuda", "cupy"),
)
