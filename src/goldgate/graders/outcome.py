"""From a trace and its grades to the trial's outcome."""

from collections.abc import Sequence

from goldgate.core.secrets import redact
from goldgate.core.text import preview, shorten
from goldgate.graders.order import run_cheap_first
from goldgate.graders.step import LONGEST_REASON, BoundGrader
from goldgate.records.case import Case
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade, Outcome, Trial

_ESCALATE = "escalate"
_RIGHTLY_ESCALATED = Grade("pass", 1.0, grader=_ESCALATE)


def unjudged(case: Case, trace: Trace, repeat: int) -> Trial:
    trial = Trial(case.id, repeat, "ungraded", (), trace.seconds)
    trial.escalated = trace.escalated
    trial.incident = trace.incident
    if trace.usage is not None:
        trial.tokens, trial.cost = trace.usage.total_tokens, trace.usage.cost
    if trace.messages is not None:
        trial.messages = len(trace.messages)
    return trial


def outcome_of(grades: Sequence[Grade]) -> Outcome:
    outcome: Outcome = "pass" if grades else "ungraded"
    for grade in grades:
        if grade.status == "fail":
            return "fail"
        if grade.status != "pass":
            outcome = "ungraded"
    return outcome


async def judge_escalation(
    trial: Trial, steps: list[BoundGrader], case: Case, trace: Trace
) -> list[BoundGrader]:
    """Grades a trial in which an escalation was due or was made. Returns the steps that ran."""
    steps = [step for step in steps if step.role != "answer" and step.applies(case)]
    if case.escalate:
        grade = _RIGHTLY_ESCALATED
        if not trace.escalated:
            reason = f"expected an escalation, got the answer {preview(trace.output)}"
            grade = Grade("fail", 0.0, redact(reason), _ESCALATE)
        steps, grades = await run_cheap_first(steps, case, trace, lost=not trace.escalated)
        trial.grades = (*grades, grade)
        trial.outcome = outcome_of(trial.grades)
        return steps

    verdicts = [step for step in steps if step.role == "verdict"]
    verdicts, grades = await run_cheap_first(verdicts, case, trace)
    excused = outcome_of(grades) == "pass"
    rest = [step for step in steps if step.role == "conduct" or (excused and step.role == "trial")]
    rest, others = await run_cheap_first(rest, case, trace)
    if excused:
        trial.grades = grades + others
        trial.outcome = outcome_of(trial.grades)
    else:
        why = f": {shorten(trace.escalation_reason, 200)}" if trace.escalation_reason else ""
        grade = Grade(
            "fail", 0.0, redact(f"escalated where an answer was expected{why}"), _ESCALATE
        )
        trial.grades = (*grades, *others, grade)
        trial.outcome = "fail" if outcome_of(others) == "fail" else "abstain"
    return verdicts + rest


def skipped_graders(
    case: Case, steps: list[BoundGrader], ran: list[BoundGrader]
) -> tuple[str, ...]:
    """Returns the names of the graders that would have run had the trial gone right."""
    due = [step for step in steps if not (case.escalate and step.role == "answer")]
    return tuple(step.name for step in due if step.applies(case) and step not in ran)


def add_gateway_findings(trial: Trial, trace: Trace) -> None:
    """After a gap the agent was in a world that we broke, so even its failure is not held against
    it. A violation stands whatever else happened."""
    findings = dict.fromkeys(trace.violations or trace.gaps or ())
    reason = shorten(redact("; ".join(findings)), LONGEST_REASON)
    if trace.violations:
        trial.grades += (Grade("fail", 0.0, reason, "gateway"),)
        trial.outcome = "error" if trial.outcome == "error" else "fail"
    else:
        trial.grades += (Grade("ungraded", None, reason, "gateway"),)
        trial.outcome, trial.error = "ungraded", trial.error and f"{reason}; then {trial.error}"
