"""Chooses the importer for a file, and runs it."""

from contextlib import suppress

from goldgate.core.plugins import installed, load_plugin
from goldgate.formats.importers.base import Conversion, Importer, Options
from goldgate.formats.importers.source import Source
from goldgate.records.errors import BadInput

_FLAGS = {"golden": "a golden_tests file", "columns": "a --...-column option", "scorer": "--scorer"}


def convert_source(source: Source, options: Options, name: str | None) -> tuple[str, Conversion]:
    """The format's name and the suite. Without a `name`, the format is detected."""
    notes: list[str] = []
    name = name or ("answers" if options.columns else _detect(source, notes))
    importer: Importer = load_plugin("format", name)()
    for option, flags in _FLAGS.items():
        if getattr(options, option) and option not in getattr(importer, "options", ()):
            raise BadInput(
                f"{flags} does not apply to the format '{name}'",
                remedy="Leave it out.",
                file=source.path,
            )
    conversion = importer.convert(source, options)
    if not conversion.cases:
        raise BadInput("it holds no cases", remedy="Check that it is complete.", file=source.path)
    conversion.notes = [*conversion.notes, *notes]
    return name, conversion


def _detect(source: Source, notes: list[str]) -> str:
    importers: dict[str, Importer] = {}
    for name in sorted(installed("format")):
        try:
            importers[name] = load_plugin("format", name)()
        except BadInput as error:  # one broken package must not stop every import
            notes.append(f"Not tried: {error.cause}")
    fitting = []
    for name, importer in importers.items():
        with suppress(BadInput):  # a file that we cannot parse may be one that a plugin can
            if importer.detect(source):
                fitting.append(name)
    fitting = [n for n in fitting if not getattr(importers[n], "fallback", False)] or fitting
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise BadInput(
            f"it fits several formats: {', '.join(fitting)}",
            remedy="Choose one with --format.",
            file=source.path,
        )
    if source.data in ([], {}):
        raise BadInput("it holds no records", remedy="Check that it is complete.", file=source.path)
    supported = [f"  {name}: {importer.description}" for name, importer in importers.items()]
    advice = "For a table with other headers, name them: --question-column, --answer-column, ..."
    raise BadInput(
        f"no known format fits: found {source.describe()}",
        remedy="\n".join(["These can be imported:", *supported, *notes, advice]),
        file=source.path,
    )
