"""Lays a conversion out as the files of a suite."""

import re
from collections.abc import Iterable
from typing import Any

from goldgate.core.text import format_names, pluralize
from goldgate.core.values import encode, non_default_fields, to_json
from goldgate.files.yaml_writer import comment, dump
from goldgate.formats.importers.base import Conversion
from goldgate.records.case import Case
from goldgate.records.trace import Trace

SUITE_FILE, TRACES_FILE, SET_ASIDE_FILE = "goldgate.yaml", "traces.jsonl", "set-aside.yaml"
NOT_IMPORTED_FILE = "not-imported.yaml"

# Nobody edits more than this by hand, and JSON Lines loads far faster.
_MOST_YAML_CASES = 1000
_MOST_YAML_BYTES = 2**20


def render(conversion: Conversion, source_name: str) -> dict[str, bytes]:
    """Each file's content by its name."""
    cases_file, cases = _cases_file(conversion.cases)
    files = {SUITE_FILE: _suite(conversion, source_name, cases_file).encode(), cases_file: cases}
    if conversion.traces is not None:
        files[TRACES_FILE] = _json_lines(_as_json(conversion.traces))
    if conversion.set_aside:
        heading = comment(all_notes(conversion)[-1]) + "\n"
        files[SET_ASIDE_FILE] = (heading + _yaml_list(_as_json(conversion.set_aside))).encode()
    if conversion.not_imported:
        heading = comment(f"What {source_name} holds, and this suite does not.") + "\n"
        files[NOT_IMPORTED_FILE] = (heading + _yaml_list(to_json(conversion.not_imported))).encode()
    return files


def all_notes(conversion: Conversion) -> list[str]:
    if not conversion.set_aside:
        return conversion.notes
    ids = [case.id for case in conversion.set_aside]
    return [
        *conversion.notes,
        "Left out of the suite, with no expected answer to grade by: "
        f"{pluralize(len(ids), 'case')} ({format_names(ids)}), kept in {SET_ASIDE_FILE}. Give each "
        "an `expected`, then move it to the suite's cases.",
    ]


def _as_json(records: Iterable[Case | Trace]) -> list[Any]:
    return [to_json(non_default_fields(record)) for record in records]


def _json_lines(records: list[Any]) -> bytes:
    return b"".join(encode(record) + b"\n" for record in records)


def _yaml_list(records: Iterable[Any]) -> str:
    return "\n".join(dump([record]) for record in records)


def _cases_file(cases: list[Case]) -> tuple[str, bytes]:
    records = _as_json(cases)
    lines = _json_lines(records)
    if len(records) > _MOST_YAML_CASES or len(lines) > _MOST_YAML_BYTES:
        return "cases.jsonl", lines
    return "cases.yaml", _yaml_list(records).encode()


def _suite(conversion: Conversion, source_name: str, cases_file: str) -> str:
    def about(key: str, opening: str = "") -> str:
        return comment(f"{opening} {conversion.comments.get(key, '')}".strip())

    heading = comment(f"Imported from {source_name} by `goldgate import`.")
    heading += "".join(comment(note) for note in all_notes(conversion))
    if conversion.not_imported:
        heading += comment(f"What could not be carried over is listed in {NOT_IMPORTED_FILE}.")
    if conversion.traces is None:
        agent = about(
            "agent", "Fill this in: your agent's file, relative to this one, and function."
        )
        agent += dump({"agent": conversion.agent})
    else:
        agent = about("agent", "Recorded answers: no agent is called.")
        agent += f"agent: {{recorded: {TRACES_FILE}}}\n"
    sections = [
        heading,
        dump({"name": _suite_name(source_name)}),
        agent,
        dump({"cases": cases_file}),
        about("graders") + dump({"graders": to_json(conversion.graders)}),
        about("tools") + dump({"tools": to_json(conversion.tools)}) if conversion.tools else "",
        about("gate", "With no gate, every case must pass.") + _gate_suggestion(conversion),
    ]
    return "\n".join(filter(None, sections))


def _gate_suggestion(conversion: Conversion) -> str:
    if all(case.golden for case in conversion.cases):
        return ""
    return "# To set a bar of your own instead:\n# gate:\n#   min: {accuracy: 0.8}\n"


def _suite_name(source_name: str) -> str:
    stem = re.sub(r"(\.[A-Za-z]\w{1,5})?(\.gz)?$", "", source_name, count=1)
    return re.sub(r"[^\w.-]+", "-", stem).strip("-.") or "imported"
