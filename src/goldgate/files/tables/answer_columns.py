"""Tells which column of a table of answers is which."""

import re

from goldgate.core.text import format_names
from goldgate.files.spellings import fold_header
from goldgate.records.errors import BadInput, suggest

# Likeliest first. A plain `answer` is missing here: it is the reference in some tables and the
# agent's answer in others, so it takes whichever part is left.
_USUAL_NAMES = {
    "question": "question, prompt, query, input, user_input, user_prompt, user_question, problem",
    "answer": "prediction, model_answer, predicted_answer, agent_answer, generated_answer, "
    "actual_answer, actual_output, model_output, model_response, agent_output, agent_response, "
    "output, response, completion, generation, predicted, actual",
    "reference": "reference, references, reference_answer, reference_answers, dataset_answer, "
    "expected, expected_answer, expected_answers, expected_output, ground_truth, gold, "
    "gold_answer, gold_answers, golden_answer, correct_answer, target, ideal, answers",
    "verdict": "verdict, correct, is_correct, acceptable, passed, pass, success, judgment, "
    "judgement, human_label, label, grade",
    "seconds": "seconds, duration_seconds, latency_seconds, elapsed_seconds, time_seconds, "
    "duration_s, latency_s, time_s, duration_ms, latency_ms, elapsed_ms, time_ms, duration, "
    "latency, elapsed",
    "id": "id, case_id, question_id, qid, case",
    "repeat": "repeat, trial, epoch",
    "tags": "tags, tag",
}
_NAMES = {role: names.split(", ") for role, names in _USUAL_NAMES.items()}
KNOWN_HEADERS = ("answer", *(name for names in _NAMES.values() for name in names))


def in_milliseconds(header: str) -> bool:
    return bool(re.search(r"(?i:[\W_](ms|millis\w*))\W*$|[a-z]Ms$", header))


def find_columns(headers: list[str], named: dict[str, str]) -> dict[str, str]:
    """The header for each role that the table has. `named` is the user's word; "" means none."""
    found = {role: _named_header(name, headers, role) for role, name in named.items() if name}
    free = {fold_header(h): h for h in reversed(headers) if h not in found.values()}
    for role, names in _NAMES.items():
        usual = next((name for name in map(fold_header, names) if name in free), None)
        if usual and role not in named:
            found[role] = free.pop(usual)
    if "answer" in free:
        judged = "reference" in found or "verdict" in found
        role = "answer" if judged and "answer" not in {*found, *named} else "reference"
        if role not in {*found, *named}:
            found[role] = free["answer"]
    return {role: found[role] for role in _NAMES if role in found}


def _named_header(name: str, headers: list[str], role: str) -> str:
    if name in headers:
        return name
    alike = [header for header in headers if fold_header(header) == fold_header(name)]
    if len(alike) == 1 and fold_header(name):
        return alike[0]
    raise BadInput(
        f"--{role}-column names '{name}', but the columns are {format_names(headers, 12)}",
        remedy=suggest(name, headers),
    )
