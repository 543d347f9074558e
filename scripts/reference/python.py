"""The page of the Python API. It quotes the source, which reads the same on every Python."""

import ast
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import goldgate
from goldgate import frameworks
from goldgate.agents import base as agents
from goldgate.formats.importers import base as importers
from goldgate.graders import base as graders
from goldgate.records import results, trace, trial
from goldgate.run import estimate
from goldgate.run.config import RunOptions
from goldgate.store import location
from goldgate.tools.sandboxes import base as sandboxes
from scripts.reference.markdown import link, paragraph, prose

Function = ast.FunctionDef | ast.AsyncFunctionDef

FIRST = ["load", "Suite", "Run", "Context"]
MADE_BY_GOLDGATE = {"Run", "Context", "Recording"}  # so their constructors are not public
RETURNED = [
    *(RunOptions, results.Verdict, results.Check, results.Results, results.Measures),
    *(estimate.Estimate, trace.Approval),
]
IMPORTED = {
    "Frameworks": [frameworks.record, frameworks.Recording],
    "Plugins": [
        *(agents.Agent, agents.Call, sandboxes.Sandbox, sandboxes.Space, sandboxes.Site),
        *(importers.Importer, importers.Conversion),
    ],
}
ALIASES = {
    location: ["Location"],
    results: ["Decision", "Figures", "Interval"],
    trial: ["Status", "Outcome"],
    trace: ["Failure", "Level"],
    graders: ["Role", "Finding"],
}


def page() -> Iterator[str]:
    names = list(dict.fromkeys([*FIRST, *goldgate.__all__]))
    yield "# Python API"
    yield paragraph(
        f"""`import goldgate` gives {", ".join(map(link, names))}. The public API is those, the
        helper for {link("frameworks")}, and the base classes of {link("plugins")}.
        [Running](../running.md) has an example."""
    )
    yield "## goldgate"
    for name in names:
        yield from _entry(getattr(goldgate, name))
    yield "## Options and results"
    yield "These are the shapes of what the calls above take and return. You need not import them."
    yield _block(_alias(module, name) for module, each in ALIASES.items() for name in each)
    for member in RETURNED:
        yield from _entry(member)
    for heading, members in IMPORTED.items():
        yield f"## {heading}"
        for member in members:
            yield from _entry(member, f"In `{member.__module__}`.")


def _source(module: ModuleType) -> str:
    return Path(module.__file__).read_text(encoding="utf-8")


def _alias(module: ModuleType, name: str) -> str:
    return next(line for line in _source(module).splitlines() if line.startswith(f"{name} = "))


def _block(lines: Iterable[str]) -> str:
    return "\n".join(["```pyi", *lines, "```"])


def _entry(member: Any, home: str = "") -> Iterator[str]:
    source = _source(sys.modules[member.__module__])
    node = next(n for n in ast.parse(source).body if getattr(n, "name", "") == member.__name__)
    lines = source.splitlines()
    yield f"### {node.name}"
    for part in f"{home} {ast.get_docstring(node) or ''}".split("\n\n"):
        yield paragraph(prose(part))
    if member is goldgate.Case:
        yield "Its fields are the [keys of a case](suite.md#case)."
    else:
        yield _block(_class(node, lines) if isinstance(node, ast.ClassDef) else _stub(node, lines))


def _class(node: ast.ClassDef, lines: list[str]) -> list[str]:
    """Its public fields with their comments, and its public methods."""
    fields, methods = [], []
    for item in node.body:
        if isinstance(item, ast.AnnAssign):
            fields += _field(item, lines)
        elif isinstance(item, Function):
            shown = not item.name.startswith("_")
            if item.name == "__init__":
                fields += _attributes(item, lines)
                shown = node.name not in MADE_BY_GOLDGATE
            if shown:
                methods += _stub(item, lines, bool(ast.get_docstring(item)))
    bases = [name for name in map(ast.unparse, node.bases) if name in ("Exception", "Measures")]
    head = f"class {node.name}({bases[0]}):" if bases else f"class {node.name}:"
    return [head, *fields, *methods] if fields or methods else [f"{head} ..."]


def _field(node: ast.AnnAssign, lines: list[str]) -> list[str]:
    """With the comments above it. `Annotated[T, doc("Text.")]` is shown as T and a comment."""
    if ast.unparse(node.annotation).startswith("Annotated["):
        shape, note, *_ = node.annotation.slice.elts
        default = lines[node.end_lineno - 1].rpartition(" = ")[2]
        return [f"    {node.target.id}: {ast.unparse(shape)} = {default}  # {note.args[0].value}"]
    start = node.lineno - 1
    while lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return lines[start : node.end_lineno]


def _attributes(constructor: Function, lines: list[str]) -> Iterator[str]:
    for item in constructor.body:
        if isinstance(item, ast.AnnAssign) and not item.target.attr.startswith("_"):
            comment = "".join(lines[item.end_lineno - 1].partition("  # ")[1:])
            yield f"    {item.target.attr}: {ast.unparse(item.annotation)}{comment}"


def _stub(node: Function, lines: list[str], documented: bool = False) -> list[str]:
    start = min(each.lineno for each in [node, *node.decorator_list])
    head = lines[start - 1 : node.returns.end_lineno]
    if documented:
        return head + lines[node.body[0].lineno - 1 : node.body[0].end_lineno]
    return [*head[:-1], f"{head[-1]} ..."]
