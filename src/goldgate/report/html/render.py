"""Fills the templates. Whatever a template prints is text, unless it is already `Markup`."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from goldgate.core.differences import compare_values
from goldgate.core.text import format_names, pluralize, printable, shorten
from goldgate.core.values import encode, to_json
from goldgate.metrics.catalog import duration, percent
from goldgate.records.results import Results
from goldgate.report import causes
from goldgate.report.blocks import PAGE, lay_out
from goldgate.report.figures import format_range, format_value
from goldgate.report.html import charts
from goldgate.report.html.glance import list_cards
from goldgate.report.html.span_tree import arrange_spans
from goldgate.report.html.trial import list_turns
from goldgate.report.html.twins import pair_with_expected

LONGEST_TEXT = 200_000  # of one value on a page
_HERE = Path(__file__).parent
_TONES = {
    **dict.fromkeys(("pass", "approved", "better", "matched"), "good"),
    **dict.fromkeys(("fail", "failed", "block", "error", "denied", "worse", "missing"), "bad"),
    **dict.fromkeys(("unexpected", "wrong arguments", "unfulfilled"), "bad"),
    **dict.fromkeys(("inconclusive", "ungraded", "abstain", "modified"), "warn"),
    **dict.fromkeys(("unfinished", "running"), "warn"),
}


@cache
def environment(folders: tuple[Path, ...] = ()) -> Environment:
    """Return the environment of our templates, and of those in the folders' `templates/`."""
    made = Environment(
        loader=FileSystemLoader([folder / "templates" for folder in (_HERE, *folders)]),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters.update(
        pretty=pretty,
        brief=brief,
        shorten=shorten,
        when=when,
        percent=percent,
        duration=duration,
        count=pluralize,
        number="{:,}".format,
        tone=lambda word: _TONES.get(word, "plain"),
    )
    made.globals.update(
        compare_values=compare_values,
        charts=charts,
        causes=causes,
        arrange_spans=arrange_spans,
        list_turns=list_turns,
        format_names=format_names,
        pair_with_expected=pair_with_expected,
        format_value=format_value,
        format_range=format_range,
    )
    return made


@cache
def asset(name: str, folders: tuple[Path, ...] = ()) -> str:
    """Return a static file: ours, then those of that name in the folders' `static/`, joined.

    It is empty if there is none.
    """
    files = [folder / "static" / name for folder in (_HERE, *folders)]
    return "\n".join(file.read_text(encoding="utf-8") for file in files if file.is_file())


def overview(
    results: Results,
    case_link: Callable[[str], str | None],
    tag_link: Callable[[int], str],
    twin_link: Callable[[str, int | None], str | None],
) -> dict[str, Any]:
    """Return the values with which overview.html draws a run's blocks.

    Links go by number, so that they hold no text of the user's. `twin_link` takes a case, and a
    repeat or None for its first failure.
    """
    tag_links = {tag: tag_link(number) for number, tag in enumerate(results.slices)}
    return {
        "results": results,
        "blocks": [(type(block).__name__, block) for block in lay_out(results, PAGE)],
        "links": {"case": case_link, "tag": tag_links.get},
        "twin_link": twin_link,
        "cards": list_cards(results),
    }


def pretty(value: Any) -> str:
    """Return text as it is, and data, or text that holds data, as indented JSON."""
    if not isinstance(value, str):
        value = _as_json(value)
    if value[:1] in ("{", "["):
        try:
            value = msgspec.json.format(value, indent=2)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            return shorten(value, LONGEST_TEXT)
    return shorten(value, LONGEST_TEXT)


def brief(value: Any, width: int = 100) -> str:
    """Return the start of a value, on one line."""
    text = value if isinstance(value, str) else _as_json(value)
    return shorten(re.sub(r"\s*\n\s*", " ", shorten(text, 4 * width)), width)


def when(time: str | None) -> str:
    """Return an ISO time to the minute."""
    if time and time.endswith(("Z", "+00:00")):
        return f"{time[:16].replace('T', ' ')} UTC"
    return time or ""


def _as_json(value: Any) -> str:
    return encode(to_json(value, lenient=True)).decode()


def _visible(value: Any) -> Any:
    """Spell out control and invisible characters, which escaping for HTML would let through."""
    if value is None:
        return ""
    if isinstance(value, Markup | int | float):
        return value
    text = str(value)
    if text.isprintable():
        return text
    return printable(text.replace("\r\n", "\n").expandtabs(4), keep_lines=True)
