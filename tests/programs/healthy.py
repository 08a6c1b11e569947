"""Ways to serve that are no leak, by name."""

import collections
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from serving import digest, feed, load

MODELS = [f"{number}/model.onnx" for number in range(7)]


def warm_up():
    session = load()
    kept = [session.run(None, feed(rows)) for rows in (8, 16, 32, 64)]
    for _ in range(30):
        kept[-1] = session.run(None, feed())
    return session, kept[-1]


def plateau(length=5, sizes=(8,)):
    session, recent = load(), collections.deque(maxlen=length)
    for number in range(40):
        recent.append(session.run(None, feed(sizes[number % len(sizes)])))
    return session, recent[-1]


def long_plateau():
    return plateau(28, (8, 9, 10, 11, 12))


def several_models(models=MODELS):
    sessions = []
    for model in models:
        sessions.append(load(model))
        outputs = sessions[-1].run(None, feed())
    return sessions, outputs


def several_models_from_bytes():
    return several_models([Path(model).read_bytes() for model in MODELS])


def several_models_and_one_run():
    sessions = [load(model) for model in MODELS]
    return sessions, sessions[0].run(None, feed())


def a_session_for_each_request():
    for _ in range(10):
        outputs = [load().run(None, feed())[0].copy()]
    return None, outputs


def threads():
    session = load()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: digest(session.run(None, feed(rows))), [8, 64, 32] * 50))
    return session, session.run(None, feed())


if __name__ == "__main__":
    loaded_until_exit, outputs = globals()[sys.argv[1]]()
    print(digest(outputs))
