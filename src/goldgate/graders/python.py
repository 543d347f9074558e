"""The `python` grader."""

import sys
from pathlib import Path
from typing import Annotated, Any, Self

from goldgate.graders.base import Grader
from goldgate.graders.code_hash import code_hash
from goldgate.graders.findings import DEFAULT_THRESHOLD
from goldgate.graders.guard import Guard
from goldgate.records.case import Case
from goldgate.records.code import load_function, split_target
from goldgate.records.errors import BadInput
from goldgate.records.shapes import doc
from goldgate.records.text import preview
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade


class Python(Grader, kw_only=True):
    """Your function of (case, trace) returns a bool, a score from 0 to 1, or a Grade."""

    shorthand = "function"
    role = "trial"
    reads_state = True

    function: Annotated[Any, doc("file.py:function or package.module:function.")]
    threshold: Annotated[float, doc("The lowest score that passes.", ge=0, le=1)] = (
        DEFAULT_THRESHOLD
    )

    @classmethod
    def around(cls, function: Any, options: Any) -> Self:
        """The grader for a plain function that a package has registered."""
        options = {} if options is None else options
        if not isinstance(options, dict) or "function" in options:
            raise BadInput(
                f"it cannot take {preview(options)}", remedy="Its options are: name, threshold."
            )
        return cls.from_options(options | {"function": function})

    def prepare(self, *, root: Path, timeout: float) -> None:
        function, home = self.function, None
        if isinstance(function, str):
            where, who = split_target(function)
            function = load_function(function, root)
            file = root / where if where.endswith(".py") else sys.modules[where].__file__
            home = (str(file), who.partition(".")[0])
        elif callable(function):
            who = getattr(function, "__name__", type(function).__name__)
        else:
            raise BadInput(
                f"{preview(function)} is not a function", remedy="Write it as file.py:function."
            )
        _check_parameters(function, who)
        self._code = code_hash(function, home)
        self._guard = Guard(function, who, root=root, timeout=timeout, threshold=self.threshold)

    async def grade(self, case: Case, trace: Trace) -> Grade:
        return await self._guard(case, trace)

    def version(self) -> str:
        return self._code


def _check_parameters(function: Any, who: str) -> None:
    import inspect

    try:
        inspect.signature(function, follow_wrapped=False).bind("case", "trace")
    except ValueError:
        pass  # compiled functions need not have a signature
    except TypeError as error:
        raise BadInput(
            f"{who} cannot be called with a case and a trace: {error}",
            remedy=f"Define it as {who}(case, trace).",
        ) from None
