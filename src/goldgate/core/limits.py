"""How much input is too much. Each limit is raised by an environment variable."""

import os

from goldgate.records.errors import BadInput


class Limit:
    """A limit on input, and the variable that raises it."""

    def __init__(self, setting: str, default: int, unit: str, scale: int = 1) -> None:
        self.setting = setting
        self.default = default
        self.unit = unit
        self.scale = scale

    @property
    def value(self) -> int:
        """The limit in bytes, levels or nodes. Read it once, outside loops."""
        text = os.environ.get(self.setting, "").strip()
        if text and not (text.isdecimal() and int(text) > 0):
            raise BadInput(
                f"{self.setting} is {text!r}", remedy=f"Set it to a whole number of {self.unit}."
            )
        return (int(text) if text else self.default) * self.scale

    def exceeded(self, what: str, *, file: str | None = None, place: str = "") -> BadInput:
        """Return the error for something that is past the limit."""
        return BadInput(
            f"{what} is past the limit of {self.value // self.scale:,} {self.unit}",
            remedy=f"Make it smaller, or raise the limit with {self.setting}.",
            file=file,
            place=place,
        )


FILE_SIZE = Limit("GOLDGATE_MAX_FILE_MIB", 32, "MiB", 2**20)
ATTACHMENT_SIZE = Limit("GOLDGATE_MAX_ATTACHMENT_MIB", 32, "MiB", 2**20)
RECORD_SIZE = Limit("GOLDGATE_MAX_RECORD_MIB", 64, "MiB", 2**20)
RECORDINGS_SIZE = Limit("GOLDGATE_MAX_RECORDINGS_MIB", 1024, "MiB", 2**20)
NESTING = Limit("GOLDGATE_MAX_NESTING", 200, "levels of nesting")
ITEM_PAIRS = Limit("GOLDGATE_MAX_ITEM_PAIRS", 250_000, "pairs of items")
PATTERN_TIME = Limit("GOLDGATE_MAX_PATTERN_SECONDS", 1, "seconds")
YAML_NODES = Limit("GOLDGATE_MAX_YAML_NODES", 1_000_000, "nodes")
SPANS = Limit("GOLDGATE_MAX_SPANS", 100_000, "spans")
