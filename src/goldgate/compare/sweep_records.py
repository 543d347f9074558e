"""The document that `sweep --json` prints."""

import msgspec

from goldgate.compare.comparison import Comparison
from goldgate.records.results import Figures


class Variant(msgspec.Struct):
    name: str
    run: str | None = None
    broken: str | None = None  # why its run says nothing of its quality
    outcomes: dict[str, int] = {}
    metrics: Figures | None = None  # None where it is broken


class Sweep(msgspec.Struct):
    variants: list[Variant]
    comparisons: list[Comparison]  # against the first variant that is not broken
