"""Saves made-up goldens with DeepEval, and its verdicts. See scripts/write_peer_files.py."""

import json
from importlib.metadata import version
from pathlib import Path

from deepeval.dataset import ConversationalGolden, EvaluationDataset, Golden, Persona
from deepeval.metrics import ExactMatchMetric
from deepeval.test_case import LLMTestCase, ToolCall, Turn

refund = ToolCall(name="refund", input_parameters={"order": "A1"})
goldens = [
    Golden(
        name="capital",
        input="Capital of France?",
        expected_output="Paris",
        context=["France is in Europe.", "Its capital is Paris."],
        additional_metadata={"level": "easy"},
        comments="From the quiz",
    ),
    Golden(name="sum", input="What is 6 x 7?", expected_output="42"),
    Golden(
        name="refund",
        input='Refund "A1",\nplease',
        expected_output="Done",
        expected_tools=[refund],
    ),
    Golden(input="Tell me about Zürich.", context=["Zürich lies on a lake."]),
]
answered = [
    golden.model_copy(update=update)
    for golden, update in zip(
        goldens,
        [
            {"actual_output": "paris", "retrieval_context": ["Paris is large.", "So is Lyon."]},
            {"actual_output": "42"},
            {"actual_output": "Done", "tools_called": [refund.model_copy(update={"output": "ok"})]},
        ],
        strict=False,
    )
]
simulated = ConversationalGolden(
    name="return",
    scenario="Wants to return order A17.",
    expected_outcome="The order is refunded.",
    persona=Persona(characteristics="Terse."),
    turns=[Turn(role="user", content="Hello")],
)
held = simulated.model_copy(
    update={
        "turns": [
            Turn(role="user", content="Refund A1"),
            Turn(role="assistant", content="Done", tools_called=[refund]),
        ]
    }
)
sets = {"goldens": goldens, "answered": answered, "simulated": [simulated], "held": [held]}
for name, members in sets.items():
    for kind in ("json", "jsonl", "csv"):
        EvaluationDataset(goldens=members).save_as(kind, "written", name)
verdicts = {
    g.name: ExactMatchMetric().measure(
        LLMTestCase(
            input=g.input, actual_output=g.actual_output, expected_output=g.expected_output
        ),
        _show_indicator=False,
    )
    == 1
    for g in answered
}
Path("written/verdicts.json").write_text(json.dumps(verdicts) + "\n")
Path("written/version.txt").write_text(f"deepeval {version('deepeval')}\n")
