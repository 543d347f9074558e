"""Turns parsed data into records, and says exactly where it does not fit."""

import math
import re
from functools import cache
from typing import Annotated, Any, TypeVar, cast

import msgspec

from goldgate.core.text import preview
from goldgate.core.values import UntypedText
from goldgate.records.errors import BadInput, KeyPath, suggest

T = TypeVar("T")


def doc(text: str, **limits: Any) -> msgspec.Meta:
    """Return a field's description and limits, for validation and for the JSON Schema."""
    return msgspec.Meta(description=text, **limits)


Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]


class Section(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A mapping in a suite file. Unknown keys are errors."""


def convert(value: Any, shape: type[T]) -> T:
    """Return the value as a `shape`, or raise `BadInput` with the path to the fault.

    Where the shape leaves no doubt, a number serves as text (`id: 7`) and untyped text as a
    number (`accuracy: 0.80`).
    """
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError:
        pass  # msgspec's paths omit mapping keys, so find the fault ourselves
    fitted = _fit(value, _describe(cast(Any, shape)), ())
    try:
        return msgspec.convert(fitted, shape)
    except msgspec.ValidationError as error:
        raise BadInput(str(error), remedy="Correct the value.") from None


@cache
def _describe(shape: Any) -> Any:
    import msgspec.inspect

    return msgspec.inspect.type_info(shape)


def _kind(shape: Any) -> str:
    return type(shape).__name__.removesuffix("Type")


def _unwrap(shape: Any) -> Any:
    return _unwrap(shape.type) if _kind(shape) == "Metadata" else shape


_ACCEPTS: dict[str, tuple[type, ...]] = {
    "None": (type(None),),
    "Bool": (bool,),
    "Int": (int,),
    "Float": (int, float),
    "Str": (str,),
    "Literal": (str,),
    "List": (list, tuple),
    "VarTuple": (list, tuple),
    "Tuple": (list, tuple),
    "Dict": (dict,),
    "Struct": (dict, msgspec.Struct),
}
_WORDS = {
    "None": "null",
    "Bool": "true or false",
    "Int": "a whole number",
    "Float": "a number",
    "Str": "text",
    "Literal": "text",
    "Dict": "a mapping",
    "Struct": "a mapping",
}


def _accepts(shape: Any, value: Any) -> bool:
    kind = _kind(shape)
    if kind not in _ACCEPTS:
        return True
    return isinstance(value, _ACCEPTS[kind]) and isinstance(value, bool) == (kind == "Bool")


def _list_readings(value: Any) -> list[Any]:
    """Return what the author may have meant, likeliest first."""
    if isinstance(value, UntypedText):
        typed = value.typed()
        return (
            [typed, str(value)] if isinstance(typed, bool) else [str(value), *_list_readings(typed)]
        )
    if isinstance(value, bool) or not isinstance(value, int | float):
        return [value]
    whole = [int(value)] if isinstance(value, float) and value.is_integer() else []
    return [value, *whole, str(value)]


def _fit(value: Any, shape: Any, path: KeyPath) -> Any:
    shape = _unwrap(shape)
    if _kind(shape) == "Any":
        return value
    options = [_unwrap(s) for s in shape.types] if _kind(shape) == "Union" else [shape]
    for reading in _list_readings(value):
        for option in options:
            if _accepts(option, reading):
                return _fit_inside(reading, option, path)
    kinds = [_kind(option) for option in options if _kind(option) != "None"]
    wanted = " or ".join(dict.fromkeys(_WORDS.get(kind, "a list") for kind in kinds))
    remedy = f"Write it as [{preview(value, 40)}]." if wanted == "a list" and value else ""
    raise BadInput(
        f"expected {wanted}, found {preview(value)}",
        remedy=remedy or f"Write {wanted} there.",
        path=path,
    )


def _fit_inside(value: Any, shape: Any, path: KeyPath) -> Any:
    kind = _kind(shape)
    if kind == "Struct" and isinstance(value, dict):
        return _fit_struct(value, shape, path)
    if kind == "Dict":
        return {str(k): _fit(v, shape.value_type, (*path, str(k))) for k, v in value.items()}
    if kind in ("List", "VarTuple"):
        value = [_fit(item, shape.item_type, (*path, i)) for i, item in enumerate(value)]
    elif kind == "Literal" and value not in shape.values:
        remedy = suggest(value, map(str, shape.values))
        raise BadInput(f"{preview(value)} is not a choice here", remedy=remedy, path=path)
    elif kind in ("Int", "Float"):
        _check_range(value, shape, path)
    elif kind == "Str" and shape.pattern and not re.search(shape.pattern, value):
        remedy = f"It must match {shape.pattern}."
        raise BadInput(f"{preview(value)} has the wrong form", remedy=remedy, path=path)
    if getattr(shape, "min_length", None) and not value:
        raise BadInput("it is empty", remedy="Give it a value.", path=path)
    return value


def _fit_struct(value: dict[Any, Any], shape: Any, path: KeyPath) -> dict[str, Any]:
    fields = {field.encode_name: field for field in shape.fields}
    for key in value:
        if key not in fields and shape.forbid_unknown_fields:
            remedy = suggest(str(key), fields, most=30)
            raise BadInput(f"unknown key '{key}'", remedy=remedy, path=(*path, str(key)))
    for name, field in fields.items():
        if field.required and name not in value:
            raise BadInput(f"'{name}' is missing", remedy=f"Add '{name}'.", path=path)
    return {k: _fit(v, fields[k].type, (*path, k)) for k, v in value.items() if k in fields}


def _check_range(value: float, shape: Any, path: KeyPath) -> None:
    bounds = [
        (words, bound, holds)
        for words, bound, holds in (
            ("above", shape.gt, float.__gt__),
            ("at least", shape.ge, float.__ge__),
            ("below", shape.lt, float.__lt__),
            ("at most", shape.le, float.__le__),
        )
        if bound is not None
    ]
    number = float(value) if abs(value) < 1e300 else math.inf
    if not all(holds(number, float(bound)) for _, bound, holds in bounds):
        rule = " and ".join(f"{words} {bound:g}" for words, bound, _ in bounds)
        raise BadInput(f"{preview(value)} is out of range", remedy=f"It must be {rule}.", path=path)
