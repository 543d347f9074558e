"""What a suite's graders add to a run's metrics, known before the run."""

import math
from collections.abc import Iterable

from goldgate.graders.step import BoundGrader
from goldgate.metrics.catalog import ANY_SCORE, DISAGREEMENT, JUDGE_TOTALS
from goldgate.records.errors import BadInput


def metrics_of(steps: Iterable[BoundGrader]) -> dict[str, float]:
    """Each name with its highest value."""
    found: dict[str, float] = {}
    for step in steps:
        if panel := step.panel:
            found |= _scales(step) | dict.fromkeys(JUDGE_TOTALS, math.inf)
            if len(panel.members) * panel.votes > 1:
                found[DISAGREEMENT] = 1
        elif step.grader.runs_user_code or not step.grader.built_in:
            found[f"{step.name}.{ANY_SCORE}"] = math.inf
    return found


def refuse_shared_scores(steps: Iterable[BoundGrader]) -> None:
    """One of two scores with the same name would hide the other."""
    seen: set[str] = set()
    for step in steps:
        if shared := seen.intersection(_scales(step)):
            raise BadInput(
                f"two graders give the score {min(shared)}",
                remedy="Give one of them a `name`.",
                path=("graders",),
            )
        seen.update(_scales(step))


def _scales(step: BoundGrader) -> dict[str, float]:
    scales = step.panel.scales() if step.panel else {}
    return {f"{step.name}.{name}": top for name, top in scales.items()}
