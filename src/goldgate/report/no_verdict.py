"""The reports of a run that has no verdict. They take the place of an earlier run's."""

from html import escape

from goldgate.core.secrets import redact
from goldgate.core.text import printable

NOT_ENDED = "The run is still going on, or was killed."
_LONGEST = 10_000


def no_verdict_report(kind: str, error: str) -> bytes:
    """Return the error as a report of that kind: junit, markdown or html."""
    text = printable(redact(error), keep_lines=True)[:_LONGEST]
    return {"junit": _junit, "markdown": _markdown, "html": _html}[kind](text).encode()


def _junit(text: str) -> str:
    from goldgate.report.junit import no_verdict_xml

    return no_verdict_xml(text)


def _markdown(text: str) -> str:
    block = "".join(f"    {line}\n" for line in text.splitlines())  # no text can end such a block
    return f"## ❌ NO VERDICT: `goldgate`\n\nThis is not a pass.\n\n{block}"


def _html(text: str) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'">\n'
        "<title>NO VERDICT · goldgate</title>\n"
        f"<h1>NO VERDICT</h1>\n<p>This is not a pass.</p>\n<pre>{escape(text)}</pre>\n</html>\n"
    )
