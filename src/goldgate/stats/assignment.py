"""Pairs rows with columns at the least total cost, by the Hungarian method."""

from collections.abc import Sequence
from math import inf


def assign(costs: Sequence[Sequence[float]]) -> list[int]:
    """Return each row's column in a square matrix."""
    size = len(costs)
    row_price, column_price = [0.0] * size, [0.0] * (size + 1)
    row_of = [-1] * (size + 1)  # the last column is where each new row starts
    for row in range(size):
        column, row_of[size] = size, row
        slack, before = [inf] * size, [size] * size
        seen, unseen = [], list(range(size))
        while (current := row_of[column]) != -1:
            seen.append(column)
            for other in unseen:
                cost = costs[current][other] - row_price[current] - column_price[other]
                if cost < slack[other]:
                    slack[other], before[other] = cost, column
            column = min(unseen, key=lambda other: (slack[other], row_of[other] != -1))
            step = slack[column]
            for other in seen:
                row_price[row_of[other]] += step
                column_price[other] -= step
            for other in unseen:
                slack[other] -= step
            unseen.remove(column)
        while column != size:
            row_of[column], column = row_of[before[column]], before[column]
    return sorted(range(size), key=row_of.__getitem__)
