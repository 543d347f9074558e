"""Draws a run's blocks as Markdown, for a pull request."""

import re
from collections.abc import Iterator
from itertools import groupby

from goldgate.records.causes import Cause
from goldgate.records.results import Results
from goldgate.report import blocks
from goldgate.report.causes import count_trials, describe_cost, list_details, name_cases
from goldgate.report.layout import safe
from goldgate.report.summary import NOT_GATED

_SIGNS = {"pass": "✅", "block": "❌", "inconclusive": "⚠️"}
_MARKS = {"pass": "Passed", "block": "Blocked", "inconclusive": "Unsettled"}
_PLAIN_WORD = re.compile(
    r"""[("]?
    ( [^\W\d_]+ (?:['-][^\W\d_]+)*       # letters
    | [+-]? \d{1,6} (?:[.,]\d{1,6})* %?  # a number, too short to be taken for a commit
    ) [)"]? [,.;:]?""",
    re.VERBOSE,
)


def markdown_summary(results: Results) -> str:
    """Return the run as Markdown, which stays small however large the run is."""
    parts = [part for block in blocks.lay_out(results, blocks.MARKDOWN) for part in _draw(block)]
    parts.append(f"Run {code(results.run)} of goldgate {code(results.versions.goldgate, 40)}")
    return "\n\n".join(parts) + "\n"


def inert(text: str, width: int = 400) -> str:
    """Return users' text as Markdown that only shows it, for the middle of a line.

    A backslash does not stop a code host from acting on @name, #12 or a bare address, but a code
    span does. So every word that is more than letters or a number goes into one.
    """
    parts = []
    for plain, words in groupby(
        safe(text, width).split(), key=lambda word: bool(_PLAIN_WORD.fullmatch(word))
    ):
        run = " ".join(words)
        if not plain:
            end = run[-1] if len(run) > 1 and run[-1] in ",.;:" else ""
            run = _code_span(run.removesuffix(end)) + end
        parts.append(run)
    return " ".join(parts)


def code(text: str, width: int = 400) -> str:
    """Return users' text as one code span."""
    return _code_span(safe(text, width) or " ")


def _draw(block: blocks.Block) -> Iterator[str]:
    if isinstance(block, blocks.Banner):
        yield from _banner(block)
    elif isinstance(block, blocks.Table):
        yield "\n".join(_table(block))
    elif block.folded:
        yield f"<details><summary>{block.title}</summary>"
        yield "\n".join(_body(block))
        yield "</details>"
    else:
        yield f"### {block.title}"
        yield "\n".join(_body(block))
    yield from map(_with_names, block.notes)


def _banner(block: blocks.Banner) -> Iterator[str]:
    sign = "" if block.title == NOT_GATED else f"{_SIGNS[block.decision]} "
    yield f"## {sign}{block.title}: {code(block.suite, 60)}"
    sentences = [block.size, *block.caveats]
    if block.decision == "pass" or not block.gated:  # else the failed checks tell why
        starts_with_a_name = block.decision == "block"
        why = block.why
        sentences.insert(0, why if starts_with_a_name else why[0].upper() + why[1:])
    yield " ".join(inert(sentence).removesuffix(".") + "." for sentence in sentences)


def _table(block: blocks.Table) -> Iterator[str]:
    yield f"| {' | '.join(heading.capitalize() for heading in block.head)} |"
    yield f"|{'|'.join('--:' if side == '>' else '---' for side in block.align)}|"
    for row in block.rows:
        # A bar would end the cell, even in a code span.
        cells = (c if isinstance(c, str) else code(c.text.replace("|", "/"), 60) for c in row)
        yield f"| {' | '.join(cells)} |"


def _body(block: blocks.Block) -> Iterator[str]:
    match block:
        case blocks.Paragraph():
            yield inert(block.text, 1000)
        case blocks.Checks():
            for check in block.items:
                name, reason = code(check.name, 60), inert(check.reason, 600)
                yield f"- **{_MARKS[check.status]}** {name}: {reason}"
        case blocks.Findings():
            for label, lines in block.items:
                if label.startswith(" "):  # a sample that belongs to the item above
                    yield f"  - {label.strip()}: {code(lines[0])}"
                elif len(lines) == 1:
                    yield f"- **{label.capitalize()}** {inert(lines[0])}"
                else:
                    yield f"- **{label.capitalize()}**"
                    yield from (f"  {_bullet(inert(line))}" for line in lines)
        case blocks.Warnings():
            yield from (_bullet(inert(text, 600)) for text in block.items)
        case blocks.Causes():
            for cause in block.items:
                yield from _cause(cause)
    if block.more:
        yield f"- {inert(block.more)}"


def _cause(cause: Cause) -> Iterator[str]:
    cost = f" ({words})" if (words := describe_cost(cause)) else ""
    yield f"- {_with_names(cause.title)}: **{count_trials(cause)}**{cost}"
    yield f"  - cases: {inert(name_cases(cause))}"
    for label, text in list_details(cause):
        yield f"  - {label}: {_with_names(text) if label == 'shared' else code(text, 300)}"
    yield f"  - rerun: {code(cause.rerun, 1000)}"


def _with_names(text: str) -> str:
    """Return users' text as `inert` does, with what stands between backticks as code."""
    shown = ""
    for number, part in enumerate(safe(text).split("`")):
        if not number % 2 and part[:1] in (",", ":"):
            shown, part = shown + part[0], part[1:]
        if part.strip():
            shown += " " + (code(part) if number % 2 else inert(part))
    return shown.strip()


def _bullet(text: str) -> str:
    """Return a list item. A leading digit is escaped, or "1." would open a list of its own."""
    return f"- &#{ord(text[0])};{text[1:]}" if text[:1].isdigit() else f"- {text}"


def _code_span(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"
