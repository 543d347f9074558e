"""Imports `promptfoo eval -o results.json` as a recording, with its verdicts as the labels."""

from collections import Counter, defaultdict
from typing import Any

import msgspec

from goldgate.core.shapes import Count, NonNegative, Positive, convert
from goldgate.core.text import pluralize, shorten
from goldgate.core.values import fingerprint
from goldgate.formats.importers.base import Conversion, Source
from goldgate.formats.importers.fields import other_fields
from goldgate.formats.importers.leftovers import (
    IdAllocator,
    Leftovers,
    is_set,
    make_ungraded_trace,
    remember_secrets,
)
from goldgate.formats.importers.promptfoo.config import name_case
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace
from goldgate.tracing.reported import read_usage

_PROVIDER_FAILED = 2
_BOOKKEEPING = ("id", "promptId", "tokenUsage", "metadata", "evaluationId", "traceId")
_FILE_KEYS = ("results", "config", "runtimeOptions", "evalId", "shareableUrl", "metadata", "vars")


class _GradingResult(msgspec.Struct, rename="camel"):
    passed: bool = msgspec.field(default=False, name="pass")
    reason: str | None = None
    assertion: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    component_results: "list[_GradingResult] | None" = None


class _TestCase(msgspec.Struct):
    description: str | None = None
    asserts: list[Any] | None = msgspec.field(default=None, name="assert")
    metadata: dict[str, Any] | None = None
    prompts: Any = None
    providers: Any = None


class _ResultRow(msgspec.Struct, rename="camel"):
    success: bool
    test_idx: Count
    prompt_idx: Count
    test_case: _TestCase
    provider: dict[str, Any]
    prompt: dict[str, Any]
    vars: dict[str, Any] = {}
    response: dict[str, Any] | None = None
    grading_result: _GradingResult | None = None
    failure_reason: int | None = None
    error: str | None = None
    score: float | None = None
    named_scores: dict[str, Any] | None = None
    latency_ms: NonNegative | None = None
    cost: NonNegative | None = None


class _ResultsConfig(msgspec.Struct):
    tests: Any = None


class _RuntimeOptions(msgspec.Struct):
    repeat: Positive = 1


class _ResultRows(msgspec.Struct):
    results: list[Any]


class _ResultsExport(msgspec.Struct, rename="camel"):
    results: _ResultRows
    config: _ResultsConfig = msgspec.field(default_factory=_ResultsConfig)
    runtime_options: _RuntimeOptions | None = None


def convert_results(source: Source) -> Conversion:
    """Return a recording, with a case for each test, prompt and provider."""
    leftovers = Leftovers(source)
    lines = isinstance(source.data, list)  # results.jsonl has the rows alone
    data = {"results": {"results": source.data}} if lines else source.data
    keys = () if lines else ("results", "results")
    remember_secrets(data.get("config"))
    with source.blame():
        file = convert(data, _ResultsExport)
    runs: dict[int, dict[int, tuple[_ResultRow, Trace]]] = defaultdict(dict)  # by test and column
    for index, record in enumerate(file.results.results):
        with source.blame(*keys, index):
            row, where = convert(record, _ResultRow), source.where(*keys, index)
            if row.prompt_idx in runs[row.test_idx]:
                cause = f"test {row.test_idx} has a second result for prompt {row.prompt_idx}"
                raise BadInput(cause, remedy="Import each run from a file of its own.")
            runs[row.test_idx][row.prompt_idx] = row, _make_trace(row, where, leftovers)
        leftovers.add_unused(where, record, (*_ResultRow.__struct_encode_fields__, *_BOOKKEEPING))
    columns = _name_columns(
        {n: row for run in runs.values() for n, (row, _) in sorted(run.items())}
    )
    tests = _group_repeats(runs, (file.runtime_options or _RuntimeOptions()).repeat)
    cases, traces, ids = [], [], IdAllocator()
    for repeats in tests:
        row, _ = next(iter(runs[repeats[0]].values()))
        name, test = ids.new(name_case(row.test_case.description, row.vars)), row.test_case
        for column in sorted(runs[repeats[0]] if test.prompts or test.providers else columns):
            tags = columns[column]
            case_id = ids.new("/".join([name, *tags.values()])) if tags else name
            case = Case(case_id, row.vars, metadata=test.metadata or None)
            case.tags = tuple(f"{kind}:{label}" for kind, label in tags.items())
            cases.append(case)
            for number in repeats:
                if column in runs[number]:
                    traces.append(msgspec.structs.replace(runs[number][column][1], case=case_id))
                else:
                    traces.append(
                        _missing_trace(case_id, f"{source.label}, test {case_id}", leftovers)
                    )
    planned = file.config.tests if isinstance(file.config.tests, list) else []
    # promptfoo numbers its tests from 0, so a hole shows even where they are in another file.
    if cases and (len(tests) < len(planned) or max(runs) >= len(runs)):
        cases.append(Case(ids.new("tests not run")))
        traces.append(_missing_trace(cases[-1].id, source.where("config", "tests"), leftovers))
    why = "the labels hold their verdicts; import the configuration to grade new answers"
    leftovers.add(source.label, "prompts, providers and assertions", why)
    leftovers.add_unused(source.label, data, _FILE_KEYS)
    rows = [row for run in runs.values() for row, _ in run.values()]
    notes = [
        f"promptfoo passed {sum(r.success for r in rows):,} of {pluralize(len(rows), 'result')}."
    ]
    if lines:
        notes.append("JSON Lines does not say whether the run finished, so check that number.")
    if len(columns) > 1:
        notes.append("Each test is a case for each prompt and provider. Choose some with --tag.")
    comments = {"graders": "Takes promptfoo's verdict as the grade."}
    return leftovers.finish(
        Conversion(cases=cases, traces=traces, graders=["label"], comments=comments, notes=notes)
    )


def _missing_trace(case_id: str, where: str, leftovers: Leftovers) -> Trace:
    leftovers.add(where, "a planned result", "the file lacks it, so it is ungraded")
    return make_ungraded_trace(
        case_id, "promptfoo stopped before this, or was told to leave it out"
    )


def _name_columns(rows: dict[int, _ResultRow]) -> dict[int, dict[str, str]]:
    """Return, for each pair of a prompt and a provider, the names that tell it from the others."""
    named = {
        column: {
            "prompt": _slug(row.prompt.get("label")),
            "provider": _slug(
                str(row.provider.get("label") or row.provider.get("id")).split("?")[0]
            ),
        }
        for column, row in rows.items()
    }
    varied = [k for k in ("prompt", "provider") if len({n[k] for n in named.values()}) > 1]
    return {column: {kind: names[kind] for kind in varied} for column, names in named.items()}


def _slug(label: Any) -> str:
    """Return a label that is fit for a tag. A prompt with no label goes by its whole text."""
    text = str(label)
    plain = "-".join(shorten(text, 40).translate(str.maketrans(",;|{}[]*?", " " * 9)).split())
    return plain if plain == text else f"{plain}-{fingerprint(text)[:4]}"


def _group_repeats(
    runs: dict[int, dict[int, tuple[_ResultRow, Trace]]], repeat: int
) -> list[list[int]]:
    """Return the numbers of each test, since promptfoo numbers each repeat as a test of its own."""
    seen: Counter[str] = Counter()
    tests: dict[tuple[str, int], list[int]] = defaultdict(list)
    for number in sorted(runs):
        row, _ = next(iter(runs[number].values()))
        key = fingerprint([row.test_case.description, row.test_case.asserts, row.vars])
        tests[key, seen[key] // repeat].append(number)
        seen[key] += 1
    return list(tests.values())


def _make_trace(row: _ResultRow, where: str, leftovers: Leftovers) -> Trace:
    response, grading = row.response or {}, row.grading_result or _GradingResult()
    parts = grading.component_results or []
    verdicts = [
        {"type": (part.assertion or {}).get("type"), "pass": part.passed, "reason": part.reason}
        for part in parts
    ]
    kept = {"prompt": row.prompt.get("raw"), "score": row.score, "scores": row.named_scores}
    trace = Trace(output=response.get("output"), label=row.success)
    trace.metadata = {k: v for k, v in (kept | {"assertions": verdicts}).items() if is_set(v)}
    if row.latency_ms is not None:
        trace.seconds = row.latency_ms / 1000
    if isinstance(used := response.get("tokenUsage"), dict):
        spelt = {"prompt_tokens": used.get("prompt"), "completion_tokens": used.get("completion")}
        trace.usage = read_usage(spelt | {"tokens": used.get("total"), "cost": row.cost})
    elif row.cost:
        trace.usage = read_usage({"cost": row.cost})
    read = ("output", "error", "tokenUsage", "cost", "raw", "cached", "latencyMs", "isRefusal")
    leftovers.add_unused(
        where, {f"response.{k}": v for k, v in other_fields(response, read).items()}, ()
    )
    failed = [part for part in parts if not part.passed]
    if row.failure_reason == _PROVIDER_FAILED or (row.error and not row.grading_result):
        trace.error, trace.label = row.error or "the provider failed", None
    elif row.success and not row.test_case.asserts:
        trace.label = None
        leftovers.add(where, "a pass with no assertion", "nothing was checked, so it is ungraded")
    elif not row.success and failed and all((p.metadata or {}).get("graderError") for p in failed):
        trace.label = None
        leftovers.add(
            where, "a failure of promptfoo's judge", "it is no verdict, so it is ungraded"
        )
    return trace
