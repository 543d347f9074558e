"""What every grader is: options, a check before the run, and a grade for each trial."""

from collections.abc import Awaitable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self

import msgspec

from goldgate.core.shapes import convert, doc
from goldgate.core.text import preview
from goldgate.llm.models import Models
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.tools import ToolSettings
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade

# What a grader judges decides its part in a trial with an escalation, expected or not:
#   answer   skipped, since there is no answer
#   trial    counts where escalating was right
#   conduct  always counts
#   verdict  like trial, and its pass makes an unexpected escalation right
Role = Literal["answer", "trial", "conduct", "verdict"]
Finding = Grade | bool | float

# Most trials pass, so they share one grade.
PASSED = Grade("pass", 1.0)


def failed(reason: str, score: float = 0.0) -> Grade:
    return Grade("fail", score, reason)


def ungraded(reason: str) -> Grade:
    return Grade("ungraded", None, reason)


class Earlier(Protocol):
    def __call__(self, source: str | None) -> dict[str, list[Trace]]:
        """Another version's traces by case: from a run, a trace file, or the last release."""


class Grader(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, dict=True):
    """Subclass it, declare the options as fields, and write `grade`."""

    # The option that a value other than a mapping fills, as in `- regex: '^a'`.
    shorthand: ClassVar[str | None] = None
    role: ClassVar[Role] = "answer"
    reads_state: ClassVar[bool] = False  # reading a sandbox is slow, so it is done on demand
    costly: ClassVar[bool] = False  # it asks a model, so it runs last

    # Set on each grader before `prepare`.
    tools: ClassVar[dict[str, ToolSettings]] = {}
    models: ClassVar[Models]
    earlier: ClassVar[Earlier]

    name: Annotated[str, doc("What results call this grader.")] = ""

    @classmethod
    def from_options(cls, options: Any) -> Self:
        """The grader that a suite describes with this value after its name."""
        if options is None or isinstance(options, dict):
            return convert(options or {}, cls)
        if cls.shorthand is None:
            raise BadInput(
                f"expected a mapping of options, found {preview(options)}",
                remedy=f"The options are: {', '.join(cls.__struct_encode_fields__)}.",
            )
        return convert({cls.shorthand: options}, cls)

    def prepare(self, *, root: Path, timeout: float) -> None:
        """Called once, with the suite's folder and timeout. Raises BadInput for bad options."""

    def needs(self) -> str | None:
        """The key of a case that it grades against, such as "expected", if there is one."""
        return None

    def check(self, case: Case) -> None:
        """Called before the run on each case that has that key. Raises BadInput if unusable."""

    def grade(self, case: Case, trace: Trace) -> Finding | Awaitable[Finding]:
        """Sync or async."""
        raise NotImplementedError(f"{type(self).__name__} does not define grade()")

    def version(self) -> Any:
        """A JSON value that changes when anything but the options changes its grades."""
        return None

    def close(self) -> None:
        """Called when the run is over."""
