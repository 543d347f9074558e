"""Goldens of DeepEval, as `EvaluationDataset.save_as` writes them."""

from typing import Annotated, Any, Literal

import msgspec

from goldgate.core.shapes import Count, NonNegative, convert
from goldgate.core.text import pluralize
from goldgate.core.values import UntypedText, fingerprint, mappings
from goldgate.files.data_file import require_mapping
from goldgate.files.json_text import parse_json
from goldgate.files.spellings import fold_header
from goldgate.files.tables.headers import find_columns
from goldgate.formats.importers.base import Conversion, Options, Source
from goldgate.formats.importers.fields import make_free_tools, other_fields
from goldgate.formats.importers.leftovers import (
    IdAllocator,
    Leftovers,
    is_set,
    make_ungraded_trace,
    remember_secrets,
)
from goldgate.records.case import Case, ExpectedAction, User, escape_matchers
from goldgate.records.errors import BadInput
from goldgate.records.trace import Action, Trace, Usage

_DISTINCTIVE_KEYS = {"retrieval_context", "expected_tools"}
_JSON_CELLS = (
    *("tools_called", "expected_tools", "turns", "expectations"),
    *("additional_metadata", "custom_column_key_values"),
)
_JOINED = ("context", "retrieval_context")  # with a bar, in CSV and JSON Lines
_NOTES = ("comments", "source_file", "additional_metadata", "custom_column_key_values")
_CHECKS = ("expected_outcome", "expectations", "expected_labels")
_UNREAD = "no grader reads it, and the agent is not given it; it is in `metadata`"


class _GoldenTool(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    input_parameters: dict[str, Any] | None = None
    output: Any = None


class _GoldenTurn(msgspec.Struct):
    role: Literal["user", "assistant"]
    content: str
    tools_called: list[_GoldenTool] | None = None


class _Golden(msgspec.Struct):
    input: str | None = None
    scenario: str | None = None
    name: str | None = None
    actual_output: Any = None
    expected_output: Any = None
    tools_called: list[_GoldenTool] | None = None
    expected_tools: list[_GoldenTool] | None = None
    turns: list[_GoldenTurn] | None = None
    user_description: str | None = None
    token_cost: NonNegative | None = None
    input_token_count: Count | None = None
    output_token_count: Count | None = None


_KEYS = {fold_header(key): key for key in (*_Golden.__struct_fields__, *_JOINED, *_NOTES, *_CHECKS)}


class DeepEval:
    """Imports goldens: a recording if they have outputs, else cases for an agent."""

    description = "DeepEval goldens: input with expected_tools or retrieval_context, or a scenario"

    def detect(self, source: Source) -> bool:
        keys = set(map(_normalize_key, source.item_keys))
        single = {"input", "expected_output"} <= keys and not _DISTINCTIVE_KEYS.isdisjoint(keys)
        judged = "verdict" in find_columns(source.item_keys, {})  # a table of answers, then
        return (single or {"scenario", "turns", "expected_outcome"} <= keys) and not judged

    def convert(self, source: Source, options: Options) -> Conversion:
        leftovers, ids, pairs = Leftovers(source), IdAllocator(), []
        for index, row in enumerate(source.items("goldens")):
            with source.blame(index):
                record = _unpack(require_mapping(row, "a golden"))
                remember_secrets(record)
                golden = convert(record, _Golden)
                case = _make_case(golden, record, source.where(index), ids, leftovers)
                pairs.append((case, _make_trace(case.id, golden)))
        cases = [case for case, _ in pairs]
        conversion = _assume_graders(cases)
        if any(trace for _, trace in pairs):
            if missing := sum(trace is None for _, trace in pairs):
                conversion.notes.append(
                    f"No output, so ungraded, in {pluralize(missing, 'golden')}."
                )
            why = "the golden has no output"
            conversion.traces = [
                trace or make_ungraded_trace(case.id, why) for case, trace in pairs
            ]
            for case in cases:  # nobody is there to talk to a recording
                if case.user:
                    given = other_fields(
                        {"scenario": case.user.goal, "user": case.user.persona}, ()
                    )
                    case.input, case.user, case.turns = given, None, ()
        elif any(case.user for case in cases):
            conversion.notes.append(
                "A model plays the user of each scenario. Name it in the suite: "
                "`user: {model: openai/NAME}`."
            )
        return leftovers.finish(conversion)


def _assume_graders(cases: list[Case]) -> Conversion:
    """Return the suite with graders for what its cases expect, and a note on each."""
    graders = []
    notes = ["Goldens do not say which metrics grade them, so none is carried over."]
    if any(case.expected is not None for case in cases):
        graders.append("equals")
        notes.append(
            "`equals` is assumed, which wants `expected_output` to the letter. For free text, "
            "write `judge: openai/NAME` in its place."
        )
    if with_tools := [case for case in cases if case.actions is not None]:
        if len(with_tools) == len(cases):
            graders.append("actions")
        else:  # a golden with no `expected_tools` says nothing of calls, and may record none
            for case in with_tools:
                case.graders += ("actions",)
        notes.append(
            "`actions` is assumed for `expected_tools`. It is stricter than ToolCorrectnessMetric: "
            "parameters must match, and another call fails unless `tools` declares it a read."
        )
    return Conversion(cases=cases, graders=graders, notes=notes)


def _normalize_key(key: str) -> str:
    """Return the key that `expectedOutput` or a spreadsheet's `Expected output` stands for."""
    return _KEYS.get(fold_header(key), key)


def _unpack(row: dict[str, Any]) -> dict[str, Any]:
    """Return the golden as the JSON form has it, without what is empty."""
    record = {_normalize_key(key): value for key, value in row.items() if value is not None}
    for key, value in record.items():
        if key in _JOINED and isinstance(value, str):
            record[key] = value.split("|") if value else []
        elif key in _JSON_CELLS and isinstance(value, str):
            record[key] = _parse_text(value, key)
        elif isinstance(value, UntypedText) and not key.endswith(("_cost", "_count")):
            record[key] = str(value)
    for holder in (record, *mappings(record.get("turns"))):
        if isinstance(calls := holder.get("tools_called"), str):
            holder["tools_called"] = _parse_text(calls, "tools_called")
        for tool in _tools_in(holder):
            if "inputParameters" in tool:
                tool["input_parameters"] = tool.pop("inputParameters")
    return record


def _parse_text(text: str, key: str) -> Any:
    """Return the value of a field that was saved as JSON text. A note may be any text."""
    try:
        return parse_json(str(text)) if text.strip() else None
    except BadInput as error:
        if key in _NOTES or key in _CHECKS:
            return str(text)
        raise BadInput(error.cause, remedy="Save the goldens again.", path=(key,)) from None


def _tools_in(holder: dict[str, Any]) -> list[dict[str, Any]]:
    return mappings(holder.get("expected_tools")) + mappings(holder.get("tools_called"))


def _make_case(
    golden: _Golden, record: dict[str, Any], where: str, ids: IdAllocator, leftovers: Leftovers
) -> Case:
    if golden.input is None and not golden.scenario:
        raise BadInput("it has no 'input' and no 'scenario'", remedy="Give it one of them.")
    name = (golden.name or "").strip() or fingerprint(golden.input or golden.scenario)[:8]
    case = Case(ids.new(name), golden.input, golden.expected_output)
    if golden.expected_tools is not None:
        case.actions = [
            ExpectedAction(tool.name, escape_matchers(tool.input_parameters or {}))
            for tool in golden.expected_tools
        ]
        case.tools = make_free_tools(
            t.name for t in golden.expected_tools if not t.input_parameters
        )
    if golden.scenario:
        case.turns = tuple(turn.content for turn in golden.turns or () if turn.role == "user")
        case.user = User(goal=golden.scenario, persona=golden.user_description)
    why = "a model would have to judge it; see the `judge` grader"
    graders = [
        leftovers.add_check(where, f"`{k}`", why, record[k]) for k in _CHECKS if record.get(k)
    ]
    for tool in golden.expected_tools or ():
        if tool.output is not None:
            what = "an expected tool's `output`"
            graders.append(
                leftovers.add_check(where, what, "`actions` checks only calls", tool.output)
            )
    if not graders and case.expected is None and case.actions is None:
        graders.append(
            leftovers.add_check(where, "the answer", "the golden expects no output and no tool")
        )
    case.graders = tuple(graders)
    kept = {k: v for k, v in other_fields(record, _Golden.__struct_fields__).items() if is_set(v)}
    if record.get("persona") == {"characteristics": golden.user_description}:
        del kept["persona"]
    leftovers.add_unused(where, kept, (*_NOTES, *_CHECKS), _UNREAD)
    _list_details(record, where, leftovers)
    if any(turn.role != "user" for turn in golden.turns or ()) and not _make_trace(case.id, golden):
        leftovers.add(where, "the assistant's turns", "your agent says its own")
    case.metadata = kept or None
    return case


def _list_details(record: dict[str, Any], where: str, leftovers: Leftovers) -> None:
    turns = mappings(record.get("turns"))
    for turn in turns:
        leftovers.add_unused(
            where, turn, _GoldenTurn.__struct_fields__, "a turn keeps its text and tool calls"
        )
    for holder in (record, *turns):
        for tool in _tools_in(holder):
            leftovers.add_unused(
                where, tool, (*_GoldenTool.__struct_fields__, "type"), "an action has no such key"
            )


def _make_trace(case_id: str, golden: _Golden) -> Trace | None:
    turns = golden.turns or []
    # An opening line of the assistant's is part of the scenario, not an answer.
    answered = len(turns) > 1 and turns[-1].role == "assistant"
    output = turns[-1].content if answered else golden.actual_output
    if output is None and golden.tools_called is None:
        return None
    calls = [tool for turn in turns for tool in turn.tools_called or ()] or golden.tools_called
    actions = [Action(call.name, call.input_parameters or {}, call.output) for call in calls or ()]
    tokens = golden.input_token_count, golden.output_token_count
    usage = Usage(*tokens, cost=golden.token_cost)
    return Trace(
        case=case_id,
        output=output,
        messages=[{"role": turn.role, "content": turn.content} for turn in turns] or None,
        actions=None if calls is None else actions,
        usage=None if usage == Usage() else usage,
    )
