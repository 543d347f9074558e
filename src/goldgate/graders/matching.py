"""When two values match, and in words how they do not."""

import re
from typing import Annotated, Any, Literal

from goldgate.core.shapes import doc
from goldgate.core.text import format_names, preview
from goldgate.core.values import UntypedText, json_equal
from goldgate.graders.answer import decode_if_json
from goldgate.records.errors import KeyPath, spell_path

Rule = bool | Literal["squad"]
Normalize = Annotated[
    Rule,
    doc("Ignore case, articles, spacing and punctuation outside numbers; `squad`: inside too."),
]

_PUNCTUATION = r"[!-/:-@\[-`{-~]"
# A minus sign, a decimal point, or what stands between digits and does not group thousands.
_IN_A_NUMBER = (
    r"(?<![\w.])-(?=[$.]?\d)|(?<![^\W\d])\.(?=\d)"
    rf"|(?<=\d)(?!,\d{{3}}(?!\d)){_PUNCTUATION}(?=\d)"
)


def normalize_value(value: Any, rule: Rule = True) -> Any:
    """Return the value with all the text in it normalised, apart from keys."""
    if isinstance(value, str):
        if rule == "squad":
            words = re.sub(_PUNCTUATION, "", value.lower())
        else:
            words = re.sub(f"({_IN_A_NUMBER})|{_PUNCTUATION}", r"\1", value.lower())
            words = words.strip() or value  # "+" is not "-"
        # The choice "A" must not shrink to nothing, which an empty answer would match.
        kept = re.sub(r"\b(?:a|an|the)\b", " ", words).split() or words.split()
        return " ".join(kept)
    if isinstance(value, list):
        return [normalize_value(item, rule) for item in value]
    if isinstance(value, dict):
        return {key: normalize_value(item, rule) for key, item in value.items()}
    return value


def matches(expected: Any, got: Any, normalize: Rule) -> bool:
    """Return whether two values are equal as JSON, or once their text is normalised."""
    if json_equal(expected, got):
        return True
    if not normalize:
        return False
    if isinstance(expected, dict) and isinstance(got, dict):
        return expected.keys() == got.keys() and all(
            matches(item, got[key], normalize) for key, item in expected.items()
        )
    if isinstance(expected, list) and isinstance(got, list):
        return len(expected) == len(got) and all(
            matches(item, other, normalize) for item, other in zip(expected, got, strict=True)
        )
    both_text = isinstance(expected, str) and isinstance(got, str)
    return both_text and bool(
        normalize_value(expected, normalize) == normalize_value(got, normalize)
    )


def describe_type(value: Any) -> str:
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, int | float):
        return "a number"
    if isinstance(value, str):
        return "text"
    if value is None:
        return "null"
    return "a mapping" if isinstance(value, dict) else "a list"


def describe_difference(expected: Any, got: Any, normalize: Rule, path: KeyPath = ()) -> str:
    """Describe the first place at which two values that do not match differ."""
    where = f"at {spell_path(path)}: " if path else ""
    parts: list[tuple[Any, Any, Any]] = []
    if isinstance(expected, dict) and isinstance(got, dict):
        if missing := [key for key in expected if key not in got]:
            return f"{where}the answer lacks {format_names(missing)}; it is {preview(got)}"
        if extra := [key for key in got if key not in expected]:
            return (
                f"{where}the answer also has {format_names(extra)}; to grade one key, set `field`"
            )
        parts = [(key, item, got[key]) for key, item in expected.items()]
    elif isinstance(expected, list) and isinstance(got, list) and len(expected) == len(got):
        parts = [(index, item, got[index]) for index, item in enumerate(expected)]
    for key, item, other in parts:
        if not matches(item, other, normalize):
            return describe_difference(item, other, normalize, (*path, key))
    hint = describe_near_miss(expected, got) or _locate_first_change(expected, got)
    return f"{where}expected {preview(expected)}, got {preview(got)}{hint}"


def describe_near_miss(expected: Any, got: Any) -> str:
    """Return a remark for values that look alike, or ""."""
    if describe_type(expected) != describe_type(got):
        if _spells(expected, got) or _spells(got, expected):
            return f" (only the type differs: {describe_type(got)}, not {describe_type(expected)})"
    elif isinstance(got, str) and expected.lower().split() == got.lower().split():
        return " (only case or spacing differs; `normalize: true` ignores that)"
    return ""


def _spells(text: Any, value: Any) -> bool:
    return isinstance(text, str) and (
        json_equal(UntypedText(text.strip()), value) or json_equal(decode_if_json(text), value)
    )


def _locate_first_change(expected: Any, got: Any) -> str:
    """Say where two long texts part, since they look the same once shortened."""
    if not (isinstance(expected, str) and isinstance(got, str) and expected[:70] == got[:70]):
        return ""
    pairs = enumerate(zip(expected, got, strict=False))
    index = next((i for i, (a, b) in pairs if a != b), min(len(expected), len(got)))
    return f" (they differ from character {index + 1:,})"
