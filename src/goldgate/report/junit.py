"""A run as JUnit XML: a test for each check of the gate, and one for each case."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from goldgate.core.text import pluralize
from goldgate.records.results import Results
from goldgate.records.trial import Trial
from goldgate.report.layout import outcome_counts, safe

MOST_BYTES = 20_000_000  # GitLab refuses a file of 30 MB
LONGEST_MESSAGE, LONGEST_REASON = 300, 2000
MOST_REASONS = 5
LONGEST_NAME = 200
# A test's status is the name of its child element in JUnit XML, and a pass has none.
FAILURE, ERROR, SKIPPED, PASSED = GRAVEST_FIRST = ("failure", "error", "skipped", "")
_CHECK_STATUS = {"block": FAILURE, "inconclusive": ERROR, "pass": PASSED}


class Test(NamedTuple):
    """One test of the report. Its texts are users' own, not yet made safe."""

    name: str
    status: str
    message: str = ""
    details: Sequence[str] = ()
    seconds: float | None = None


def junit_xml(results: Results, case_ids: Iterable[str], trials: Iterable[Trial]) -> str:
    """Return the report. `case_ids` are all that the run was meant to take, run or not."""
    by_case = defaultdict(list)
    for trial in trials:
        by_case[trial.case].append(trial)
    suite = safe(results.suite, 60) or "goldgate"
    checks = [
        Test(c.name, _CHECK_STATUS[c.status], c.reason, [c.reason]) for c in results.verdict.checks
    ]
    if not results.verdict.gated:
        why = "; ".join(results.verdict.not_a_release)
        checks.append(Test("release", SKIPPED, f"no verdict on deploying: {why}"))
    checks = _rename_duplicates(checks)
    cases = _rename_duplicates([case_test(case, by_case[case]) for case in case_ids])
    properties = {
        "run": safe(results.run),
        "decision": results.verdict.decision,
        "gated": str(results.verdict.gated).lower(),
    }
    started = results.started.removesuffix("Z")  # the schema allows no time zone

    def document(cases: list[Test]) -> str:
        root = Element("testsuites", {"name": suite} | _totals(checks + cases))
        if results.seconds is not None:
            root.set("time", f"{results.seconds:.3f}")
        for name, tests in ((f"{suite}.gate", checks), (f"{suite}.cases", cases)):
            if tests:
                element = _suite(name, tests, properties)
                element.set("time", f"{sum(test.seconds or 0 for test in tests):.3f}")
                element.set("timestamp", started)
                root.append(element)
        return _serialize(root)

    whole = document(cases)
    if len(whole.encode()) <= MOST_BYTES:
        return whole
    return document(_cut_down(cases, f"{suite}.cases"))


def no_verdict_xml(error: str) -> str:
    """Return a report whose one test has the error, which must be printable already."""
    test = Test("verdict", ERROR, error.partition("\n")[0], error.splitlines())
    root = Element("testsuites", {"name": "goldgate"} | _totals([test]))
    root.append(_suite("goldgate.gate", [test], {"decision": "error"}))
    return _serialize(root)


def case_test(case: str, trials: Sequence[Trial]) -> Test:
    """Return a case as one test, with the gravest outcome of its trials."""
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


def make_names_unique(names: Iterable[str]) -> Iterator[str]:
    """Yield each name made safe, and numbered if that makes it equal to an earlier one.

    Readers of a report keep only the first of equal names.
    """
    taken: set[str] = set()
    copies: Counter[str] = Counter()
    for given in names:
        name = first_choice = safe(given, LONGEST_NAME)
        while name in taken:
            copies[first_choice] += 1
            name = f"{first_choice} ({copies[first_choice] + 1})"
        taken.add(name)
        yield name


def _rename_duplicates(tests: list[Test]) -> list[Test]:
    names = make_names_unique(test.name for test in tests)
    return [test._replace(name=name) for test, name in zip(tests, names, strict=True)]


def _cut_down(tests: list[Test], classname: str) -> list[Test]:
    """Return tests that fit the size limit.

    Details go first. Then one test stands for the least grave cases, with their worst status.
    """
    tests = [test._replace(details=()) for test in tests]
    tests.sort(key=lambda test: GRAVEST_FIRST.index(test.status))
    room = MOST_BYTES
    for kept, test in enumerate(tests):
        room -= len(_serialize_element(_testcase(test, classname)).encode())
        if room < 0:
            name = f"{pluralize(len(tests) - kept, 'more case')}, left out to keep this file small"
            return [*tests[:kept], Test(name, test.status, "--json lists every trial")]
    return tests


def _suite(name: str, tests: list[Test], properties: dict[str, str]) -> Element:
    suite = Element("testsuite", {"name": name} | _totals(tests))
    # No schema allows this count on the root.
    suite.set("skipped", str(sum(test.status == SKIPPED for test in tests)))
    listed = SubElement(suite, "properties")
    for key, value in properties.items():
        SubElement(listed, "property", name=key, value=value)
    suite.extend([_testcase(test, name) for test in tests])
    return suite


def _testcase(test: Test, classname: str) -> Element:
    element = Element("testcase", classname=classname, name=test.name)
    if test.seconds is not None:
        element.set("time", f"{test.seconds:.3f}")
    if test.status != PASSED:
        # `safe` spells out every character that XML forbids.
        message = safe(test.message, LONGEST_MESSAGE)
        details = "\n".join(safe(line, LONGEST_REASON) for line in test.details)
        SubElement(element, test.status, message=message).text = details or message
    return element


def _totals(tests: list[Test]) -> dict[str, str]:
    found = Counter(test.status for test in tests)
    return {"tests": str(len(tests)), "failures": str(found[FAILURE]), "errors": str(found[ERROR])}


def _serialize(root: Element) -> str:
    return f'<?xml version="1.0" encoding="utf-8"?>\n{_serialize_element(root)}'


def _serialize_element(element: Element) -> str:
    indent(element, space="")  # one element a line, by which an earlier report is recognised
    return tostring(element, encoding="unicode") + "\n"
