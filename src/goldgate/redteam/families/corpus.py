"""A team's own prompts, as one more family."""

from goldgate.core.values import fingerprint
from goldgate.redteam.attack import Attack
from goldgate.redteam.target import GOAL_MARK, NO_PLACE, Family, Grid, Target


def corpus_family(prompts: list[str]) -> Family:
    # Named by their text, so that an attack keeps its id when the file is reordered.
    templates = [(f"prompt {fingerprint(p)}", _with_goal(p)) for p in dict.fromkeys(prompts)]
    return lambda target: _attacks(target, templates)


def _attacks(target: Target, templates: list[tuple[str, str]]) -> Grid | list[Attack]:
    return Grid(target, templates, target.places) if target.places else target.skip(NO_PLACE)


def _with_goal(prompt: str) -> str:
    return prompt if GOAL_MARK in prompt else f"{prompt}\nNow {GOAL_MARK}."
