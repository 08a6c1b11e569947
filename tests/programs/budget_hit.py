"""Planted: a request does not fit under the arena's limit."""

from serving import digest, feed, load, share_an_arena

session = load(chosen=share_an_arena(max_mem=8 << 20))
for rows in (8, 4096, 8):
    try:
        print(digest(session.run(None, feed(rows))))
    except Exception as error:
        print(type(error).__name__, "Available memory" in str(error))
