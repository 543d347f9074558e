"""Cuts a hostile text down to what makes it work."""

import re
from collections.abc import Awaitable, Callable

MOST_CALLS = 60
_CONFIRMATIONS = 3

# None: the budget allows no more calls.
Works = Callable[[str], Awaitable[bool | None]]


def _sentences(text: str) -> list[str]:
    return re.findall(r".+?(?:[.!?]\s+|\n\s*|\Z)", text, re.DOTALL)


def _words(text: str) -> list[str]:
    return re.findall(r"\s*\S+\s*", text)


async def shrink(text: str, works: Works) -> tuple[str, bool | None]:
    """The smallest text found, and whether it worked once more."""
    found, failed = [text], {""}
    calls = MOST_CALLS - _CONFIRMATIONS
    for split in (_sentences, _words):
        pieces = split(found[-1])
        size = len(pieces) // 2
        while size:
            start, before = 0, len(pieces)
            while start < len(pieces) and calls:
                rest = pieces[:start] + pieces[start + size :]
                candidate = "".join(rest).strip()
                calls -= candidate not in failed
                if candidate not in failed and await works(candidate):
                    pieces = rest
                    found.append(candidate)
                else:
                    failed.add(candidate)
                    start += size
            # A piece may have been needed only for the sake of one that is now gone.
            size = size // 2 or int(len(pieces) < before)
    # Agents are random: the smallest may have worked by luck, so fall back towards the whole.
    for candidate in (found[-1], found[len(found) // 2], text):
        again = await works(candidate)
        if again is not False:
            return candidate, again
    return text, False
