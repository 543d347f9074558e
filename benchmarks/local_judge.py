"""Holds `entails`, plain matching and GPT-4 against people's labels of NQ301.

    python benchmarks/local_judge.py FOLDER

FOLDER holds NQ301_human.tsv, NQ301_gpt-4.tsv and the JSON Lines files with the references,
from github.com/ehsk/OpenQA-eval (Kamalloo, Dziri, Clarke and Rafiei, ACL 2023).
"""

import argparse
import csv
import json
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import goldgate


class Answer(NamedTuple):
    question: str
    text: str
    references: list[str]
    people: bool
    gpt4: bool


def verdicts(file: Path) -> list[tuple[tuple[str, str], bool]]:
    with file.open(encoding="utf-8", newline="") as lines:
        return [
            ((row["Question"], row["Model answer"]), row["Acceptable?"] == "Yes")
            for row in csv.DictReader(lines, delimiter="\t")
            if row["Acceptable?"]
        ]


def read_answers(folder: Path) -> list[Answer]:
    references = {
        row["question"]: row["answer"]
        for file in sorted(folder.glob("*.jsonl"), reverse=True)  # NQ301's own come last
        for row in map(json.loads, file.read_text(encoding="utf-8").splitlines())
    }
    gpt4 = dict(verdicts(folder / "NQ301_gpt-4.tsv"))
    return [
        Answer(*key, references[key[0]], label, gpt4[key])
        for key, label in verdicts(folder / "NQ301_human.tsv")
        if key in gpt4
    ]


def passes(grader: Any, answers: list[Answer]) -> list[bool]:
    cases = [
        {"id": str(n), "input": answer.question, "expected": answer.references}
        for n, answer in enumerate(answers)
    ]
    with TemporaryDirectory() as folder:
        recording = Path(folder, "traces.jsonl")
        traces = ({"case": str(n), "output": answer.text} for n, answer in enumerate(answers))
        recording.write_text("\n".join(map(json.dumps, traces)), encoding="utf-8")
        suite = goldgate.Suite(agent={"recorded": str(recording)}, cases=cases, graders=[grader])
        outcomes = {trial.case: trial.outcome for trial in suite.run(store=":memory:").trials}
    if unexpected := set(outcomes.values()) - {"pass", "fail"}:
        raise SystemExit(f"{grader} left trials as {', '.join(unexpected)}")
    return [outcomes[case["id"]] == "pass" for case in cases]


def figures(said: list[bool], people: list[bool]) -> list[float]:
    """Agreement, kappa, false pass rate and false fail rate."""
    table, total = Counter(zip(said, people, strict=True)), len(people)
    agreement = (table[True, True] + table[False, False]) / total
    passed, right = sum(said) / total, sum(people) / total
    chance = passed * right + (1 - passed) * (1 - right)
    return [
        agreement,
        (agreement - chance) / (1 - chance),
        table[True, False] / people.count(False),
        table[False, True] / people.count(True),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure `entails` against people's labels.")
    parser.add_argument("folder", type=Path, help="the NQ301 files")
    parser.add_argument("--model", help="another model for `entails`")
    args = parser.parse_args()
    answers = read_answers(args.folder)
    started = time.process_time()
    local = passes({"entails": {"model": args.model} if args.model else {}}, answers)
    seconds = time.process_time() - started
    rows = {
        "`one_of: {normalize: squad}`": passes({"one_of": {"normalize": "squad"}}, answers),
        "`contains: {require: any}`": passes({"contains": {"require": "any"}}, answers),
        "`entails`": local,
        "GPT-4": [answer.gpt4 for answer in answers],
    }
    print("| Grader | Agreement | Kappa | False pass | False fail |\n|---|---|---|---|---|")
    for name, said in rows.items():
        cells = figures(said, [answer.people for answer in answers])
        print(f"| {name} | {' | '.join(f'{cell:.3f}' for cell in cells)} |")
    print(f"\n{len(answers):,} answers; `entails` took {seconds:.0f} s of CPU time.")


if __name__ == "__main__":
    main()
