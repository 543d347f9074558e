"""Reads the right answer as a person types it, in a form or on the command line."""

import re
from typing import Any

from goldgate.files.json_text import parse_json
from goldgate.records.errors import BadInput

_MEANT_AS_JSON = re.compile(r"""[\[{\s]*[\[{]\s*["']""")


def read_expected(text: str) -> Any:
    """Return the value if the text is JSON, else the text. What starts as `{"` must parse."""
    text = text.strip()
    try:
        return parse_json(text) if text else None
    except BadInput as error:
        if not _MEANT_AS_JSON.match(text):
            return text
        remedy = "Correct it, or write it as a JSON string if it is text."
        raise BadInput(f"in the right answer, {error.cause}", remedy=remedy) from None
