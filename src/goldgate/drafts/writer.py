"""Asks a model for variations of one case, and makes marked drafts of its reply."""

import re
from typing import Any

from goldgate.cli.asking import MODEL_LABELLED, MOST_CHARACTERS
from goldgate.core.text import format_names, preview
from goldgate.core.values import encode, fingerprint, json_in_text, to_data
from goldgate.files.json_text import parse_json
from goldgate.graders.bound import build_grader
from goldgate.graders.judges.prompts import RULES, PromptSection, render_sections
from goldgate.llm.models import Models
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.models import ModelFailed, ModelSettings, Prompt, Reply
from goldgate.records.trace import Usage
from goldgate.suite.cases.case_file import Entry
from goldgate.suite.cases.entries import make_case
from goldgate.suite.config import SuiteConfig

_TASKS = {
    "paraphrase": "paraphrases of it: the same request and the same facts, as other people would "
    'put them, so that the same response is still right. Each has the one key "input".',
    "edge": "edge cases near it: a boundary value, a missing or conflicting fact, an odd but "
    "plausible form. Each has the same keys as CASE, with the values that are right for the new "
    "input. An action names every argument of its call. Rely on no fact or tool that is not shown.",
}
KINDS = tuple(_TASKS)
_SYSTEM = """\
CASE is a test of an AI agent: its "input", and perhaps the "expected" answer, the "actions" \
that it should take, and whether it should "escalate" to a person. SETTING is what its tools hold. \
Write {number} {task} Keep the form of the input: text stays text, and an object keeps its keys.

{rules}

Reply with one JSON object and nothing else, whose key "drafts" holds the list."""
# What a draft does not take over: it is nobody's golden case, and no person has timed it.
_NOT_INHERITED = ("id", "golden", "human_seconds", "metadata")


class DraftWriter:
    """Asks a model for drafts, and keeps account of its failures and its usage."""

    def __init__(
        self, config: SuiteConfig, models: Models, model: ModelSettings, number: int
    ) -> None:
        self._settings, self._models, self._model = config.settings, models, model
        self._number = number
        self._fixtures = {case.id: case.fixture or case.fixtures for case in config.cases().cases}
        self.failures: list[dict[str, str]] = []
        self.spent: list[Usage] = []

    async def write(self, job: tuple[Case, str]) -> list[Entry]:
        """Return the drafts of one kind for one case, or none if the model failed."""
        case, kind = job

        def find_fault(reply: Reply) -> str | None:
            try:
                self._read_reply(reply, case, kind)
            except BadInput as error:
                return error.cause
            return None

        try:  # not cached: asking again is how one gets more
            reply = await self._models.ask(
                self._model, self._make_prompt(case, kind), accept=find_fault
            )
        except ModelFailed as error:
            self.spent += filter(None, [error.usage])
            self.failures.append({"case": case.id, "kind": kind, "error": str(error)})
            return []
        self.spent.append(reply.usage)
        return self._read_reply(reply, case, kind)

    def _make_prompt(self, case: Case, kind: str) -> Prompt:
        written = to_data(case)
        tools = to_data(self._settings.tools | (case.tools or {}))
        exhibits = [
            PromptSection(
                "CASE",
                [{key: written[key] for key in _edge_keys(case)} | {"escalate": case.escalate}],
            ),
            PromptSection(
                "SETTING", [{"tools": _describe_tools(tools), "state": self._fixtures[case.id]}]
            ),
        ]
        system = _SYSTEM.format(number=self._number, task=_TASKS[kind], rules=RULES)
        shown = render_sections(exhibits, MOST_CHARACTERS).text
        return Prompt([{"role": "system", "content": system}, {"role": "user", "content": shown}])

    def _read_reply(self, reply: Reply, case: Case, kind: str) -> list[Entry]:
        if reply.stop in ("length", "refusal"):
            raise BadInput("it was cut off" if reply.stop == "length" else "it was a refusal")
        found = parse_json(json_in_text(reply.text))
        drafts = found.get("drafts") if isinstance(found, dict) else None
        if not (drafts and isinstance(drafts, list) and all(type(d) is dict for d in drafts)):
            raise BadInput(f"it had no list of drafts: {preview(reply.text)}")
        return [self._make_draft(each, case, kind) for each in drafts[: self._number]]

    def _make_draft(self, given: Entry, case: Case, kind: str) -> Entry:
        """Return the draft's entry. The model sets only what it was asked for, and never code."""
        keys = _edge_keys(case) if kind == "edge" else ["input"]
        own = {key: given.get(key) for key in keys}
        if lacking := [key for key, value in own.items() if value is None]:
            raise BadInput(f"a draft had no {format_names(lacking)}")
        if _shape_of(own["input"]) != _shape_of(case.input):
            raise BadInput(f"a draft's input had another form: {preview(own['input'])}")
        if extra := [key for key in _keys(own.get("expected")) if key not in _keys(case.expected)]:
            raise BadInput(f"a draft expected keys that its case does not: {format_names(extra)}")
        if re.search(rb'"\$?python":', encode([own.get("expected"), own.get("actions")])):
            raise BadInput("a draft named a Python function")
        entry = {key: value for key, value in to_data(case).items() if key not in _NOT_INHERITED}
        if kind == "edge":
            entry.pop("escalate", None)
            nothing_else_grades = "expected" not in own and case.reference is None
            if given.get("escalate") is True or (case.escalate and nothing_else_grades):
                own["escalate"] = True
        if own.get("escalate") and "graders" in entry:  # there is no answer for them to grade
            entry["graders"] = [g for g in entry["graders"] if build_grader(g)[1].role != "answer"]
        tags = [tag for tag in case.tags if (kind, tag) != ("edge", "happy_path")]
        entry = {"id": f"{case.id}-{kind}-{fingerprint(own['input'])[:6]}"} | entry | own
        if kind == "edge":
            tags.append("edge")
        entry["tags"] = list(dict.fromkeys([*tags, MODEL_LABELLED]))
        origin = {"model": self._model.model, "source": case.id, "kind": kind}
        entry["metadata"] = {"drafted": origin}
        make_case(entry)
        return entry


def _edge_keys(case: Case) -> list[str]:
    """Return what a model writes for an edge case. A reference function needs no answer."""
    keys = ["input"]
    if case.expected is not None and case.reference is None:
        keys.append("expected")
    if case.actions is not None:
        keys.append("actions")
    return keys


def _describe_tools(tools: dict[str, Entry]) -> dict[str, Entry]:
    """Return the tools without where each runs, which may hold an address and its headers."""
    shown = ("description", "parameters", "returns", "when", "sequence")
    return {name: {key: tool[key] for key in shown if key in tool} for name, tool in tools.items()}


def _shape_of(given: Any) -> Any:
    if isinstance(given, dict):
        return sorted(given)  # they are the agent's parameters
    return isinstance(given, list)


def _keys(value: Any) -> list[str]:
    return list(value) if isinstance(value, dict) else []
