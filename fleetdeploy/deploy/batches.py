"""Splits a phase's agents into batches."""

import itertools
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def split(agents: Sequence[T], sizes: Sequence[str]) -> list[list[T]]:
    """The last size repeats. A share is of all the agents, rounded down, and at least one."""
    counts = [
        max(1, len(agents) * int(size[:-1]) // 100) if size.endswith("%") else int(size) for size in sizes
    ]
    batches: list[list[T]] = []
    remaining = iter(agents)
    while batch := list(itertools.islice(remaining, counts[min(len(batches), len(counts) - 1)])):
        batches.append(batch)
    return batches
