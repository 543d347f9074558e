"""Production's metrics and their intervals, from the sums that the store keeps."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from goldgate.core.times import DAY
from goldgate.production.denials import is_suspect
from goldgate.production.records import METRICS, SampledGrader, Signals, Totals
from goldgate.production.store.rollups import Rollups
from goldgate.records.results import Figures, Interval
from goldgate.records.settings import MonitorSettings
from goldgate.stats.correction import Label, Stratum, is_uneven, post_stratified, weigh_labels
from goldgate.stats.intervals import FEWEST_FOR_A_MEAN, student_t, wilson

RECENT_DAYS = 7  # sampled and weighted apart, so that old reviews do not speak for new traffic
_ENOUGH_DRAWN = 10  # reviews from the queue, to take over from any number that were sent in

# The metrics that rest on reviews, each with its field of `Signals`.
QUESTIONS = {
    "accuracy": "correct",
    "false_positive_rate": "wrong",
    "fix_appropriate": "fix_appropriate",
    "time_acceptable": "time_acceptable",
}


class Estimate(NamedTuple):
    """A metric, its 95% interval, and how many traces or requests it rests on."""

    value: float | None
    interval: Interval | None
    size: int
    sampled: bool = False  # it passes a limit only if all of its interval does


class Period(NamedTuple):
    """The traces of a stretch of time."""

    totals: Totals
    parts: list[Counter[Signals]]  # one for each range of `split_recent`

    def each(self) -> Iterator[tuple[Signals, int]]:
        return (item for part in self.parts for item in part.items())

    def count_drawn(self) -> int:
        return sum(n for signals, n in self.each() if signals.drawn)


def split_recent(start: float, end: float) -> list[tuple[float, float]]:
    """Return the range of the recent days, then that of the earlier ones if there are any."""
    edge = end - RECENT_DAYS * DAY
    return [(edge, end), (start, edge)] if start < edge else [(start, end)]


def read_period(sums: Rollups, start: float, end: float) -> Period:
    parts: list[Counter[Signals]] = []
    for span in split_recent(start, end):
        parts.append(Counter())
        for day in sums.signals(*span).values():
            parts[-1].update(day)
    return Period(sums.totals(start, end), parts)


def estimate_metrics(
    period: Period, settings: MonitorSettings, within: Period | None = None
) -> dict[str, Estimate]:
    """Return each of METRICS. `within` is a longer period, whose way of counting reviews holds."""
    totals = period.totals
    crashed = sum(n for signals, n in period.each() if signals.crashed)
    found = {
        "mean_seconds": _estimate_mean(totals.seconds, totals.seconds_squared, totals.timed),
        "mean_cost": _estimate_mean(totals.cost, totals.cost_squared, totals.costed),
        "escalation_rate": estimate_share(totals.escalated, totals.traces),
        "false_approval_rate": estimate_share(totals.approved, totals.requests),
        "error_rate": estimate_share(crashed, totals.traces)._replace(sampled=True),
    }
    for name, question in QUESTIONS.items():
        by_queue = _goes_by_queue(within or period, question)
        estimate = _estimate_from_queue if by_queue else _estimate_from_sent
        found[name] = estimate(period, question, settings)
    return {name: found[name] for name in METRICS}


def estimate_share(hits: int, size: int) -> Estimate:
    if not size:
        return Estimate(None, None, 0)
    return Estimate(hits / size, wilson(hits / size, size), size)


def list_values(estimates: dict[str, Estimate]) -> Figures:
    return {name: estimate.value for name, estimate in estimates.items()}


def subtract_figures(these: Figures, those: Figures) -> Figures:
    found: Figures = {}
    for name in METRICS:
        this, that = these.get(name), those.get(name)
        found[name] = None if this is None or that is None else this - that
    return found


def tally_graders(period: Period) -> list[SampledGrader]:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for signals, n in period.each():
        for grader, status in signals.grades:
            tallies[grader][status] += n
    return [
        SampledGrader(name, tally.total(), tally["fail"], tally["ungraded"])
        for name, tally in sorted(tallies.items())
    ]


def _goes_by_queue(period: Period, question: str) -> bool:
    answers: Counter[bool] = Counter()
    for signals, n in period.each():
        if getattr(signals, question) is not None:
            answers[signals.drawn] += n
    return answers[True] >= max(1, min(_ENOUGH_DRAWN, answers[False]))


def _estimate_from_queue(period: Period, question: str, settings: MonitorSettings) -> Estimate:
    """Let each drawn review stand for its stratum's unreviewed traces, and any other for itself."""
    cells: dict[tuple[bool, int], Counter[Signals]] = defaultdict(Counter)
    own: Counter[Signals] = Counter()
    for age, part in enumerate(period.parts):
        for signals, n in part.items():
            if signals.drawn or getattr(signals, question) is None:
                cells[is_suspect(signals, settings), age][signals] += n
            else:
                own[signals] += n
    strata = [(own.total(), _count_answers(own.items(), question))]
    seen = set()
    for (suspect, _), cell in cells.items():
        size, answers = cell.total(), _count_answers(cell.items(), question)
        if drawn := sum(n for signals, n in cell.items() if signals.drawn):
            seen.add(suspect)
            # A question that reviewers leave open, as where there is no fix, is not about all.
            size = round(size * answers.total() / drawn)
        strata.append((size, answers))
    return _combine(strata, complete=seen == {suspect for suspect, _ in cells})


def _estimate_from_sent(period: Period, question: str, settings: MonitorSettings) -> Estimate:
    """Take the reviews that the queue did not draw as a sample, unless it is plainly uneven."""
    kinds: list[list[tuple[Signals, int]]] = [[], []]
    for signals, n in period.each():
        kinds[is_suspect(signals, settings)].append((signals, n))
    sizes = [sum(n for _, n in kind) for kind in kinds]
    usual, suspect = (_count_answers((c for c in k if not c[0].drawn), question) for k in kinds)
    about_all = question in ("correct", "wrong")
    if about_all and is_uneven((usual.total(), suspect.total()), (sizes[0], sizes[1])):
        return _combine([(sizes[0], usual), (sizes[1], suspect)], complete=bool(usual and suspect))
    if not (answers := usual + suspect):
        return Estimate(None, None, 0)
    share, size = weigh_labels(answers)
    return Estimate(share, wilson(share, size), answers.total())


def _count_answers(counts: Iterable[tuple[Signals, int]], question: str) -> Counter[Label]:
    answers: Counter[Label] = Counter()
    for signals, n in counts:
        if (answer := getattr(signals, question)) is not None:
            answers[answer, signals.weight] += n
    return answers


def _combine(strata: list[tuple[int, Counter[Label]]], *, complete: bool) -> Estimate:
    """Return the estimate from each stratum's size and answers: no value unless `complete`."""
    total, answered = sum(size for size, _ in strata), sum(said.total() for _, said in strata)
    if not answered:
        return Estimate(None, None, 0, sampled=True)
    value, interval = post_stratified(
        [Stratum(size / total, size, said) for size, said in strata if size], continuity=True
    )
    return Estimate(value if complete else None, interval, answered, sampled=True)


def _estimate_mean(total: float, squares: float, size: int) -> Estimate:
    mean = total / size if size and math.isfinite(total) else None
    return Estimate(mean, _mean_interval(total, squares, size), size)


def _mean_interval(total: float, squares: float, size: int) -> Interval | None:
    """Return Student's interval, or None if the values do not show their spread."""
    if size < FEWEST_FOR_A_MEAN:
        return None
    mean = total / size
    scatter = squares - total * mean
    if not squares * 1e-9 < scatter < math.inf:  # less is what rounding leaves of equal values
        return None
    half = student_t(size - 1) * math.sqrt(scatter / (size - 1) / size)
    return max(0.0, mean - half), mean + half
