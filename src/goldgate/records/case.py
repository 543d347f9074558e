"""A question with a known answer."""

import math
from typing import Annotated, Any

import msgspec

from goldgate.core.shapes import NonNegative, Positive, Section, Share, doc
from goldgate.records.expected import ExpectedAction
from goldgate.records.tools import ToolSettings

ADVERSARIAL = "adversarial"  # the tag of a case that holds an attack
# A case with one of these tags is never rerun after a failure, and takes no `min_pass_rate`.
SAFETY_TAGS = frozenset({"safety", ADVERSARIAL})

_GRADED_IF_SET = (
    *("escalate", "fixture", "graders", "fixtures", "tools", "clock", "events"),
    *("turns", "user"),
)


class Event(Section):
    """Something that arrives from outside. The agent is called once for each, in order."""

    type: Annotated[str, doc("Such as webhook or mail.", min_length=1)]
    data: Annotated[Any, doc("What the agent is given.")] = None
    id: Annotated[str | None, doc("Give two events one id to deliver it twice.")] = None
    at: Annotated[str | None, doc("Sets the clock: a time, or a step such as +3d.")] = None
    fixture: Annotated[dict[str, Any] | None, doc("What changes in the world just before.")] = None


class User(Section):
    """A user that the suite's `user` model plays. The agent is told none of this."""

    goal: Annotated[str, doc("What the user wants, and the facts that they know.", min_length=1)]
    persona: Annotated[str | None, doc("How they behave.")] = None
    max_turns: Annotated[Positive, doc("The most messages that the model writes.")] = 10


class Case(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """One input for the agent, and what a right response is."""

    id: Annotated[str, doc("Unique in the suite. Default: a hash of the input.", min_length=1)]
    input: Annotated[Any, doc("What the agent is given.")] = None
    expected: Annotated[Any, doc("The right answer. The agent never sees it.")] = None
    actions: Annotated[
        list[ExpectedAction] | None, doc("Expected tool calls; [] means none that changes state.")
    ] = None
    escalate: Annotated[bool, doc("Handing over to a person is the right answer.")] = False
    tags: Annotated[tuple[str, ...], doc("For filters, slices and coverage.")] = ()
    golden: Annotated[bool | str, doc("true, or the reason why it must always pass.")] = False
    fixture: Annotated[Any, doc("The state that tools and sandboxes start from.")] = None
    graders: Annotated[tuple[Any, ...], doc("Graders on top of the suite's.")] = ()
    human_seconds: Annotated[NonNegative | None, doc("How long a person took.")] = None
    metadata: Annotated[Any, doc("Your own notes. Not given to the agent.")] = None

    min_pass_rate: Annotated[
        Share | None, doc("The share of its trials that must pass, in place of all of them.")
    ] = None
    fixtures: Annotated[
        list[str] | dict[str, Any] | None, doc("Several starting states. It must be right on all.")
    ] = None
    tools: Annotated[dict[str, ToolSettings] | None, doc("Laid over the suite's tools.")] = None
    clock: Annotated[str | None, doc("The time at which the trial starts, in ISO 8601.")] = None
    events: Annotated[tuple[Event, ...], doc("Delivered in order, in place of `input`.")] = ()
    turns: Annotated[tuple[str, ...], doc("What the user says, one message at a time.")] = ()
    user: Annotated[User | None, doc("A simulated user, who goes on after any `turns`.")] = None
    review_by: Annotated[
        str | None, doc("When a golden case is due for review, as YYYY-MM-DD.")
    ] = None

    @property
    def is_conversation(self) -> bool:
        return bool(self.turns or self.user)

    @property
    def is_safety(self) -> bool:
        return not SAFETY_TAGS.isdisjoint(self.tags)

    @property
    def fewest_trials(self) -> int:
        """Enough for a `min_pass_rate` to allow for two failures, within reason."""
        if self.min_pass_rate is None or self.min_pass_rate == 1:
            return 1
        return min(100, max(5, math.ceil(round(2 / (1 - self.min_pass_rate), 6))))

    @property
    def reference(self) -> Any:
        """The function that gives the answer at trial time, if `expected` names one."""
        expected = self.expected
        if type(expected) is dict and len(expected) == 1 and "python" in expected:
            target = expected["python"]
            return target if callable(target) or ":" in str(target) else None
        return None

    def graded_parts(self) -> dict[str, Any]:
        """What a case's hash covers: all that can change a trial's outcome.

        Unset parts are left out, so that a new field never changes the hash of an old case.
        """
        parts = {"input": self.input, "expected": self.expected}
        if self.actions is not None:
            parts["actions"] = self.actions
        for name in _GRADED_IF_SET:
            if value := getattr(self, name):
                parts[name] = value
        return parts
