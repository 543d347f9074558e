"""The ways in which people write a yes or no, a list of tags, or a key."""

import re
from collections.abc import Iterable
from typing import Any

# Spreadsheets export their booleans in the user's language.
_YES = "true yes y on 1 1.0 x \u2713 wahr vrai verdadero verdadeiro vero waar ja oui si s\u00ed"
_NO = "false no n off 0 0.0 - n/a none null falsch faux falso onwaar nein non nee"
_FLAGS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(["", *_NO.split()], False)


def flag(value: Any) -> Any:
    """True or False if the value spells one, else the value."""
    if isinstance(value, str | int | float):
        return _FLAGS.get(str(value).strip().lower().removesuffix("."), value)
    return value


def tag_list(value: Any) -> Any:
    """Text holds one tag, or several between commas, semicolons, bars or line breaks."""
    if type(value) in (int, float):
        return [str(value)]
    if not isinstance(value, str):
        return value
    if value.startswith("[") and value.endswith("]"):  # a list as Python prints it
        value = re.sub("['\"]", "", value[1:-1])
    return [tag for part in re.split(r"[,;|\n]", value) if (tag := part.strip())]


def misspelt(key: str, known: Iterable[str]) -> str | None:
    """The known key that this one is probably a slip for."""
    from difflib import get_close_matches

    key = key.strip().lower()
    alike = [name for name in known if name[0] == key[:1] and abs(len(name) - len(key)) <= 2]
    return next(iter(get_close_matches(key, alike, n=1, cutoff=0.8)), None)
