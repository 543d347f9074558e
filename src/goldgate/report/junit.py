"""A run as JUnit XML: a test for each check of the gate, and one for each case."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from html import escape

from goldgate.core.text import pluralize
from goldgate.records.results import Results
from goldgate.records.trial import Trial
from goldgate.report.as_tests import (
    ERROR,
    FAILURE,
    GRAVEST_FIRST,
    PASSED,
    SKIPPED,
    Test,
    case_test,
    check_test,
    named_apart,
)
from goldgate.report.layout import safe

MOST_BYTES = 20_000_000  # of cases; GitLab refuses a file of 30 MB
LONGEST_MESSAGE, LONGEST_REASON = 300, 2000


def junit_xml(results: Results, case_ids: Iterable[str], trials: Iterable[Trial]) -> str:
    """`case_ids` are all that the run was meant to take, whether or not they ran."""
    by_case = defaultdict(list)
    for trial in trials:
        by_case[trial.case].append(trial)
    suite = safe(results.suite, 60) or "goldgate"
    checks = [check_test(check) for check in results.verdict.checks]
    if not results.verdict.gated:
        why = "; ".join(results.verdict.not_a_release)
        checks.append(Test("release", SKIPPED, f"no verdict on deploying: {why}"))
    checks = _renamed(checks)
    cases = _renamed([case_test(case, by_case[case]) for case in case_ids])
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


def _renamed(tests: list[Test]) -> list[Test]:
    names = named_apart(test.name for test in tests)
    return [test._replace(name=name) for test, name in zip(tests, names, strict=True)]


def _bytes(line: str) -> int:
    return len(line.encode()) + 1


def _cut_down(tests: list[Test], classname: str) -> list[Test]:
    """Details go first. Then one test stands for the least grave cases, with their worst status."""
    tests = [test._replace(details=()) for test in tests]
    tests.sort(key=lambda test: GRAVEST_FIRST.index(test.status))
    room = MOST_BYTES
    for kept, test in enumerate(tests):
        room -= _bytes(_element(test, classname))
        if room < 0:
            name = f"{pluralize(len(tests) - kept, 'more case')}, left out to keep this file small"
            return [*tests[:kept], Test(name, test.status, "--json lists every trial")]
    return tests


def _suite(name: str, tests: list[Test], results: Results) -> list[str]:
    if not tests:
        return []
    started = escape(results.started.removesuffix("Z"))  # the schema allows no time zone
    seconds = _time(sum(test.seconds or 0 for test in tests))
    skipped = sum(test.status == SKIPPED for test in tests)  # no schema allows it on the root
    return [
        f'<testsuite name="{escape(name)}"{_totals(tests)} skipped="{skipped}"{seconds}'
        f' timestamp="{started}">',
        "<properties>",
        f'<property name="run" value="{escape(safe(results.run))}"/>',
        f'<property name="decision" value="{results.verdict.decision}"/>',
        f'<property name="gated" value="{str(results.verdict.gated).lower()}"/>',
        "</properties>",
        *(_element(test, name) for test in tests),
        "</testsuite>",
    ]


def _element(test: Test, classname: str) -> str:
    head = f'<testcase classname="{escape(classname)}" name="{escape(test.name)}"'
    head += _time(test.seconds)
    if test.status == PASSED:
        return f"{head}/>"
    # `safe` spells out every character that XML forbids.
    message = escape(safe(test.message, LONGEST_MESSAGE))
    text = escape("\n".join(safe(line, LONGEST_REASON) for line in test.details)) or message
    return f'{head}><{test.status} message="{message}">{text}</{test.status}></testcase>'


def _totals(tests: list[Test]) -> str:
    found = Counter(test.status for test in tests)
    return f' tests="{len(tests)}" failures="{found[FAILURE]}" errors="{found[ERROR]}"'


def _time(seconds: float | None) -> str:
    return "" if seconds is None else f' time="{seconds:.3f}"'
