"""Records agents built on Pydantic AI, the OpenAI Agents SDK or LangGraph, and routes their tools.

Each framework's module hooks into it when imported. The hooks do nothing outside `record`.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import ModuleType

from goldgate.agents.context import Context
from goldgate.frameworks.session import RecordingSession, current_session
from goldgate.records.errors import BadInput, describe

__all__ = ["record"]

# Each of our modules, with the package that it serves and a module that shows it to be in use.
# The bare name `agents` would not do: many projects have a package of their own called that.
_FRAMEWORKS = {
    "pydantic_ai": ("pydantic-ai", "pydantic_ai"),
    "openai_agents": ("openai-agents", "agents.function_schema"),
    "langgraph": ("langchain-core", "langchain_core"),
}


class Recording:
    def __init__(self, session: RecordingSession) -> None:
        self._session = session

    def route_tools(self) -> None:
        """From here to the end of the block, undeclared tools meet the gateway too."""
        self._session.route_tools()


@contextmanager
def record(ctx: Context) -> Iterator[Recording]:
    """Records the agents run in the block, and sends their declared tools through the gateway."""
    if not isinstance(ctx, Context):
        raise TypeError(
            f"record takes goldgate's ctx, not a {type(ctx).__name__}; give the function that the"
            " suite names a parameter called ctx"
        )
    hooked = _find_frameworks_in_use()
    with ExitStack() as held:
        for name in hooked:
            held.enter_context(_load_hooks(name).watch())
        session = held.enter_context(RecordingSession(ctx))
        try:
            yield Recording(session)
        finally:
            for name in _find_frameworks_in_use() - hooked:
                session.add_gap(_describe_late_import(name))


class _LateImportGuard:
    """An import hook that stops a framework whose tools would run before they are routed."""

    @staticmethod
    def find_spec(module: str, *_: object) -> None:
        if (session := current_session()) and session.routing:
            for name, (_package, sign) in _FRAMEWORKS.items():
                if module == sign:
                    session.refuse(_describe_late_import(name))


sys.meta_path.insert(0, _LateImportGuard)


def _describe_late_import(name: str) -> str:
    return (
        f"{_FRAMEWORKS[name][0]} was first imported inside `record`, where it can be neither seen"
        " nor routed; import it at the top of the file"
    )


def _find_frameworks_in_use() -> set[str]:
    return {name for name, (_, module) in _FRAMEWORKS.items() if module in sys.modules}


def _load_hooks(name: str) -> ModuleType:
    try:
        return import_module(f"{__name__}.{name}")
    except (ImportError, AttributeError) as error:
        raise BadInput(
            f"this version of {_FRAMEWORKS[name][0]} cannot be recorded ({describe(error)})",
            remedy="Install the version that goldgate's docs/reference/answers.md names.",
        ) from None
