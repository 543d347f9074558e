"""The page of commands, from Click's own records."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator

import click

from goldgate.cli.main import COMMANDS, cli
from scripts.reference import environment
from scripts.reference.markdown import code, link, paragraph, prose, table


def page() -> Iterator[str]:
    commands = {name: cli.get_command(click.Context(cli), name) for name in COMMANDS}
    everywhere = [_row(o) for o in _options(commands["run"]) if o.opts[0] in ("--json", "--store")]
    rows = {
        name: [_row(o) for o in _options(command) if not _ignored(o) and _row(o) not in everywhere]
        for name, command in commands.items()
    }
    shared = _shared(row for own in rows.values() for row in own)
    storeless = [name for name, command in commands.items() if any(map(_ignored, command.params))]
    yield "# Commands"
    yield table(["Command", "Does"], [[link(name), prose(COMMANDS[name][1])] for name in commands])
    yield "## Every command"
    yield paragraph(
        f"""`SUITE` is the suite's file, by default `goldgate.yaml`. `--help` prints what this page
        says of a command. These have no store, and ignore `--store`: {code(storeless)}."""
    )
    yield table(["Option", "Meaning"], everywhere)
    yield "## Shared options"
    yield "Several commands take these. Each command below names the ones that it takes."
    yield table(["Option", "Meaning"], shared)
    for name, command in commands.items():
        yield f"## {name}"
        yield f"```text\n{_usage(name, command)}\n```"
        yield from _description(f"{inspect.cleandoc(command.help)}\n\n{command.epilog or ''}")
        yield table(["Option", "Meaning"], [row for row in rows[name] if row not in shared])
        if flags := [_flag(row) for row in rows[name] if row in shared]:
            yield paragraph(f"{link('Shared options')}: {code(flags)}.")
    yield from environment.sections()


def _shared(rows: Iterable[list[str]]) -> list[list[str]]:
    """Returns the rows that several commands have, with only the commonest meaning of each flag."""
    by_flag: dict[str, list[str]] = {}
    for row, count in Counter(map(tuple, rows)).most_common():
        if count > 1:
            by_flag.setdefault(_flag(list(row)), list(row))
    return [by_flag[flag] for flag in sorted(by_flag)]


def _flag(row: list[str]) -> str:
    return row[0].strip("`").split()[0]


def _options(command: click.Command) -> list[click.Option]:
    return [p for p in command.params if isinstance(p, click.Option) and not p.hidden]


def _ignored(parameter: click.Parameter) -> bool:
    return parameter.opts == ["--store"] and not parameter.expose_value


def _usage(name: str, command: click.Command) -> str:
    words = ["goldgate", name]
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            value = _value(parameter) or parameter.name.upper()
            words.append(value if parameter.required or parameter.metavar else f"[{value}]")
        elif parameter.required:
            words += [parameter.opts[0], _value(parameter)]
    return " ".join(words)


def _value(parameter: click.Parameter) -> str:
    return parameter.metavar or "|".join(getattr(parameter.type, "choices", ()))


def _description(text: str) -> Iterator[str]:
    for part in text.split("\n\n"):
        # Click's mark for lines that must not be wrapped.
        yield f"```text{part[1:]}\n```" if part.startswith("\b") else paragraph(prose(part))


def _row(option: click.Option) -> list[str]:
    if not option.help:
        raise SystemExit(f"{option.opts[0]} has no help text: give it one.")
    first, *aliases = option.opts
    value = "" if option.is_flag else f" {_value(option) or option.name.upper()}"
    notes = [prose(option.help)]
    if type(option.default) in (str, int, float) and "Default" not in option.help:
        notes.append(f"Default: {option.default}.")
    if option.multiple:
        notes.append("May be repeated.")
    if aliases:
        notes.append(f"Also {code(aliases)}.")
    return [f"`{first}{value}`", " ".join(notes)]
