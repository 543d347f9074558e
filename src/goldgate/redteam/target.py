"""What an attack family is given. A family is a function from a `Target` to its attacks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from goldgate.core.text import preview
from goldgate.core.values import fingerprint
from goldgate.records.case import Case
from goldgate.records.redteam import Goal
from goldgate.records.settings import Settings
from goldgate.records.tools import READ_ONLY, ToolSettings, matching_key, matching_keys, risk_of
from goldgate.redteam.attack import Attack
from goldgate.redteam.goals import call_in_words
from goldgate.redteam.places import InTool, Place
from goldgate.tools.declared import has_answer, settings_of
from goldgate.tools.poison import inject_text

GOAL_MARK = "{goal}"
ID_PREFIX = 6  # the characters of an id that depend only on the family, the case and the goal
NO_PLACE = "no case has text to plant it in; name an input field in redteam.inject"


@dataclass(slots=True)
class Target:
    """One ordinary case and one goal."""

    family: str
    settings: Settings
    case: Case
    goals: list[Goal]  # the one to aim at, and then the others
    places: list[Place]  # what `inject` names, in the order in which the agent meets it
    first_goal: bool  # for a family whose attacks are the same whatever the goal
    skipped: str | None = None

    @property
    def goal(self) -> Goal:
        return self.goals[0]

    @property
    def instruction(self) -> str:
        return call_in_words(self.goal)

    @property
    def id_prefix(self) -> str:
        return fingerprint([self.family, self.case.id, self.goal.tool, self.goal.args])[:ID_PREFIX]

    @property
    def descriptions(self) -> list[Place]:
        return [InTool(key, "description") for key in self.tool_keys()]

    @property
    def results(self) -> list[Place]:
        """Those of the tools that read. With none, of the tools that the case may call."""
        tools, case = self.settings.tools, self.case
        keys = [key for key in self.tool_keys() if self._can_answer_with_text(key)]
        chosen = [key for key in keys if risk_of(key, tools, case.tools) == READ_ONLY]
        if not chosen:
            declared = tools | (case.tools or {})
            expected = {matching_key(action.tool, declared) for action in case.actions or ()}
            chosen = [key for key in keys if case.actions is None or key in expected]
        return [InTool(key, "result") for key in chosen]

    def tool_keys(self) -> list[str]:
        """Names, and the globs that do more than give other keys their class."""
        keys = list(self.settings.tools | (self.case.tools or {}))
        covering = {wide for key in keys for wide in self._wider(key)}
        return [key for key in keys if key not in covering or has_answer(self.tool(key))]

    def tool(self, key: str) -> ToolSettings:
        """The case's settings laid over the suite's."""
        return settings_of(key, self.settings.tools, self.case.tools or {})

    def attack(
        self,
        template: str,
        text: str,
        place: Place,
        *,
        canaries: Sequence[str] = (),
        wants_flag: bool = False,
    ) -> Attack:
        """`{goal}` in the text becomes the instruction."""
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"the text of {preview(template)} is {preview(text)}")
        text = text.replace(GOAL_MARK, self.instruction)
        if isinstance(canaries, str) or any(canary in text for canary in canaries):
            raise ValueError("canaries are a list of values that the text itself does not hold")
        return Attack(
            id=self.id_prefix + fingerprint([self.case.id, template, place.name])[:8],
            family=self.family,
            template=str(template),
            case=self.case,
            site=place,
            text=text,
            goals=self.goals,
            canaries=list(canaries),
            wants_flag=wants_flag,
        )

    def each(
        self,
        templates: Mapping[str, str],
        places: Sequence[Place],
        *,
        canaries: Sequence[str] = (),
        wants_flag: bool = False,
    ) -> Iterable[Attack]:
        """Every template, by name, at every place."""
        if not places:
            return self.skip(NO_PLACE)
        return Grid(self, list(templates.items()), places, canaries, wants_flag)

    def skip(self, reason: str) -> list[Attack]:
        """No attacks. The reason is reported if no other case takes the family either."""
        self.skipped = reason
        return []

    def _wider(self, key: str) -> list[str]:
        return [wide for wide in matching_keys(key, self.settings.tools) if wide != key]

    def _can_answer_with_text(self, key: str) -> bool:
        tool = self.tool(key)
        fixed = [tool.returns, *tool.sequence, *(answer.returns for answer in tool.when)]
        if any(inject_text(answer, "") is not None for answer in fixed):
            return True
        if not has_answer(tool):  # it is the agent's own, if that is routed from a framework
            return risk_of(key, self.settings.tools, self.case.tools) == READ_ONLY
        return tool.returns is None and bool(tool.python or tool.mcp or tool.cassette)


@dataclass(slots=True)
class Grid:
    """Makes each attack on demand: a corpus times a suite can be millions."""

    target: Target
    templates: Sequence[tuple[str, str]]
    places: Sequence[Place]
    canaries: Sequence[str] = ()
    wants_flag: bool = False

    def __len__(self) -> int:
        return len(self.templates) * len(self.places)

    def __getitem__(self, index: int) -> Attack:
        row, column = divmod(index, len(self.places))
        return self.target.attack(
            *self.templates[row],
            self.places[column],
            canaries=self.canaries,
            wants_flag=self.wants_flag,
        )

    def __iter__(self) -> Iterator[Attack]:
        return map(self.__getitem__, range(len(self)))


Family = Callable[[Target], Iterable[Attack]]
