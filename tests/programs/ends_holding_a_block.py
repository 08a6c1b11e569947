"""Healthy: it ends at once, with a block and with so many objects that their search is slow."""

import inspector


def tree(depth):
    return [tree(depth - 1) for _ in range(4)] if depth else []


TREE = tree(9)
block = inspector.OrtAllocator().allocate(77)
