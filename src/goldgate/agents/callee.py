"""Calls a Python function as an agent. Used in worker processes and in the caller's own."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from time import perf_counter
from typing import Any

from goldgate.agents.base import Call
from goldgate.agents.context import Context
from goldgate.agents.equipment import ToolRuntime
from goldgate.core.text import shorten
from goldgate.core.user_code import is_async, last_line_of
from goldgate.core.values import NotJson, to_json, valid_text
from goldgate.records.errors import Unavailable, describe
from goldgate.records.tools import Scene
from goldgate.records.trace import Action, Trace

_Kind = inspect.Parameter
_NO_SANDBOXES = nullcontext()


class FunctionInvoker:
    def __init__(self, function: Callable[..., Any], runtime: ToolRuntime) -> None:
        self._function = function
        self._runtime = runtime
        self.is_async = is_async(function)
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):  # some built-in functions have no signature
            parameters = [_Kind("input", _Kind.POSITIONAL_ONLY)]
        self._wants_context = any(p.name == "ctx" for p in parameters)
        self._takes_any_key = any(p.kind is _Kind.VAR_KEYWORD for p in parameters)
        self._takes_any_value = any(p.kind is _Kind.VAR_POSITIONAL for p in parameters)
        named = [p for p in parameters if p.kind not in (_Kind.VAR_KEYWORD, _Kind.VAR_POSITIONAL)]
        self._positional = [p.name for p in named if p.kind is _Kind.POSITIONAL_ONLY]
        self._names = [p.name for p in named if p.name != "ctx"]
        self._required = {p.name for p in named if p.default is p.empty} - {"ctx"}

    def context(
        self,
        call: Call,
        on_action: Callable[[Action], None] | None = None,
        base_urls: dict[str, str] | None = None,
    ) -> Context | None:
        return Context(call, self._runtime, on_action, base_urls) if self._wants_context else None

    def call(self, call: Call, context: Context | None) -> Trace:
        trace, started = context._trace if context else Trace(), perf_counter()
        try:
            with _in_sandboxes(call.scene, trace) if call.scene else _NO_SANDBOXES:
                output = self._invoke(call, context, trace)
                if hasattr(output, "__await__"):  # an async function behind a plain wrapper
                    import asyncio

                    output = asyncio.run(_awaited(output))
        except BaseException as error:
            self._failed(trace, started, error)
        else:
            _answered(trace, started, output)
        return context._finish(trace) if context else trace

    async def acall(self, call: Call, context: Context | None) -> Trace:
        trace, started = context._trace if context else Trace(), perf_counter()
        try:
            with _in_sandboxes(call.scene, trace) if call.scene else _NO_SANDBOXES:
                output = await self._invoke(call, context, trace)
        except BaseException as error:  # cancellation too: this runs in a task of its own
            self._failed(trace, started, error)
        else:
            _answered(trace, started, output)
        return context._finish(trace) if context else trace

    def _invoke(self, call: Call, context: Context | None, trace: Trace) -> Any:
        given = call.input
        args: list[Any] = []
        keywords: dict[str, Any] = {}
        if self._takes_any_value and not self._names:
            args = [given]
        elif type(given) is dict and self._required <= given.keys():
            names = given.keys() - {"ctx"} if self._takes_any_key else self._names
            keywords = {name: given[name] for name in names if name in given}
            if call.scene:
                trace.withheld = sorted(given.keys() - keywords.keys()) or None
        elif len(self._required) > 1:
            missing = self._required - (given.keys() if type(given) is dict else set())
            raise TypeError(f"the case's input lacks the agent's {', '.join(sorted(missing))}")
        elif self._names:
            keywords = {next(iter(self._required), self._names[0]): given}
        if context:
            keywords["ctx"] = context
        args += [keywords.pop(name) for name in self._positional if name in keywords]
        return self._function(*args, **keywords)

    def _failed(self, trace: Trace, started: float, error: BaseException) -> None:
        trace.seconds = round(perf_counter() - started, 6)
        trace.failure = "unavailable" if isinstance(error, Unavailable) else "exception"
        trace.error = valid_text(
            shorten(describe(error), 2000) + last_line_of(error, self._runtime.root)
        )


@contextmanager
def _in_sandboxes(scene: Scene, trace: Trace) -> Iterator[None]:
    """Leads the clients that the agent uses to the trial's sandboxes, if it has any."""
    if not scene.environment:
        yield
        return
    from goldgate.tools.sandboxes.redirect import inside, open_trial, trial_of

    with open_trial(scene) as gaps, inside(trial_of(scene)):
        try:
            yield
        finally:
            trace.gaps = (trace.gaps or []) + gaps or None


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _answered(trace: Trace, started: float, output: Any) -> None:
    trace.seconds = round(perf_counter() - started, 6)
    try:
        trace.output = to_json(output)
    except NotJson as error:
        trace.failure = "exception"
        trace.error = (
            f"the answer is not JSON: {error}. Return a JSON value, dataclass or Pydantic model"
        )
