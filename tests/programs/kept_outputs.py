"""Planted: every output stays in a list."""

from serving import digest, feed, load

session, history = load(), []
for _ in range(20):
    history.append(session.run(None, feed()))  # here
print(digest(history[-1]))
