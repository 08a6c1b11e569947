"""Planted: one output pins the arena of a session that is long gone."""

from serving import digest, feed, load

first = load().run(None, feed(512))  # here
session = load("1/model.onnx")
for _ in range(4):
    print(digest(session.run(None, feed())))
