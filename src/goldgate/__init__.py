"""A release gate for AI agents.

PYTEST_DONT_REWRITE
"""

TYPE_CHECKING = False  # importing typing would slow down every command and worker

__version__ = "0.1.0"

# Loaded on first use, so that an agent's `import goldgate` costs nothing.
_HOMES = {
    "Action": "goldgate.records.trace",
    "BadInput": "goldgate.records.errors",
    "Baseline": "goldgate.records.baseline",
    "Case": "goldgate.records.case",
    "Context": "goldgate.agents.context",
    "Grade": "goldgate.records.trial",
    "Grader": "goldgate.graders.base",
    "Run": "goldgate.run.result",
    "RunStopped": "goldgate.records.errors",
    "Suite": "goldgate.api",
    "ToolError": "goldgate.records.errors",
    "Trace": "goldgate.records.trace",
    "Trial": "goldgate.records.trial",
    "Unavailable": "goldgate.records.errors",
    "Usage": "goldgate.records.trace",
    "load": "goldgate.api",
    "write_baseline": "goldgate.gate.baseline_file",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from goldgate.agents.context import Context as Context
    from goldgate.api import Suite as Suite
    from goldgate.api import load as load
    from goldgate.gate.baseline_file import write_baseline as write_baseline
    from goldgate.graders.base import Grader as Grader
    from goldgate.records.baseline import Baseline as Baseline
    from goldgate.records.case import Case as Case
    from goldgate.records.errors import BadInput as BadInput
    from goldgate.records.errors import RunStopped as RunStopped
    from goldgate.records.errors import ToolError as ToolError
    from goldgate.records.errors import Unavailable as Unavailable
    from goldgate.records.trace import Action as Action
    from goldgate.records.trace import Trace as Trace
    from goldgate.records.trace import Usage as Usage
    from goldgate.records.trial import Grade as Grade
    from goldgate.records.trial import Trial as Trial
    from goldgate.run.result import Run as Run
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'goldgate' has no attribute {name!r}")
        return getattr(__import__(_HOMES[name], fromlist=[name]), name)
