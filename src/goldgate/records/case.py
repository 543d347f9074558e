"""A question with a known answer."""

import math
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from goldgate.core.shapes import NonNegative, Positive, Section, Share, doc
from goldgate.records.expected import ExpectedAction
from goldgate.records.tools import ToolSettings
from goldgate.records.traits import Trait, keys_with

ADVERSARIAL = "adversarial"  # the tag of a case that holds an attack
# A case with one of these tags is never rerun after a failure, and takes no `min_pass_rate`.
SAFETY_TAGS = frozenset({"safety", ADVERSARIAL})

_ANSWER = Trait.HASHED | Trait.TEST
_QUESTION = Trait.HASHED | Trait.TEST | Trait.SENT | Trait.ASKED
_SETUP = _QUESTION | Trait.STAGED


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

    id: Annotated[
        str,
        doc("Unique in the suite. Default: a hash of the input.", min_length=1),
        Trait.TEST | Trait.SENT | Trait.ASKED,
    ]
    input: Annotated[Any, doc("What the agent is given."), _QUESTION] = None
    expected: Annotated[Any, doc("The right answer. The agent never sees it."), _ANSWER] = None
    actions: Annotated[
        list[ExpectedAction] | None,
        doc("Expected tool calls; [] means none that changes state."),
        _ANSWER,
    ] = None
    escalate: Annotated[bool, doc("Handing over to a person is the right answer."), _ANSWER] = False
    tags: Annotated[tuple[str, ...], doc("For filters, slices and coverage."), Trait.SENT] = ()
    golden: Annotated[
        bool | str, doc("true, or the reason why it must always pass."), Trait.NONE
    ] = False
    fixture: Annotated[Any, doc("The state that tools and sandboxes start from."), _SETUP] = None
    graders: Annotated[tuple[Any, ...], doc("Graders on top of the suite's."), _ANSWER] = ()
    human_seconds: Annotated[NonNegative | None, doc("How long a person took."), Trait.NONE] = None
    metadata: Annotated[Any, doc("Your own notes. Not given to the agent."), Trait.NONE] = None

    min_pass_rate: Annotated[
        Share | None,
        doc("The share of its trials that must pass, in place of all of them."),
        Trait.NONE,
    ] = None
    fixtures: Annotated[
        list[str] | dict[str, Any] | None,
        doc("Several starting states. It must be right on all."),
        _SETUP,
    ] = None
    tools: Annotated[
        dict[str, ToolSettings] | None,
        doc("Laid over the suite's tools."),
        _SETUP | Trait.NAMES_FILES,
    ] = None
    clock: Annotated[
        str | None, doc("The time at which the trial starts, in ISO 8601."), _SETUP
    ] = None
    events: Annotated[
        tuple[Event, ...], doc("Delivered in order, in place of `input`."), _SETUP
    ] = ()
    turns: Annotated[
        tuple[str, ...], doc("What the user says, one message at a time."), _SETUP
    ] = ()
    user: Annotated[
        User | None, doc("A simulated user, who goes on after any `turns`."), _SETUP
    ] = None
    review_by: Annotated[
        str | None, doc("When a golden case is due for review, as YYYY-MM-DD."), Trait.NONE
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

    @property
    def is_staged(self) -> bool:
        """Whether a trial takes more than one plain call of the agent."""
        return self.fixture is not None or any(_get_staged(self)) or bool(self.reference)

    def graded_parts(self) -> dict[str, Any]:
        """Return what a case's hash covers: all that can change a trial's outcome.

        Unset parts are left out, so that a new field never changes the hash of an old case.
        """
        parts = {"input": self.input, "expected": self.expected}
        if self.actions is not None:  # an empty list is an expectation too
            parts["actions"] = self.actions
        for name in _HASHED_KEYS:
            if value := getattr(self, name):
                parts[name] = value
        return parts


_HASHED_KEYS = keys_with(Case, Trait.HASHED)
_get_staged = attrgetter(*keys_with(Case, Trait.STAGED))
