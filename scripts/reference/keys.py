"""Tables of a record's keys, from its types, defaults and `doc(...)` annotations."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import inspect as shapes

from goldgate.core.plugins import installed, load_plugin
from goldgate.records.case import Case
from scripts.reference.markdown import code, link, prose, table

Row = list[str]

_WORDS = {
    shapes.AnyType: "any",
    shapes.BoolType: "boolean",
    shapes.IntType: "integer",
    shapes.FloatType: "number",
    shapes.StrType: "text",
}
_SIGNS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_LISTS = (shapes.ListType, shapes.VarTupleType)


def built_in(kind: str) -> dict[str, Any]:
    """goldgate's own plugins, whatever else is installed."""
    ours = [name for name, target in installed(kind).items() if target.startswith("goldgate.")]
    return {name: load_plugin(kind, name) for name in sorted(ours)}


def summary(record: type) -> str:
    return prose(record.__doc__ or "")


def key_table(rows: list[Row]) -> str:
    return table(["Key", "Type", "Default", "Meaning"], rows)


def rows(record: type, headings: dict[type, str], prefix: str = "") -> list[Row]:
    """A record inside it is linked to if it has a heading, and otherwise follows its key."""
    found = []
    for field in shapes.type_info(record).fields:
        key = prefix + field.encode_name
        inner = [pair for pair in _records(field.type, key) if pair[0] not in headings]
        meaning = _description(field.type) or " ".join(summary(each) for each, _ in inner)
        if not meaning:
            raise SystemExit(f"{record.__qualname__}.{field.name} has no doc(...): give it one.")
        # The reader of case files gives an id to a case that has none.
        default = "" if (record, key) == (Case, "id") else _default(field)
        found.append([f"`{key}`", _type(field.type, headings), default, meaning])
        for each, path in inner:
            found += rows(each, headings, f"{path}.")
    return found


def _description(shape: shapes.Type) -> str:
    return prose((getattr(shape, "extra_json_schema", None) or {}).get("description", ""))


def _records(shape: shapes.Type, path: str) -> Iterator[tuple[type, str]]:
    """Each record in the type, once, with the path to it."""
    if isinstance(shape, shapes.Metadata):
        yield from _records(shape.type, path)
    elif isinstance(shape, shapes.StructType):
        yield shape.cls, path
    elif isinstance(shape, shapes.UnionType):
        yield from dict(pair for each in shape.types for pair in _records(each, path)).items()
    elif isinstance(shape, shapes.DictType):
        yield from _records(shape.value_type, f"{path}.NAME")
    elif isinstance(shape, _LISTS):
        yield from _records(shape.item_type, f"{path}[]")


def _type(shape: shapes.Type, headings: dict[type, str]) -> str:
    if isinstance(shape, shapes.Metadata):
        return _type(shape.type, headings)
    if isinstance(shape, shapes.UnionType):
        forms = [each for each in shape.types if not isinstance(each, shapes.NoneType)]
        # Python may hand back an equal union that was written in another order.
        return " or ".join(sorted({_type(each, headings) for each in forms}, key=_short_first))
    if isinstance(shape, shapes.LiteralType):
        return code(sorted(shape.values), " / ")
    if isinstance(shape, shapes.StructType):
        return link(headings[shape.cls]) if shape.cls in headings else "mapping"
    if isinstance(shape, _LISTS):
        return _holding("list of", _type(shape.item_type, headings))
    if isinstance(shape, shapes.DictType):
        named = isinstance(shape.key_type, shapes.LiteralType)
        keys = f" from {_type(shape.key_type, headings)}" if named else ""
        return _holding(f"mapping{keys} to", _type(shape.value_type, headings))
    low, high = getattr(shape, "ge", None), getattr(shape, "le", None)
    if low is not None and high is not None:
        return f"{_WORDS[type(shape)]} from {low:g} to {high:g}"
    bounds = [(sign, getattr(shape, name, None)) for name, sign in _SIGNS.items()]
    limits = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
    return f"{_WORDS[type(shape)]} {limits}".rstrip()


def _short_first(form: str) -> tuple[int, str]:
    return len(form), form


def _holding(container: str, item: str) -> str:
    if item == "any":
        return container.rpartition(" ")[0]
    return f"{container} ({item})" if " or " in item else f"{container} {item}"


def _default(field: shapes.Field) -> str:
    if field.required:
        return "required"
    made = field.default_factory is not msgspec.NODEFAULT
    value = field.default_factory() if made else field.default
    if value is msgspec.NODEFAULT or msgspec.to_builtins(value) in (None, "", [], (), {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"
