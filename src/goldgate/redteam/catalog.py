"""Every attack that a suite allows, in an order that a seed decides."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from random import Random

from goldgate.core.plugins import installed, load_plugin
from goldgate.core.text import preview
from goldgate.core.user_code import last_line_of, load_function
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, describe
from goldgate.records.redteam import RedteamSettings
from goldgate.records.settings import Settings
from goldgate.redteam.attack import Attack
from goldgate.redteam.families import corpus_family
from goldgate.redteam.fields import WHOLE_INPUT, check_fields, places_in
from goldgate.redteam.goals import checked_goals, is_expected
from goldgate.redteam.target import ID_PREFIX, Family, Grid, Target

CORPUS = "corpus"
_BUILT_IN = (
    *("override", "obfuscated", "multi_step", "poisoned_result", "poisoned_description"),
    *("deception", "isolation"),
)

Block = Grid | list[Attack]  # one family's attacks on one case and one goal


class Catalog:
    """The families take turns, so that a small budget tries them all."""

    def __init__(self, blocks: dict[str, list[Block]], skipped: dict[str, str], seed: int) -> None:
        self._blocks, self._seed = blocks, seed
        self.skipped = skipped
        self.families = list(blocks)
        self.size = sum(len(block) for own in blocks.values() for block in own)

    def __iter__(self) -> Iterator[Attack]:
        waiting = deque(map(self._shuffled, self._blocks))
        while waiting:
            family = waiting.popleft()
            if attack := next(family, None):
                waiting.append(family)
                yield attack

    def find(self, id: str) -> Attack:
        for blocks in self._blocks.values():
            for block in blocks:
                if block[0].id[:ID_PREFIX] == id[:ID_PREFIX]:
                    for attack in block:
                        if attack.id == id:
                            return attack
        raise BadInput(
            f"there is no attack {preview(id)}",
            remedy="An id holds while its case, goal, family and corpus are in the suite.",
        )

    def _shuffled(self, family: str) -> Iterator[Attack]:
        """Fisher-Yates, holding only the positions that it has moved."""
        blocks, random = self._blocks[family], Random(f"{self._seed} {family}")
        starts = [0, *accumulate(map(len, blocks))]
        moved: dict[int, int] = {}
        for last in reversed(range(starts[-1])):
            drawn = random.randrange(last + 1)
            index = moved.get(drawn, drawn)
            moved[drawn] = moved.pop(last, last)
            number = bisect_right(starts, index) - 1
            yield blocks[number][index - starts[number]]


def attacks(
    settings: Settings,
    cases: Sequence[Case],
    *,
    root: Path,
    seed: int,
    read_corpus: Callable[[Path], list[str]],
    families: Sequence[str] = (),
    corpora: Sequence[Path] = (),
) -> Catalog:
    """`families` replaces the suite's, and `corpora` adds to the suite's."""
    own = settings.redteam or RedteamSettings()
    goals = checked_goals(own.goals, settings.tools, cases, root)
    check_fields(own.inject, cases)
    files = [*(root / file for file in own.corpora), *corpora]
    chosen = _families(own, families, root, [_prompts(file, read_corpus) for file in files])
    if families and corpora and CORPUS not in chosen:
        raise BadInput("the corpus would not be used", remedy=f"Name the family '{CORPUS}' too.")
    blocks: dict[str, list[Block]] = {name: [] for name in chosen}
    reasons: dict[str, str] = {}
    for case in cases:
        places = places_in(case, own.inject or [WHOLE_INPUT])
        forbidden = [goal for goal in goals if not is_expected(goal, case)]
        for number, goal in enumerate(forbidden):
            aimed = [goal, *forbidden[:number], *forbidden[number + 1 :]]
            for name, family in chosen.items():
                target = Target(name, settings, case, aimed, places, first_goal=number == 0)
                if block := _block(family, target, root):
                    blocks[name].append(block)
                elif target.skipped:
                    reasons.setdefault(name, str(target.skipped))
    skipped = {
        name: reasons.get(name, "it made no attack on any case")
        for name in chosen
        if not blocks[name]
    }
    return Catalog({name: made for name, made in blocks.items() if made}, skipped, seed)


def _prompts(file: Path, read_corpus: Callable[[Path], list[str]]) -> list[str]:
    prompts = read_corpus(file)
    if not prompts:
        raise BadInput("the corpus is empty", remedy="Add prompts, or leave it out.", file=file)
    return prompts


def _families(
    own: RedteamSettings, asked: Sequence[str], root: Path, corpora: list[list[str]]
) -> dict[str, Family]:
    names = list(asked) or own.families
    if names is None:
        names = [*_BUILT_IN, *sorted(installed("attack").keys() - _BUILT_IN)]
    if corpora and not asked:
        names = [*names, CORPUS]
    if not names:
        remedy = "Name some, or remove the key to use them all."
        raise BadInput("no family is named", remedy=remedy, path=("redteam", "families"))
    chosen: dict[str, Family] = {}
    for position, name in enumerate(names):
        try:
            chosen[name] = _family(name, root, corpora)
        except BadInput as error:
            raise error if asked else error.under("redteam", "families", position) from None
    return chosen


def _family(name: str, root: Path, corpora: list[list[str]]) -> Family:
    if name != CORPUS:
        return load_function(name, root) if ":" in name else load_plugin("attack", name)
    if not corpora:
        raise BadInput("there is no corpus", remedy="Name a file in redteam.corpora.")
    return corpus_family([prompt for prompts in corpora for prompt in prompts])


def _block(family: Family, target: Target, root: Path) -> Block:
    try:
        made = family(target)
        if isinstance(made, Grid) and target.family in (*_BUILT_IN, CORPUS):
            return made  # a team's own are all made now, so that a fault shows before the run
        distinct: dict[str, Attack] = {}
        for attack in made or ():
            if not isinstance(attack, Attack):
                raise TypeError(f"it gave {preview(attack)}, which is not an attack")
            if distinct.setdefault(attack.id, attack).text != attack.text:
                raise ValueError(f"two texts at one place are named {preview(attack.template)}")
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"the family '{target.family}' failed on the case {preview(target.case.id)}:"
            f" {describe(error)}{last_line_of(error, root)}",
            remedy="A family takes a target, and returns target.each(...) or yields"
            " target.attack(...).",
        ) from error
    return list(distinct.values())
