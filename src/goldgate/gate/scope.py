"""The trials that a threshold is about, and what their metrics might have been."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec.structs import replace

from goldgate.core.text import format_names, pluralize
from goldgate.metrics.actions import action_extremes, in_doubt
from goldgate.metrics.catalog import (
    AMOUNTS,
    DISAGREEMENT,
    JUDGE_TOTALS,
    LABEL_METRICS,
    class_metric,
    is_about_actions,
    is_share,
    repeats_in,
)
from goldgate.metrics.measure import label_fields, measure_sample, pass_chance
from goldgate.metrics.sample import Sample, cut_short
from goldgate.metrics.scores import (
    disagreement_extremes,
    lacks_score,
    lacks_votes,
    score_extremes,
    was_skipped,
)
from goldgate.records.results import Figures
from goldgate.records.trial import NO_ANSWER, Trial


class Scope:
    """The whole run or one slice. Its trials are only gathered if `measured` is not enough."""

    def __init__(
        self, measured: Figures, gather: Callable[[], Sequence[Trial]], positive: str | None
    ) -> None:
        self._measured = measured
        self._gather = gather
        self._positive = positive

    @cached_property
    def trials(self) -> Sequence[Trial]:
        return self._gather()

    @cached_property
    def ungraded(self) -> int:
        if not self._measured.get("ungraded_rate"):
            return 0
        return sum(trial.outcome == "ungraded" for trial in self.trials)

    def _is_score(self, name: str) -> bool:
        """A score may be named like a risk class's metric, as in python.recall."""
        if class_metric(name):
            return any(name in trial.scores for trial in self.trials)
        return "." in name

    def value(self, name: str) -> float | None:
        if (
            name in JUDGE_TOTALS
            and name not in self._measured
            and self.trials
            and not self.ungraded
        ):
            return 0  # no trial needed a judge
        if name in self._measured or not repeats_in(name):
            return self._measured.get(name)
        return pass_chance(Sample(self.trials), name)[0]

    def doubt(self, name: str) -> str:
        """The trials that leave the metric open, in words."""
        if self._is_score(name):
            lacking = [trial for trial in self.trials if lacks_score(trial, name)]
            if any(trial.outcome == "fail" and was_skipped(trial, name) for trial in lacking):
                return f"{pluralize(len(lacking), 'trial')} not judged (see the grader's `always`)"
            return pluralize(len(lacking), "ungraded trial")
        if name == DISAGREEMENT:
            return pluralize(sum(map(lacks_votes, self.trials)), "ungraded trial")
        if not is_about_actions(name):
            return pluralize(self.ungraded, "ungraded trial")
        return pluralize(sum(in_doubt(t, name) for t in self.trials), "unseen or ungraded trial")

    def basis(self, name: str) -> str:
        """Returns what the metric is of, where that is not every trial's whole answer."""
        if name in LABEL_METRICS and (fields := label_fields(self.trials)):
            return f" (of the field {format_names(fields)})"
        if not self._is_score(name):
            return ""
        unscored = sum(
            not (name in trial.scores or was_skipped(trial, name) or lacks_score(trial, name))
            for trial in self.trials
        )
        return (
            f" (leaving out {pluralize(unscored, 'trial')} with no such score)" if unscored else ""
        )

    def possible_values(self, name: str) -> list[float | None]:
        """The metric for each way in which the ungraded trials might have ended."""
        if self._is_score(name):
            return score_extremes(self.trials, name)
        if name == DISAGREEMENT:
            return [None] if self.value(name) is None else disagreement_extremes(self.trials)
        if is_about_actions(name):
            seen = any(trial.conduct and trial.conduct.seen for trial in self.trials)
            if not (seen and any(in_doubt(trial, name) for trial in self.trials)):
                return [self.value(name)]
            return action_extremes(Sample(self.trials), name)
        if not self.ungraded or not is_share(name) or name == "ungraded_rate":
            return [self.value(name)]
        return [ending.value(name) for ending in self._endings]

    def why_unknown(self, name: str) -> str:
        if not self.trials:
            return "no trial ran"
        if self._is_score(name):
            return "no graded trial has this score"
        if name == DISAGREEMENT:
            return "no trial had two usable votes"
        if name in JUDGE_TOTALS and name not in self._measured:
            return "no judge finished"
        if name == "judge_cost":
            return "a judge's price or usage is not known; a price can be set under `prices`"
        if name in JUDGE_TOTALS:
            return "a judge's server did not report its usage"
        if is_about_actions(name):
            return self._why_no_actions(name)
        if k := repeats_in(name):
            fewest = Sample(self.trials).fewest_repeats
            return f"it needs {k:,} repeats of every case, and one has only {fewest:,}"
        if name in LABEL_METRICS:
            if all(trial.expected is None for trial in self.trials):
                return "no case has an expected label"
            if bare := list(dict.fromkeys(t.case for t in self.trials if t.expected is None)):
                return (
                    f"no `equals` or `one_of` gives a label to {format_names(bare)}. Grade every "
                    "case with one, or tag those that are and set this limit under gate.slices"
                )
            who = "the agent never answered" if name == "precision" else "no case expects"
            return f"{who} the positive class, {self._positive}"
        field = AMOUNTS[name]
        known = sum(getattr(trial, field) is not None for trial in self.trials)
        if known == len(self.trials):
            return f"the reported {field} cannot be added up"
        who = f"only {known:,} of {pluralize(len(self.trials), 'trial')}" if known else "no trial"
        return f"{who} reported its {field}"

    def _why_no_actions(self, name: str) -> str:
        conducts = [trial.conduct for trial in self.trials if trial.conduct]
        if conducts and not any(conduct.seen for conduct in conducts):
            return "nothing shows what the agent did: call tools through ctx, or report them"
        if (parts := class_metric(name)) is None:
            return "no approval was requested"
        if all(conduct.classes is None for conduct in conducts):
            return "no case has `actions`"
        who = "the agent attempted no" if parts[1] == "precision" else "no case expects any"
        return f"{who} {parts[0]} action"

    @cached_property
    def _endings(self) -> list["Scope"]:
        endings = [_passed, self._failed]
        # Where the agent itself never finished, it might also have crashed or escalated.
        if any(trial.outcome == "ungraded" and cut_short(trial) for trial in self.trials):
            endings += [_crashed, _escalated, _answered_a_new_label]
        return [self._supposing(ending) for ending in endings]

    def _supposing(self, ending: Callable[[Trial], Trial]) -> "Scope":
        trials = [ending(t) if t.outcome == "ungraded" else t for t in self.trials]
        return Scope(
            measure_sample(Sample(trials), self._positive)[0], lambda: trials, self._positive
        )

    @cached_property
    def _costliest_mistakes(self) -> list[str]:
        """The wrong answers that hurt most: the positive class, else the rarest labels."""
        if self._positive is not None:
            return [self._positive]
        right = Counter(t.expected for t in self.trials if t.expected and t.expected == t.answered)
        return [label for label, _ in right.most_common()[:-3:-1]]

    def _failed(self, trial: Trial) -> Trial:
        answered = trial.answered
        if answered in (None, NO_ANSWER, trial.expected):
            wrong = (label for label in self._costliest_mistakes if label != trial.expected)
            answered = next(wrong, NO_ANSWER)
        return replace(trial, outcome="fail", answered=answered)


def _passed(trial: Trial) -> Trial:
    return replace(trial, outcome="pass", answered=trial.expected)


def _answered_a_new_label(trial: Trial) -> Trial:
    answered = f"(unknown answer to {trial.case})" if cut_short(trial) else trial.answered
    return replace(trial, outcome="fail", answered=answered)


def _crashed(trial: Trial) -> Trial:
    return replace(trial, outcome="error", answered=None) if cut_short(trial) else _passed(trial)


def _escalated(trial: Trial) -> Trial:
    if not cut_short(trial):
        return _passed(trial)
    return replace(trial, outcome="abstain", escalated=True, answered=None)
