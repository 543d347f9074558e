"""The `python` grader."""

from pathlib import Path
from typing import Annotated, Any, Self

from goldgate.core.shapes import doc
from goldgate.core.text import preview
from goldgate.graders.base import Grader
from goldgate.graders.findings import DEFAULT_THRESHOLD
from goldgate.graders.guard import UserGraderCall
from goldgate.graders.user_code import load_grading_function
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade


class Python(Grader, kw_only=True):
    """Your function of (case, trace) returns a bool, a score from 0 to 1, or a Grade."""

    shorthand = "function"
    role = "trial"
    reads_state = True
    runs_user_code = True
    file_options = ("function",)
    built_in = True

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
        function, name, self._code = load_grading_function(
            self.function, root, parameters=("case", "trace"), in_words="a case and a trace"
        )
        self._guard = UserGraderCall(
            function, name, root=root, timeout=timeout, threshold=self.threshold
        )

    async def grade(self, case: Case, trace: Trace) -> Grade:
        return await self._guard(case, trace)

    def version(self) -> str:
        return self._code
