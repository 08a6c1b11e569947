"""Planted: each request's input stays in a list."""

import numpy as np
from serving import digest, feed, load

import inspector


def remember(history):
    history.append(np.zeros(100_000))  # here


session, history = load(), []
for _ in range(10):
    remember(history)
    print(digest(session.run(None, feed())))
last = np.ones(3), inspector.OrtAllocator().allocate(77)
