"""Reference functions, which work out a case's answer at trial time."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from goldgate.core.user_code import load_function, split_target
from goldgate.records.errors import BadInput


class References:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._loaded: dict[Any, tuple[Callable[..., Any], str]] = {}

    def function(self, target: Any) -> Callable[..., Any]:
        return self._load(target)[0]

    def code_hash(self, target: Any) -> str:
        return self._load(target)[1]

    def _load(self, target: Any) -> tuple[Callable[..., Any], str]:
        if target not in self._loaded:
            from goldgate.graders.code_hash import code_hash

            function, home = target, None
            if isinstance(target, str):
                try:
                    function = load_function(target, self._root)
                except BadInput as error:
                    raise error.under("expected", "python") from None
                where, name = split_target(target)
                if where.endswith(".py"):
                    home = (str(self._root / where), name.partition(".")[0])
            self._loaded[target] = function, code_hash(function, home)
        return self._loaded[target]
