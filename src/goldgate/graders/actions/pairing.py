"""Maximum one-to-one matching. A set of positions is an integer, with one bit for each."""

from collections.abc import Iterator, Sequence


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def pair(options: Sequence[int], start: dict[int, int] | None = None) -> dict[int, int]:
    """The column of as many rows as can have one; `options[row]` holds those that suit it.

    Rows that are paired in `start` stay paired, though perhaps with another column.
    """
    column_of = dict(start or {})
    row_of = {column: row for row, column in column_of.items()}
    taken = sum(1 << column for column in row_of)
    dead = 0  # columns from which no path leads to a free one, now or later
    for root in sorted(range(len(options)), key=lambda row: options[row].bit_count()):
        if root in column_of:
            continue
        # Breadth first, for a chain of rows that can each move over to make room.
        asked_by: dict[int, int] = {}
        queue, visited = [root], dead
        for row in queue:
            if free := options[row] & ~taken:
                break
            for column in members(options[row] & ~visited):
                asked_by[row_of[column]] = row
                queue.append(row_of[column])
            visited |= options[row]
        else:
            dead = visited
            continue
        column = next(members(free))
        taken |= 1 << column
        while row != root:
            row_of[column] = row
            column_of[row], column = column, column_of[row]
            row = asked_by[row]
        row_of[column], column_of[root] = root, column
    return column_of
