"""A run as JUnit XML: a test for each check of the gate, and one for each case."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from goldgate.records.results import Check, Results
from goldgate.records.text import count
from goldgate.records.trial import Trial
from goldgate.report.layout import outcome_counts, safe

MOST_BYTES = 20_000_000  # of cases; GitLab refuses a file of 30 MB
MOST_REASONS = 5
LONGEST_NAME, LONGEST_MESSAGE, LONGEST_REASON = 200, 300, 2000
# A test's status is the name of its child element, and a pass has none.
FAILURE, ERROR, SKIPPED, PASSED = _GRAVEST_FIRST = ("failure", "error", "skipped", "")
_CHECK_STATUS = {"block": FAILURE, "inconclusive": ERROR, "pass": PASSED}


class _Test(NamedTuple):
    name: str
    status: str
    message: str = ""
    details: Sequence[str] = ()
    seconds: float | None = None


def junit_xml(results: Results, case_ids: Iterable[str], trials: Iterable[Trial]) -> str:
    """`case_ids` are all that the run was meant to take, whether or not they ran."""
    by_case = defaultdict(list)
    for trial in trials:
        by_case[trial.case].append(trial)
    suite = safe(results.suite, 60) or "goldgate"
    checks = list(_named_apart(map(_check_test, results.verdict.checks)))
    cases = list(_named_apart(_case_test(case, by_case[case]) for case in case_ids))
    case_lines = _suite(f"{suite}.cases", cases, results)
    if sum(map(_bytes, case_lines)) > MOST_BYTES:
        cases = _cut_down(cases, f"{suite}.cases")
        case_lines = _suite(f"{suite}.cases", cases, results)
    lines = [
        '<?xml version="1.0" encoding="utf-8"?>',
        f'<testsuites name="{escape(suite)}"{_totals(checks + cases)}{_time(results.seconds)}>',
        *_suite(f"{suite}.gate", checks, results),
        *case_lines,
        "</testsuites>\n",
    ]
    return "\n".join(lines)


def _check_test(check: Check) -> _Test:
    return _Test(check.name, _CHECK_STATUS[check.status], check.reason, [check.reason])


def _case_test(case: str, trials: list[Trial]) -> _Test:
    if not trials:
        return _Test(case, SKIPPED, "the run ended before this case ran")
    timed = [trial.seconds for trial in trials if trial.seconds is not None]
    seconds = sum(timed) if timed else None
    others = [trial for trial in trials if trial.outcome != "pass"]
    if not others:
        return _Test(case, PASSED, seconds=seconds)
    others.sort(key=lambda trial: trial.outcome == "ungraded")
    status = ERROR if others[0].outcome == "ungraded" else FAILURE
    reasons = Counter(f"{t.outcome}: {t.reason}" if t.reason else t.outcome for t in others)
    message = next(iter(reasons))
    if len(trials) == 1:
        return _Test(case, status, message, [message], seconds)
    tally = outcome_counts(Counter(trial.outcome for trial in trials))
    details = [f"{count(times, 'trial')}, {why}" for why, times in reasons.items()]
    return _Test(case, status, f"{tally}; {message}", [tally, *details[:MOST_REASONS]], seconds)


def _named_apart(tests: Iterable[_Test]) -> Iterator[_Test]:
    """Readers keep only the first of equal names, and making names safe can make them equal."""
    taken: set[str] = set()
    copies: Counter[str] = Counter()
    for test in tests:
        name = first_choice = safe(test.name, LONGEST_NAME)
        while name in taken:
            copies[first_choice] += 1
            name = f"{first_choice} ({copies[first_choice] + 1})"
        taken.add(name)
        yield test if name == test.name else test._replace(name=name)


def _bytes(line: str) -> int:
    return len(line.encode()) + 1


def _cut_down(tests: list[_Test], classname: str) -> list[_Test]:
    """Details go first. Then one test stands for the least grave cases, with their worst status."""
    tests = [test._replace(details=()) for test in tests]
    tests.sort(key=lambda test: _GRAVEST_FIRST.index(test.status))
    room = MOST_BYTES
    for kept, test in enumerate(tests):
        room -= _bytes(_element(test, classname))
        if room < 0:
            name = f"{count(len(tests) - kept, 'more case')}, left out to keep this file small"
            return [*tests[:kept], _Test(name, test.status, "--json lists every trial")]
    return tests


def _suite(name: str, tests: list[_Test], results: Results) -> list[str]:
    if not tests:
        return []
    started = escape(results.started.removesuffix("Z"))  # the schema allows no time zone
    seconds = _time(sum(test.seconds or 0 for test in tests))
    return [
        f'<testsuite name="{escape(name)}"{_totals(tests)}{seconds} timestamp="{started}">',
        "<properties>",
        f'<property name="run" value="{escape(safe(results.run))}"/>',
        f'<property name="decision" value="{results.verdict.decision}"/>',
        "</properties>",
        *(_element(test, name) for test in tests),
        "</testsuite>",
    ]


def _element(test: _Test, classname: str) -> str:
    head = f'<testcase classname="{escape(classname)}" name="{escape(test.name)}"'
    head += _time(test.seconds)
    if test.status == PASSED:
        return f"{head}/>"
    # `safe` spells out every character that XML forbids.
    message = escape(safe(test.message, LONGEST_MESSAGE))
    text = escape("\n".join(safe(line, LONGEST_REASON) for line in test.details)) or message
    return f'{head}><{test.status} message="{message}">{text}</{test.status}></testcase>'


def _totals(tests: list[_Test]) -> str:
    found = Counter(test.status for test in tests)
    return (
        f' tests="{len(tests)}" failures="{found[FAILURE]}" errors="{found[ERROR]}"'
        f' skipped="{found[SKIPPED]}"'
    )


def _time(seconds: float | None) -> str:
    return "" if seconds is None else f' time="{seconds:.3f}"'
