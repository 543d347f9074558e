"""The page of metrics. The catalog says which exist, and each must have its meaning here."""

from collections.abc import Iterable, Iterator

from goldgate.metrics import catalog
from scripts.reference.markdown import paragraph, table

MEANINGS = {
    "cases": "How many cases ran.",
    "trials": "How many trials ran.",
    "accuracy": "The share with the outcome `pass`.",
    "false_positive_rate": "The share with `fail`: a wrong answer or action.",
    "abstain_rate": "The share with `abstain`: escalated where an answer was expected.",
    "error_rate": "The share with `error`: the agent crashed or timed out.",
    "ungraded_rate": "The share with `ungraded`: a grader, a sandbox or the agent's provider "
    "failed. These five shares add up to 1.",
    "escalation_rate": "The share escalated, rightly or not.",
    "precision": "Of the answers with the suite's `positive_class`, the share that were right. "
    "Without that key, the mean over every expected or answered label; one never right has 0.",
    "recall": "Of the trials that expect that class, the share that answered it; or the mean over "
    "those labels.",
    "f1": "The harmonic mean of those two; or the mean of each label's own.",
    "mean_seconds": "The agent's time for a trial.",
    "p95_seconds": "The shortest measured time that 95% of trials stay within; not interpolated.",
    "mean_first_token_seconds": "The wait for the first text of a "
    "[streamed](../retrieval.md) answer; in a conversation, its longest.",
    "p95_first_token_seconds": "The same wait, which 95% of trials stay within.",
    "mean_tokens": "The agent's tokens in a trial.",
    "mean_messages": "The messages in a trial.",
    "mean_cost": "The agent's cost for a trial.",
    "pass^K": "The chance that all of K repeats pass. With c passes in n trials, it is "
    "C(c, K) / C(n, K).",
    "pass@K": "The chance that at least one of K repeats passes: 1 - C(n - c, K) / C(n, K).",
    "CLASS.precision": "Attempted actions of the class that match an expected one, one-to-one, "
    "over attempted. A denied or failed action was still attempted.",
    "CLASS.recall": "Matched actions over expected ones.",
    "CLASS.missed_action_rate": "Expected actions with no match, over expected ones.",
    "CLASS.trigger_recall": "Of trials that expect an action of the class, those that attempted "
    "any.",
    "false_approval_rate": "Approval requests approved unmodified, over all requests.",
    "judge_tokens": "The judges' total, apart from the agent's. A cached reply is 0.",
    "judge_cost": "The same for cost. An unknown price makes it `null`.",
    "judge_disagreement": "Of trials with several usable votes, the share in which they differed.",
    "corrected_accuracy": "Accuracy, corrected for the errors of a "
    "[calibrated](../judges.md#measure-a-judge) judge. It takes no limit.",
    "GRADER": "The share of trials that a grader with a `name` passes. A trial with no answer "
    "counts against it. The name of another metric keeps its own meaning.",
    "fields.f1": "With `fields.precision` and `fields.recall`: of all the values in "
    "[records](../documents.md#grade-a-record). `fields.FIELD.f1` and the like are of one field.",
    "GRADER.SCORE": "The mean of a grader's named score, such as `rubric.clarity`. `GRADER` is "
    "the grader's `name`.",
    "GRADER.SCORE.p95": "The value that 95% of trials stay within. Any score's takes a limit, and "
    "it is shown where lower is better.",
    "pairwise.win": "The share of answers that were better than the other version's.",
    "pairwise.tie": "The share that were neither better nor worse.",
    "pairwise.loss": "The share that were worse.",
}


def page() -> Iterator[str]:
    yield "# Metrics"
    yield paragraph(
        """These are the names that `gate.min` and `gate.max` take, and the keys of `metrics` in
        `--json`. Shares run from 0 to 1. An unknown metric is `null`, and a limit on it is
        inconclusive. [Verdicts](verdicts.md#metrics) says when that happens, and
        [Methods](../benchmarks.md#intervals) says how the intervals are made."""
    )
    yield "## Every run"
    yield paragraph(
        """Each figure is taken within a case first and then over cases, so a case with many trials
        weighs no more than a case with one."""
    )
    yield _table([*catalog.NAMES, "pass^K", "pass@K"])
    yield "## Runs with actions"
    yield "`CLASS` is a risk class, such as `money_movement`. See [Tools](../tools.md)."
    yield _table([*(f"CLASS.{name}" for name in catalog.CLASS_METRICS), catalog.FALSE_APPROVALS])
    yield "## Runs with judges or named scores"
    matches = [f"pairwise.{result}" for result in catalog.MATCH_RESULTS]
    scores = ["GRADER", "GRADER.SCORE", f"GRADER.SCORE{catalog.P95}", "fields.f1"]
    yield _table([*catalog.JUDGE_METRICS, catalog.CORRECTED, *scores, *matches])


def _table(names: Iterable[str]) -> str:
    return table(["Metric", "Meaning"], [[f"`{name}`", MEANINGS[name]] for name in names])
