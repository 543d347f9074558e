"""A test's variables. No template is run: a plain {{name}} is only looked up."""

import math
import re
from itertools import product
from typing import Any

from goldgate.core.limits import RECORD_SIZE, YAML_NODES
from goldgate.core.values import fingerprint
from goldgate.formats.importers.leftovers import Unportable
from goldgate.formats.importers.promptfoo.assertions import as_js_text
from goldgate.formats.importers.promptfoo.files import FILE

_NAME = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_TEMPLATE = re.compile(r"\{[{%#]")
REFERENCES = (FILE, "package:")


def case_name(description: Any, variables: dict[str, Any]) -> str:
    return str(description or "").strip() or fingerprint(variables)[:8]


def choices(value: Any) -> list[Any]:
    """A list of texts stands for one test with each."""
    return value if isinstance(value, list) and value and isinstance(value[0], str) else [value]


def combinations(options: dict[str, list[Any]], made: int) -> list[dict[str, Any]]:
    """`made` is the number of cases so far."""
    if (made + math.prod(map(len, options.values()))) * (len(options) + 1) > YAML_NODES.value:
        raise YAML_NODES.exceeded("what the lists of variables expand to")
    return [dict(zip(options, values, strict=True)) for values in product(*options.values())]


def fill(text: str, variables: dict[str, Any]) -> str:
    if text.startswith(REFERENCES):
        raise Unportable("its value is in another file; write it in place")
    names = _NAME.findall(text)
    if _TEMPLATE.search(_NAME.sub("", text)) or not variables.keys() >= set(names):
        raise Unportable("no template is run, and this is more than a variable's name")
    values = {name: as_js_text(variables[name]) for name in names}
    if any(_TEMPLATE.search(value) or value.startswith(REFERENCES) for value in values.values()):
        raise Unportable("it names a variable that is itself a template or a file")
    if names and sum(len(values[name]) for name in names) > RECORD_SIZE.value:
        raise RECORD_SIZE.exceeded("the text, with its variables,")
    return _NAME.sub(lambda found: values[found[1]], text)
