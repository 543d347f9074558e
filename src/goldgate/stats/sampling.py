"""Draws a sample from groups of very different sizes."""

import heapq
import math
import random
from collections.abc import Sequence


def allocate(sizes: Sequence[int], wanted: int) -> list[int]:
    """How many to take of each group: one at least, then by the square root of its size.

    That lies between equal numbers, which suit error rates, and equal shares, which suit accuracy.
    """
    taken = [0] * len(sizes)
    turns = [(0.0, -size, group) for group, size in enumerate(sizes) if size]
    heapq.heapify(turns)
    for _ in range(min(wanted, sum(sizes))):
        _, rank, group = heapq.heappop(turns)
        taken[group] += 1
        if taken[group] < sizes[group]:
            heapq.heappush(turns, (taken[group] / math.sqrt(sizes[group]), rank, group))
    return taken


def draw(groups: Sequence[Sequence[int]], wanted: int, seed: int) -> list[tuple[int, int]]:
    """(group, member) pairs, shuffled so that neither order nor stopping early favours a group."""
    chance = random.Random(seed)
    numbers = allocate([len(members) for members in groups], wanted)
    drawn = [
        (group, member)
        for group, members in enumerate(groups)
        for member in chance.sample(members, numbers[group])
    ]
    chance.shuffle(drawn)
    return drawn
