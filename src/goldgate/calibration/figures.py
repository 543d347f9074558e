"""Holds graded answers against labels, and corrects accuracy for the graders' errors."""

import math
from collections import Counter
from collections.abc import Sequence
from heapq import nlargest

from goldgate.calibration.agreement import Pair, agreement
from goldgate.core.text import pluralize, preview, shorten
from goldgate.records.calibration import Agreement, Answer, Disagreement, Label, Ruling
from goldgate.records.results import Interval
from goldgate.stats.correction import MOST_UNLABELLED, Stratum, post_stratified

SAMPLED: tuple[Ruling, ...] = ("pass", "fail", "ungraded")
MOST_DISAGREEMENTS = 10  # of each kind
_BEYOND_CHANCE = 3.0  # standard errors


class Labelled:
    """Answers, and labels on some of them, by position."""

    def __init__(self, answers: Sequence[Answer], labels: dict[int, Label]) -> None:
        self._answers = answers
        self._labels = {at: label for at, label in labels.items() if answers[at].ruling != "error"}
        self.sizes = Counter(answer.ruling for answer in answers)
        self._seen = Counter(answers[at].ruling for at in self._labels)
        repeats = Counter(answer.case for answer in answers)
        # As in a run, accuracy is taken within each case first.
        self._masses = [1 / (repeats[answer.case] * len(repeats)) for answer in answers]
        drawn = any(label.weight is not None for label in self._labels.values())
        self._lopsided = not drawn and self._favours_a_verdict()
        self.weighted = drawn or self._lopsided

    def agreement(self, grader: str | None = None) -> Agreement:
        """Of the outcomes, or of one grader's grades wherever it ran."""
        rulings = [a.by_grader.get(grader) if grader else a.ruling for a in self._answers]
        pairs = [
            Pair(self._answers[at].case, rulings[at] == "pass", label.accepted, self._weight(at))
            for at, label in self._labels.items()
            if rulings[at] in ("pass", "fail")
        ]
        return agreement(pairs, one_sided=bool(self._left_out()))

    def accuracy(self) -> float | None:
        if self.sizes["ungraded"] and not (self.sizes["pass"] or self.sizes["fail"]):
            return None
        return min(1.0, self._mass("pass"))

    def corrected_accuracy(self) -> tuple[float | None, Interval]:
        strata = [
            Stratum(
                self._mass(ruling),
                self.sizes[ruling],
                [
                    (label.accepted, self._weight(at) * self._masses[at])
                    for at, label in self._labels.items()
                    if self._answers[at].ruling == ruling
                ],
            )
            for ruling in SAMPLED
            if self.sizes[ruling]
        ]
        return post_stratified([*strata, Stratum(self._mass("error"), 1, [(False, 1)])])

    def disagreements(self) -> list[Disagreement]:
        """False passes first, since nobody reads passes. In each kind, the surest verdicts."""
        found = []
        for ruling, accepted in (("pass", False), ("fail", True)):
            wrong = [
                self._answers[at]
                for at, label in sorted(self._labels.items())
                if self._answers[at].ruling == ruling and label.accepted == accepted
            ]
            found += [
                Disagreement(a.case, a.repeat, accepted, _text(a.input), _text(a.output), a.reason)
                for a in nlargest(MOST_DISAGREEMENTS, wrong, key=_sureness)
            ]
        return found

    def warnings(self) -> list[str]:
        found = []
        if left_out := self._left_out():
            found.append(
                f"No trial that the graders {left_out[0]}ed has a label, so their error rates are "
                "unknown. Pick passes as well as failures with --sample."
            )
        elif self._lopsided:
            seen, sizes = self._seen, self.sizes
            found.append(
                f"The labels are on {seen['pass']:,} of "
                f"{pluralize(sizes['pass'], 'pass', 'passes')} but {seen['fail']:,} of "
                f"{pluralize(sizes['fail'], 'failure')}, so each is weighted by its verdict. That "
                "holds only if they were picked at random within each."
            )
        if ungraded := self.sizes["ungraded"]:
            why = next(a.reason for a in self._answers if a.ruling == "ungraded")
            how = "by their labels" if self._seen["ungraded"] else "both ways"
            found.append(
                f"{pluralize(ungraded, 'trial')} ungraded: left out of the error rates, and "
                f"counted {how} in the corrected accuracy. The first: {shorten(why, 300)}"
            )
        return found

    def _weight(self, at: int) -> float:
        if self._lopsided:
            ruling = self._answers[at].ruling
            return self.sizes[ruling] / self._seen[ruling]
        return self._labels[at].weight or 1.0

    def _mass(self, ruling: Ruling) -> float:
        pairs = zip(self._answers, self._masses, strict=True)
        return math.fsum(mass for answer, mass in pairs if answer.ruling == ruling)

    def _left_out(self) -> list[Ruling]:
        """Verdicts with no label, unless so rare that a fair sample may miss them."""
        graded = self.sizes["pass"] + self.sizes["fail"]
        return [
            ruling
            for ruling in SAMPLED[:2]
            if self.sizes[ruling] and not self._seen[ruling]
            if self._lopsided or self.sizes[ruling] > MOST_UNLABELLED * graded
        ]

    def _favours_a_verdict(self) -> bool:
        """Whether passes got more or fewer of the labels than a random pick would give them."""
        graded, seen = (counts["pass"] + counts["fail"] for counts in (self.sizes, self._seen))
        if not 0 < seen < graded:
            return False
        share = self.sizes["pass"] / graded
        spread = math.sqrt(seen * share * (1 - share) * (graded - seen) / (graded - 1))
        return abs(self._seen["pass"] - seen * share) > _BEYOND_CHANCE * spread + 0.5


def _sureness(answer: Answer) -> float:
    if answer.score is None:
        return 1.0
    return answer.score if answer.ruling == "pass" else 1 - answer.score


def _text(value: object) -> str:
    return shorten(str(value), 300) if isinstance(value, str) else preview(value, 300)
