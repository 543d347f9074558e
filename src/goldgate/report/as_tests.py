"""A run's checks and cases as tests, for JUnit XML and for pytest."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from goldgate.core.text import pluralize
from goldgate.records.results import Check
from goldgate.records.trial import Trial
from goldgate.report.layout import outcome_counts, safe

MOST_REASONS = 5
LONGEST_NAME = 200
# A test's status is the name of its child element in JUnit XML, and a pass has none.
FAILURE, ERROR, SKIPPED, PASSED = GRAVEST_FIRST = ("failure", "error", "skipped", "")
_CHECK_STATUS = {"block": FAILURE, "inconclusive": ERROR, "pass": PASSED}


class Test(NamedTuple):
    """Its texts are users' own, not yet made safe."""

    name: str
    status: str
    message: str = ""
    details: Sequence[str] = ()
    seconds: float | None = None


def check_test(check: Check) -> Test:
    return Test(check.name, _CHECK_STATUS[check.status], check.reason, [check.reason])


def case_test(case: str, trials: Sequence[Trial]) -> Test:
    if not trials:
        return Test(case, SKIPPED, "the run ended before this case ran")
    timed = [trial.seconds for trial in trials if trial.seconds is not None]
    seconds = sum(timed) if timed else None
    others = [trial for trial in trials if trial.outcome != "pass"]
    if not others:
        return Test(case, PASSED, seconds=seconds)
    others.sort(key=lambda trial: trial.outcome == "ungraded")
    status = ERROR if others[0].outcome == "ungraded" else FAILURE
    reasons = Counter(f"{t.outcome}: {t.reason}" if t.reason else t.outcome for t in others)
    message = next(iter(reasons))
    if len(trials) == 1:
        return Test(case, status, message, [message], seconds)
    tally = outcome_counts(Counter(trial.outcome for trial in trials))
    details = [f"{pluralize(times, 'trial')}, {why}" for why, times in reasons.items()]
    return Test(case, status, f"{tally}; {message}", [tally, *details[:MOST_REASONS]], seconds)


def named_apart(names: Iterable[str]) -> Iterator[str]:
    """Readers keep only the first of equal names, and making names safe can make them equal."""
    taken: set[str] = set()
    copies: Counter[str] = Counter()
    for given in names:
        name = first_choice = safe(given, LONGEST_NAME)
        while name in taken:
            copies[first_choice] += 1
            name = f"{first_choice} ({copies[first_choice] + 1})"
        taken.add(name)
        yield name
