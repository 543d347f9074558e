"""A hash of a function and of what it uses from its own file.

It is taken from the syntax tree, so comments, layout and Python's version do not change it,
and neither does an agent that lives in the same file.
"""

import ast
import contextlib
import linecache
from collections.abc import Iterator
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from goldgate.core.values import NotJson, fingerprint, to_json

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def code_hash(function: Any, home: tuple[str, str] | None = None) -> str:
    """Return the function's hash. `home` is the file and the name that a suite gives for it."""
    parts = list(_parts(function, set()))
    if home and (module := _parse(home[0])):
        parts.append(_with_definitions(module, [], {home[1]}))
    return fingerprint(parts)


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    if not callable(value):
        try:
            yield to_json(value)
        except NotJson:
            yield type(value).__qualname__
    elif id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, FunctionType):
            yield _function(value)
        for inner in _held_by(value):
            yield from _parts(inner, seen)


def _held_by(function: Any) -> Iterator[Any]:
    """Yield what a callable wraps or was made with. Lists and the like are state, and left out."""
    if isinstance(function, partial):
        yield from (function.func, function.args, function.keywords)
    elif isinstance(function, MethodType):
        yield function.__func__
    elif isinstance(function, FunctionType):
        held = list(function.__defaults__ or ())
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not assigned yet
                held.append(cell.cell_contents)
        fixed = (FunctionType, partial, str, int, float, tuple, frozenset)
        yield from (value for value in held if isinstance(value, fixed))
    elif hasattr(function, "__wrapped__"):
        yield function.__wrapped__
    elif isinstance(call := type(function).__call__, FunctionType):
        yield call


def _function(function: FunctionType) -> Any:
    code = function.__code__
    module = _parse(code.co_filename)
    nodes: list[ast.AST] = [
        node
        for node in (ast.walk(module) if module else ())
        if isinstance(node, _FUNCTIONS)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
    if module is None or not nodes:
        return _compiled(code)
    names = {name for node in nodes for name in _used(node)} - set(code.co_freevars)
    owner, dot, _ = code.co_qualname.partition(".")
    if dot and "<" not in code.co_qualname:
        names.add(owner)  # a method may use any part of its class
    return _with_definitions(module, nodes, names)


def _compiled(code: CodeType) -> Any:
    """Return the bytecode and constants of a function with no source, as one typed at a prompt."""
    constants = [
        _compiled(c) if isinstance(c, CodeType) else to_json(c, lenient=True)
        for c in code.co_consts
        if c is not ...
    ]
    return [code.co_code.hex(), code.co_names, constants]


def _parse(file: str) -> ast.Module | None:
    try:
        with open(file, "rb") as source:
            return _tree(source.read())
    except OSError:
        return _tree("".join(linecache.getlines(file)))  # a notebook's cell


@lru_cache(maxsize=8)
def _tree(source: str | bytes) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def _with_definitions(module: ast.Module, nodes: list[ast.AST], names: set[str]) -> list[Any]:
    return [shape(node) for node in (*nodes, *(found for _, found in reach(module, names)))]


def reach(module: ast.Module, names: set[str]) -> list[tuple[set[str], ast.AST]]:
    """Return every top-level statement that the names lead to, after the names that it sets."""
    statements = list(_statements(module))
    imported = {n for s in statements if isinstance(s, ast.Import) for n in _bound(s)}
    sets = [set(_bound(s)) | (set(_changed(s)) - imported) for s in statements]
    reached: set[int] = set()
    while found := {i for i, own in enumerate(sets) if i not in reached and own & names}:
        reached |= found
        names = names.union(*(_used(statements[i]) for i in found))
    # Sorted, so that moving a definition changes nothing.
    order = sorted(reached, key=lambda i: min(sets[i]))
    return [(sets[i], statements[i]) for i in order]


def _statements(module: ast.Module) -> Iterator[ast.AST]:
    """Yield the top-level statements: one for each imported name, none for the main block."""
    for statement in module.body:
        if isinstance(statement, ast.Import):
            yield from (ast.Import([alias]) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                yield ast.ImportFrom(statement.module, [alias], statement.level)
        elif not (isinstance(statement, ast.If) and "__name__" in _used(statement.test)):
            yield statement


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef)):
        for child in ast.iter_child_nodes(node):
            yield from _in_scope(child)


def _bound(statement: ast.AST) -> Iterator[str]:
    for node in _in_scope(statement):
        if isinstance(node, _DEFINITIONS):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _changed(statement: ast.AST) -> Iterator[str]:
    """Yield the names that it changes, as in `LIMITS["a"] = 1` and `LIMITS.update(a=1)`."""
    for node in _in_scope(statement):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            node = node.value.func
        elif not isinstance(getattr(node, "ctx", None), ast.Store):
            continue
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
            if isinstance(node, ast.Name):
                yield node.id


def _used(node: ast.AST) -> set[str]:
    """Return the names that it takes from outside itself."""
    if isinstance(node, ast.Name):
        return {node.id}
    inside: list[ast.AST] = []
    local: set[str] = set()
    if isinstance(node, _FUNCTIONS):
        inside = list(node.body) if isinstance(node.body, list) else [node.body]
        local = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        local.update(*map(_bound, inside))
        local.difference_update(*(n.names for n in ast.walk(node) if isinstance(n, ast.Global)))
    elif isinstance(node, _COMPREHENSIONS):
        inside = list(ast.iter_child_nodes(node))
        local.update(*(_bound(loop.target) for loop in node.generators))
    used: set[str] = set()
    for child in ast.iter_child_nodes(node):
        used |= _used(child) - local if child in inside else _used(child)
    return used


def shape(node: Any) -> Any:
    """Return the tree without what differs between Python's versions: empty fields and text."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return {"f": [part for part in map(shape, node.values) if part != "''"]}
    if isinstance(node, ast.AST):
        fields = {name: shape(v) for name, v in ast.iter_fields(node) if v not in (None, [])}
        return [type(node).__name__, fields]
    return [shape(item) for item in node] if isinstance(node, list) else node
