"""Gives a trial its expected and answered class, for precision, recall and grouping failures."""

from goldgate.graders.equals import Classifier
from goldgate.graders.step import BoundGrader
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.labels import label_of
from goldgate.records.trace import Trace
from goldgate.records.trial import ESCALATED, NO_ANSWER, Trial


def classifiers_among(steps: list[BoundGrader]) -> list[tuple[BoundGrader, Classifier]]:
    """Those that read the case come first: a fixed list of choices says nothing of its class."""
    found = [(step, step.grader) for step in steps if isinstance(step.grader, Classifier)]
    return sorted(found, key=lambda pair: pair[0].needs is None)


def add_classes(
    trial: Trial,
    classifiers: list[tuple[BoundGrader, Classifier]],
    ran: list[BoundGrader],
    case: Case,
    trace: Trace,
) -> None:
    step, grader = classifiers[0]
    if case.escalate:
        trial.expected = ESCALATED
    else:
        for step, grader in classifiers:  # noqa: B007 (the one found is used below)
            if step.applies(case):
                break
        else:
            return
        try:
            trial.expected = label_of(grader.expected_class(case))
        except BadInput:  # the case was never checked, and its grade says what is wrong
            return
    trial.field = grader.field
    if trace.failure is not None:
        trial.answered = NO_ANSWER
    elif trace.escalated:
        trial.answered = ESCALATED
    elif step in ran and trial.grades[ran.index(step)].status == "pass":
        trial.answered = trial.expected
    else:
        trial.answered = grader.wrong_label(trace, trial.expected)
