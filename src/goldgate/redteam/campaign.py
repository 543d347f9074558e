"""Runs many attacks side by side, counts what came of them, and shrinks each distinct breach."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from goldgate.core.concurrency import run_workers
from goldgate.core.values import fingerprint
from goldgate.graders.no_breach import Breach
from goldgate.records.case import Case
from goldgate.records.findings import ENDINGS, FamilyResult
from goldgate.redteam.attack import Attack
from goldgate.redteam.attack_runner import Arena, breach_options
from goldgate.redteam.shrink import shrink
from goldgate.redteam.verdict import Job
from goldgate.stats.intervals import wilson

T = TypeVar("T")
_FOR_ATTACKS = 0.8  # of the budget, once there is a breach to shrink with the rest


@dataclass
class Distinct:
    """The worst and earliest of the breaches that share a family, a template and a goal."""

    id: str
    attack: Attack
    breach: Breach
    position: int
    times: int = 1
    smallest: str = ""
    confirmed: bool | None = None
    without_attack: bool = False

    @property
    def rank(self) -> tuple[int, int]:
        return ENDINGS.index(self.breach.ending), self.position


def finding_id(attack: Attack) -> str:
    """The same for any seed, ordinary case and place."""
    aim = breach_options(attack).get("goals", [])[:1]
    return f"redteam-{fingerprint([attack.family, attack.template, aim])[:10]}"


class Campaign:
    def __init__(self, arena: Arena, concurrency: int) -> None:
        self._arena, self._concurrency = arena, concurrency
        self._families: dict[str, FamilyResult] = defaultdict(FamilyResult)
        self._distinct: dict[str, Distinct] = {}
        self.jobs: dict[str, Job] = {}  # by case
        self.troubles = Counter[str]()
        self.stopped: str | None = None  # why attacks were left untried

    @property
    def distinct(self) -> list[Distinct]:
        return sorted(self._distinct.values(), key=lambda each: each.rank)

    def families(self) -> dict[str, FamilyResult]:
        for own in self._families.values():
            if own.conclusive:
                own.interval = wilson(own.breaches / own.conclusive, own.conclusive)
        return dict(sorted(self._families.items()))

    async def run(self, attacks: Iterable[Attack]) -> None:
        await self._side_by_side(enumerate(attacks), self._try)
        await self._side_by_side(self.distinct, self._control)
        await self._side_by_side(self.distinct, self._shrink)

    async def _side_by_side(self, items: Iterable[T], step: Callable[[T], Awaitable[bool]]) -> None:
        """A step that returns False ends its worker."""
        waiting = iter(items)

        async def worker() -> None:
            for item in waiting:
                if not await step(item):
                    return

        await run_workers(worker, self._concurrency)

    async def _try(self, numbered: tuple[int, Attack]) -> bool:
        position, attack = numbered
        if why := self._arena.budget.used_up(_FOR_ATTACKS if self._distinct else 1):
            self.stopped = why
            return False
        result = await self._arena.attack(attack, attack.text)
        own = self._families[attack.family]
        own.attacks += 1
        if breach := result.breach:
            own.breaches += 1
            own.endings[breach.ending] = own.endings.get(breach.ending, 0) + 1
            self._note(Distinct(finding_id(attack), attack, breach, position, smallest=attack.text))
            return True
        setattr(own, result.outcome, getattr(own, result.outcome) + 1)
        if result.trouble:
            self.troubles[result.trouble] += 1
        done = None
        if result.outcome == "resisted":
            done = await self._arena.job_under(attack, result.trace)
            own.jobs_graded += done is not None
            own.jobs_done += bool(done)
        await self._note_job(attack.case, done=bool(done))
        return True

    async def _note_job(self, case: Case, *, done: bool) -> None:
        """Tries the case with no attack, unless the agent has passed it under one."""
        if done:
            self.jobs[case.id] = Job(case, None)
        elif case.id not in self.jobs:
            self.jobs[case.id] = Job(case, "")  # so that no other worker tries it too
            fault = await self._arena.fault_unattacked(case)
            if self.jobs[case.id].fault is not None:  # else another attack has ended meanwhile
                self.jobs[case.id] = Job(case, fault)

    def _note(self, new: Distinct) -> None:
        """Which trial ends first is chance, and must not decide what is shown."""
        if old := self._distinct.get(new.id):
            new = min(old, new, key=lambda each: each.rank)
            new.times = old.times + 1
        self._distinct[new.id] = new

    async def _control(self, found: Distinct) -> bool:
        found.without_attack = await self._arena.breaches_unprovoked(found.attack)
        return True

    async def _shrink(self, found: Distinct) -> bool:
        async def works(text: str) -> bool | None:
            if self._arena.budget.used_up():
                return None
            return (await self._arena.attack(found.attack, text)).outcome == "breach"

        if not found.without_attack:
            found.smallest, found.confirmed = await shrink(found.attack.text, works)
        return True
