"""Measures how often the corrected accuracy's interval holds, and how narrow it is.

    .venv/bin/python benchmarks/calibration.py DATA/nq301

The folder holds NQ301_gpt-4.tsv and NQ301_human.tsv from ehsk/OpenQA-eval. GPT-4 is the judge, and
each draw shows only a few of the people's labels. It is seeded.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import fmean

from goldgate.calibration.agreement import LabelledAnswers
from goldgate.calibration.labels import read_labels
from goldgate.calibration.records import AnswerLabel, GradedAnswer
from goldgate.files.tables.reading import read_table
from goldgate.stats.correction import Stratum, draw, post_stratified

Draw = Callable[[int], dict[int, AnswerLabel]]


def judged_and_labelled(folder: Path) -> tuple[list[GradedAnswer], list[bool]]:
    answers = []
    for place, row in ((row.place, row.data) for row in read_table(folder / "NQ301_gpt-4.tsv")):
        if verdict := row["Acceptable?"]:
            asked, said = row["Question"], row["Model answer"]
            verdict = "pass" if verdict == "Yes" else "fail"
            answers.append(GradedAnswer(place, 0, asked, None, said, None, None, verdict))
    found = sorted(read_labels(folder / "NQ301_human.tsv").labels(answers).found.items())
    return [answers[at] for at, _ in found], [label.accepted for _, label in found]


def measure(answers: list[GradedAnswer], truth: list[bool], size: int, draws: int) -> None:
    groups = [[at for at, a in enumerate(answers) if a.verdict == r] for r in ("pass", "fail")]

    def at_random(seed: int) -> dict[int, AnswerLabel]:
        return {at: AnswerLabel(truth[at]) for at in Random(seed).sample(range(len(truth)), size)}

    def by_verdict(seed: int) -> dict[int, AnswerLabel]:
        drawn = draw(groups, size, seed)
        taken = [sum(own == group for own, _ in drawn) for group in (0, 1)]
        return {at: AnswerLabel(truth[at], len(groups[own]) / taken[own]) for own, at in drawn}

    def corrected(pick: Draw) -> list[tuple[float, float]]:
        return [
            LabelledAnswers(answers, pick(seed)).corrected_accuracy()[1] for seed in range(draws)
        ]

    # The labels alone get the finite-population correction too, so the gain is the judge's.
    alone = [
        post_stratified([Stratum(1, len(truth), [(truth[at], 1) for at in at_random(seed)])])[1]
        for seed in range(draws)
    ]
    people, plain = fmean(truth), fmean(high - low for low, high in alone)
    for name, intervals in (
        ("Random labels alone", alone),
        ("Random labels and the judge", corrected(at_random)),
        ("`--sample` and the judge", corrected(by_verdict)),
    ):
        held = fmean(low <= people <= high for low, high in intervals)
        width = fmean(high - low for low, high in intervals)
        print(f"| {size} | {name} | {held:.1%} | {width:.3f} | {1 - width / plain:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labels", type=int, nargs="+", default=[30, 150])
    parser.add_argument("--draws", type=int, default=1000)
    options = parser.parse_args()
    answers, truth = judged_and_labelled(options.folder)
    print(f"{len(truth):,} answers, {fmean(truth):.1%} right by people; {options.draws:,} draws\n")
    print("| Labels | Method | Holds the people's figure | Mean width | Narrower by |")
    print("|---|---|---|---|---|")
    for size in options.labels:
        measure(answers, truth, size, options.draws)


if __name__ == "__main__":
    main()
