"""Saves made-up data sets with Pydantic Evals, and its verdicts on them.

The task answers with its input. See scripts/write_peer_files.py.
"""

import json
from dataclasses import dataclass
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals import evaluators as e


@dataclass
class Polite(e.Evaluator):
    def evaluate(self, ctx):
        return True


def cases(answers, evaluators):
    return [
        Case(name=f"{name}-{n}", inputs=answer, expected_output=answers[0], evaluators=[evaluator])
        for name, evaluator in evaluators.items()
        for n, answer in enumerate(answers)
    ]


texts = cases(
    ["New York", "new york", "New  York", "In New York.", "NewxYork", "1e3", "no", 42],
    {
        "expected": e.EqualsExpected(),
        "equals": e.Equals("1e3"),
        "number": e.Equals(42.0),
        "contains": e.Contains("New York"),
        "dot": e.Contains("New.York"),
        "folded": e.Contains("NEW YORK", case_sensitive=False),
        "text": e.IsInstance("str"),
    },
)
structures = cases(
    [{"city": "Oslo", "n": 1e-05}, {"city": "Oslo"}, {"town": "Oslo"}, ["city"], ["a city"], [3]],
    {
        "expected": e.EqualsExpected(),
        "equals": e.Equals({"city": "Oslo"}),
        "part": e.Contains({"city": "Oslo"}),
        "key": e.Contains("city"),
        "item": e.Contains(3),
    },
)
checks = Dataset(
    name="checks", cases=texts, evaluators=[e.MaxDuration(timedelta(minutes=1, seconds=30))]
)
shapes = Dataset(name="shapes", cases=structures)
support = Dataset(
    name="support",
    cases=[
        Case(name="plain", inputs="Oslo", expected_output="Oslo", metadata={"level": "easy"}),
        Case(name="judged", inputs="Hi", expected_output="Hi", evaluators=[e.LLMJudge("Is kind")]),
        Case(inputs="Rome", expected_output="Rome", evaluators=[Polite()]),
        Case(name="open", inputs="Anything"),
    ],
    evaluators=[e.EqualsExpected()],
    report_evaluators=[e.ConfusionMatrixEvaluator()],
)
verdicts = {}
for dataset, name in ((checks, "checks.yaml"), (shapes, "shapes.yaml"), (shapes, "shapes.json")):
    dataset.to_file(f"written/{name}")
    report = Dataset.from_file(f"written/{name}").evaluate_sync(lambda given: given, progress=False)
    verdicts[name] = {c.name: all(a.value for a in c.assertions.values()) for c in report.cases}
for name in ("support.yaml", "support.json"):
    support.to_file(f"written/{name}", custom_evaluator_types=[Polite])
for schema in Path("written").glob("*_schema.json"):
    schema.unlink()
Path("written/verdicts.json").write_text(json.dumps(verdicts) + "\n")
Path("written/version.txt").write_text(f"pydantic-evals {version('pydantic-evals')}\n")
