"""The source that a function depends on, read without running it."""

import ast
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from goldgate.formats.documents import JSON_EXTENSIONS, YAML_EXTENSIONS, read_document
from goldgate.formats.files import extension, read_text
from goldgate.graders.code_hash import reach
from goldgate.records.errors import BadInput
from goldgate.records.values import digest

Find = Callable[[Path], Path | None]  # where to read a file of the working copy, if it exists
Sources = dict[tuple[Path, str], Any]  # by file and top-level name; "" is a whole data file
Reached = list[tuple[set[str], ast.AST]]

_FILE_NAME = re.compile(r"[\w./ -]{1,200}\.[A-Za-z]\w{0,7}")
_DOCUMENTED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class CodeReader:
    """Follows imports within the repository, and the names of files that the code spells out."""

    def __init__(self, find: Find, root: Path, top: Path, rather: Find | None = None) -> None:
        """A module that `rather` has goes before any that only `find` has."""
        self._find, self._root = find, root
        self._finders = [rather, find] if rather else [find]
        on_path = (Path(entry).resolve() for entry in sys.path if entry)
        self._folders = [root] + [
            folder
            for folder in on_path
            if folder.is_relative_to(top)
            and "site-packages" not in folder.parts
            and not folder.is_relative_to(Path(os.__file__).resolve().parent)
        ]

    def function(self, target: str) -> Sources:
        """Empty if the function is not in the repository."""
        where, _, name = target.rpartition(":")
        file = self._root / where if where.endswith(".py") else self._module(where, self._folders)
        found: Sources = {}
        waiting = [(file, {name.partition(".")[0]})] if file else []
        asked: dict[Path, set[str]] = {}
        while waiting:
            file, names = waiting.pop()
            known = asked.setdefault(file := Path(os.path.normpath(file)), set())
            if not names <= known:
                known |= names
                waiting += self._read(file, known, found)
        return found

    def data(self, name: str, folder: Path | None = None) -> Sources:
        path = Path(os.path.normpath((folder or self._root) / name))
        copy = self._find(path)
        return {(path, ""): content(copy)} if copy else {}

    def _read(self, file: Path, names: set[str], found: Sources) -> list[tuple[Path, set[str]]]:
        """Adds the definitions to `found`, and returns the imported ones that they lead to."""
        if (copy := self._find(file)) is None:
            return []
        try:
            module = ast.parse(copy.read_bytes())
        except (SyntaxError, ValueError):
            found[file, ""] = content(copy)
            return []
        _drop_docstrings(module)
        reached, texts = reach(module, names | {"*"}), dict[str, list[str]]()
        reached += list(_patches(module, reached))
        for sets, statement in reached:
            texts.setdefault(min(sets), []).append(ast.unparse(statement))
        found.update({(file, name): "\n".join(lines) for name, lines in texts.items()})
        nodes = [node for _, statement in reached for node in ast.walk(statement)]
        for node in nodes:
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and _FILE_NAME.fullmatch(text):
                found.update(self.data(text, file.parent) or self.data(text))
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        used = names | {node.id for node in nodes if isinstance(node, ast.Name)}
        return [
            (path, wanted)
            for node in nodes
            for dotted, level, wanted in _imports(node, attributes, used)
            for folders in [file.parents[level - 1 : level] or [file.parent, *self._folders]]
            if (path := self._module(dotted, list(folders)))
        ]

    def _module(self, dotted: str, folders: list[Path]) -> Path | None:
        bases = [folder.joinpath(*dotted.split(".")) for folder in folders]
        paths = [path for base in bases for path in (base / "__init__.py", Path(f"{base}.py"))]
        return next((path for find in self._finders for path in paths if find(path)), None)


def content(path: Path) -> Any:
    """The value of a JSON or YAML file, else its text, else its hash."""
    try:
        if extension(path) in JSON_EXTENSIONS + YAML_EXTENSIONS:
            return read_document(path).data
        return read_text(path).rstrip()
    except BadInput:
        return f"a file with the hash {digest(path.read_bytes())}"


def _patches(module: ast.Module, reached: Reached) -> Iterator[tuple[set[str], ast.AST]]:
    """Lines like `words.LIMIT = 0`, which `reach` leaves out where `words` is a module."""
    known = {statement for _, statement in reached}
    names = {name for sets, _ in reached for name in sets}
    for statement in module.body:
        if isinstance(statement, ast.Assign | ast.AugAssign) and statement not in known:
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            if patched := {t for t in map(ast.unparse, targets) if t.partition(".")[0] in names}:
                yield patched, statement


def _imports(
    node: ast.AST, attributes: set[str], used: set[str]
) -> Iterator[tuple[str, int, set[str]]]:
    """Each module that it may name, how many dots lead it, and what may be taken from it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, 0, attributes) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield node.module or "", node.level, used if alias.name == "*" else {alias.name}
            yield f"{node.module or ''}.{alias.name}", node.level, attributes


def _drop_docstrings(module: ast.Module) -> None:
    for node in ast.walk(module):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
