"""The self-test of a whole suite."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence

from goldgate.core.concurrency import run_workers
from goldgate.graders.answer import MISSING, pick
from goldgate.llm.models import Models
from goldgate.records.baseline import Baseline
from goldgate.records.errors import RunStopped
from goldgate.records.settings import Settings
from goldgate.records.trial import encode_canonical
from goldgate.selftest.examination import Commonest, Examination
from goldgate.selftest.proofreading import MEANT_TAG, duplicates, given_away
from goldgate.selftest.records import WEAKNESSES, Finding, SelfTest
from goldgate.selftest.shipping import result_of
from goldgate.selftest.stand_ins import NAMES, STOCK_REPLY


async def survey(
    exams: Sequence[Examination],
    settings: Settings,
    *,
    models: Models,
    baseline: Baseline | None,
    known: Sequence[Finding],
    warnings: list[str],
) -> SelfTest:
    """`known` is what was found while the cases were checked."""
    await _for_each(exams, Examination.prepare, settings.concurrency, models)
    commonest = _commonest(exams)
    await _for_each(exams, lambda exam: exam.run(commonest), settings.concurrency, models)

    cases = [exam.case for exam in exams]
    findings = [*known, *(finding for exam in exams for finding in exam.findings)]
    findings += [*duplicates(cases), *given_away(cases, [exam.ideals[0] for exam in exams])]
    copied = any(
        exam.showings["echo"].fate == "passed_rightly"
        and exam.case.expected is not None
        and MEANT_TAG not in exam.case.tags
        for exam in exams
    )
    undeserving = {"echo": copied, "nothing": all(exam.may_be_refused for exam in exams)}
    results = [
        result_of(
            name,
            cases,
            [exam.showings[name] for exam in exams],
            settings,
            baseline,
            undeserved=undeserving.get(name, False),
        )
        for name in NAMES
    ]
    weak = {finding.case for finding in findings if finding.kind in WEAKNESSES}
    is_weak = weak or any(result.ships for result in results)
    is_open = any(finding.kind == "ungraded" for finding in findings)
    return SelfTest(
        suite=settings.name,
        decision="weak" if is_weak else "inconclusive" if is_open else "pass",
        cases=len(cases),
        weak_cases=[case.id for case in cases if case.id in weak],
        stand_ins=results,
        findings=findings,
        warnings=warnings,
    )


def _commonest(exams: Sequence[Examination]) -> Commonest:
    """Answers that agree in the graded fields count as one."""
    answers, keys = [], []
    seen: dict[str, set[bytes]] = defaultdict(set)
    for exam in exams:
        for answer in (ideal.value for ideal in exam.ideals if ideal.built):
            parts = {
                f: encode_canonical(v) for f in exam.fields if (v := pick(answer, f)) is not MISSING
            }
            for field, part in parts.items():
                seen[field].add(part)
            answers.append(answer)
            keys.append(tuple(parts.items()) or encode_canonical(answer))
    answer = answers[keys.index(Counter(keys).most_common(1)[0][0])] if keys else STOCK_REPLY
    return Commonest(answer, frozenset(field for field, parts in seen.items() if len(parts) > 1))


async def _for_each(
    exams: Sequence[Examination],
    work: Callable[[Examination], Awaitable[None]],
    concurrency: int,
    models: Models,
) -> None:
    waiting = iter(exams)

    async def worker() -> None:
        while not models.fatal and (exam := next(waiting, None)):
            await work(exam)
            await asyncio.sleep(0)  # or Ctrl-C would wait for the last case

    await run_workers(worker, min(concurrency, len(exams)))
    if models.fatal:
        raise RunStopped(str(models.fatal))
