"""Makes one verdict of a sample's scores."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from goldgate.formats.importers.leftovers import Leftovers

_LETTERS = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_WORDS = {"yes": 1, "true": 1, "no": 0, "false": 0}


def flat_scores(scores: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Each value by its scorer's name. A scorer with several gives SCORER.KEY for each."""
    flat: dict[str, Any] = {}
    for name, score in scores.items():
        value = score.get("value")
        several = isinstance(value, dict) and value
        flat |= {f"{name}.{key}": v for key, v in several.items()} if several else {name: value}
    return flat


def on_other_scales(samples: Iterable[dict[str, Any]]) -> set[str]:
    """The scorers that gave a number outside 0 to 1. On a scale of 1 to 5, a 1 is no pass."""
    return {
        name
        for values in samples
        for name, value in values.items()
        if (number := _number(value)) is not None and not 0 <= number <= 1
    }


def label_of(
    values: dict[str, Any], unscaled: set[str], where: str, left: Leftovers
) -> bool | None:
    """True only if every score is full. One that is no verdict leaves that open."""
    shares = [None if name in unscaled else _number(value) for name, value in values.items()]
    for (name, value), share in zip(values.items(), shares, strict=True):
        if value is None:
            left.add(where, f"a verdict of '{name}'", "it gave none, so the trial cannot pass")
        elif share is None:
            why = "it does not score from 0 to 1, so the trial cannot pass"
            left.add(where, f"a score of '{name}'", why)
        elif 0 < share < 1:
            left.add(where, f"partial credit from '{name}'", "short of a full score, a trial fails")
    if any(share is not None and share < 1 for share in shares):
        return False
    return None if None in shares or not shares else True


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        value = _LETTERS.get(value, _WORDS.get(value.lower(), value))
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    return None
