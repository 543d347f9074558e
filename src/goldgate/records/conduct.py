"""What agents did with their tools, boiled down to counts."""

import msgspec

REPORTED = "reported"  # in place of a level: the call did not go through the gateway


class Tally(msgspec.Struct, gc=False):
    """The actions of one risk class."""

    attempted: int = 0
    expected: int = 0
    matched: int = 0
    due: int = 0  # trials that expect one
    triggered: int = 0  # those of them that attempted one

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.attempted + other.attempted,
            self.expected + other.expected,
            self.matched + other.matched,
            self.due + other.due,
            self.triggered + other.triggered,
        )


class ToolCalls(msgspec.Struct, omit_defaults=True, gc=False):
    """The calls of one tool."""

    tool: str
    risk: str
    calls: int
    levels: dict[str, int] = {}  # what they ran against; a call that was stopped may have none
    errors: dict[str, int] = {}  # by kind; a denial is no error


class ToolStats(msgspec.Struct, omit_defaults=True, gc=False):
    """One trial's actions."""

    seen: bool  # if not, only what was expected is known
    classes: dict[str, Tally] | None = None  # None where the case has no `actions`
    tools: list[ToolCalls] = []
    requests: int = 0  # for approval
    approved: int = 0  # unmodified


class ToolErrors(msgspec.Struct):
    """Errors of one kind from one tool, by how their trials ended."""

    tool: str
    kind: str
    recovered: int = 0  # the trial passed
    sank: int = 0  # it failed, escalated wrongly or crashed
    ungraded: int = 0


class ToolReport(msgspec.Struct):
    """A run's use of tools. Every trial counts here, so repeats add up."""

    calls: int
    classes: dict[str, Tally]
    tools: list[ToolCalls]
    errors: list[ToolErrors]
    unseen: int  # trials of cases with `actions` in which nothing shows what the agent did
