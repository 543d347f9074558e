"""Loads a function that a suite names, and notes where it is written, for its hash."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from goldgate.core.text import preview
from goldgate.core.user_code import load_function, split_target
from goldgate.graders.code_hash import code_hash
from goldgate.records.errors import BadInput


class UserFunction(NamedTuple):
    call: Callable[..., Any]
    name: str
    code_hash: str


def load_grading_function(
    given: Any, root: Path, *, parameters: tuple[str, ...], in_words: str
) -> UserFunction:
    """`given` is the function, or file.py:function. `in_words` says what the parameters are."""
    function, home = given, None
    if isinstance(given, str):
        where, name = split_target(given)
        function = load_function(given, root)
        file = root / where if where.endswith(".py") else sys.modules[where].__file__
        home = (str(file), name.partition(".")[0])
    elif callable(given):
        name = getattr(given, "__name__", type(given).__name__)
    else:
        remedy = "Write it as file.py:function."
        raise BadInput(f"{preview(given)} is not a function", remedy=remedy)
    try:
        inspect.signature(function, follow_wrapped=False).bind(*parameters)
    except ValueError:
        pass  # compiled functions need not have a signature
    except TypeError as error:
        raise BadInput(
            f"{name} cannot be called with {in_words}: {error}",
            remedy=f"Define it as {name}({', '.join(parameters)}).",
        ) from None
    return UserFunction(function, name, code_hash(function, home))
