"""A coding agent without a model: it tries small edits until a bug report's examples hold.

With --first-example it checks only the first, which is quicker and often wrong.
"""

import doctest
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SWAPS = {
    ">": ["<=", ">="],
    "<": [">=", "<="],
    "+": ["-"],
    "-": ["+"],
    "min": ["max"],
    "max": ["min"],
}
TOKEN = re.compile(r"(?<= )[<>+-](?= )|\b(?:min|max)\b")


def list_edits(code: str, function: str) -> Iterator[str]:
    """Yield the code with one operator of the function swapped, for each way to do that."""
    if found := re.search(rf"^def {function}\(.*\n((?: .*\n)+)", code, re.MULTILINE):
        for token in TOKEN.finditer(code, *found.span(1)):
            for other in SWAPS[token[0]]:
                yield code[: token.start()] + other + code[token.end() :]


def satisfies(code: str, examples: list[doctest.Example]) -> bool:
    names: dict[str, Any] = {}
    exec(code, names)
    return all(repr(eval(each.source, names)) == each.want.strip() for each in examples)


def fix(report: str) -> str:
    examples = doctest.DocTestParser().get_examples(report)
    if "--first-example" in sys.argv:
        examples = examples[:1]
    function = examples[0].source.partition("(")[0] if examples else ""
    for file in sorted(Path().glob("*.py")):
        for edited in list_edits(file.read_text(), function):
            if satisfies(edited, examples):
                file.write_text(edited)
                return f"Fixed {function} in {file}."
    return "I found no fix."


if __name__ == "__main__":
    print(fix(json.load(sys.stdin)))
