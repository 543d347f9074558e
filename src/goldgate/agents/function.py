"""Calls a Python function as an agent, in a worker process or in the caller's own.

A worker with a sync agent starts faster without asyncio, so that is imported where it is used.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from inspect import Parameter
from pathlib import Path
from time import perf_counter
from typing import Any

import msgspec

from goldgate.agents.base import Agent, Call, Surroundings, timed_out
from goldgate.agents.context import Context
from goldgate.agents.runtime import ToolRuntime
from goldgate.core.text import shorten
from goldgate.core.threads import Threads
from goldgate.core.user_code import is_async, locate_exception
from goldgate.core.values import NotJson, encode, to_json, valid_text
from goldgate.records.errors import BadInput, Unavailable, describe
from goldgate.records.tools import Scene
from goldgate.records.trace import Action, Trace

_NO_SANDBOXES = nullcontext()


class FunctionInvoker:
    """Passes a case's input to a function's parameters, and turns its result into a trace."""

    def __init__(self, function: Callable[..., Any], runtime: ToolRuntime) -> None:
        self._function = function
        self._runtime = runtime
        self.is_async = is_async(function)
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):  # some built-in functions have no signature
            parameters = [Parameter("input", Parameter.POSITIONAL_ONLY)]
        self._wants_context = any(p.name == "ctx" for p in parameters)
        self._takes_any_key = any(p.kind is Parameter.VAR_KEYWORD for p in parameters)
        self._takes_any_value = any(p.kind is Parameter.VAR_POSITIONAL for p in parameters)
        named = [
            p for p in parameters if p.kind not in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)
        ]
        self._positional = [p.name for p in named if p.kind is Parameter.POSITIONAL_ONLY]
        self._names = [p.name for p in named if p.name != "ctx"]
        self._required = {p.name for p in named if p.default is p.empty} - {"ctx"}

    def context(
        self,
        call: Call,
        on_action: Callable[[Action], None] | None = None,
        base_urls: dict[str, str] | None = None,
    ) -> Context | None:
        """Return the trial's `ctx`, or None if the function takes none."""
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
            self._record_failure(trace, started, error)
        else:
            _record_answer(trace, started, output)
        return context._finish(trace) if context else trace

    async def acall(self, call: Call, context: Context | None) -> Trace:
        trace, started = context._trace if context else Trace(), perf_counter()
        try:
            with _in_sandboxes(call.scene, trace) if call.scene else _NO_SANDBOXES:
                output = await self._invoke(call, context, trace)
        except BaseException as error:  # cancellation too: this runs in a task of its own
            self._record_failure(trace, started, error)
        else:
            _record_answer(trace, started, output)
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

    def _record_failure(self, trace: Trace, started: float, error: BaseException) -> None:
        trace.seconds = round(perf_counter() - started, 6)
        trace.failure = "unavailable" if isinstance(error, Unavailable) else "exception"
        trace.error = valid_text(
            shorten(describe(error), 2000) + locate_exception(error, self._runtime.root)
        )


class FunctionAgent(Agent):
    """An agent given as a function object, which runs in the caller's process."""

    runs_python = True

    def __init__(self, function: Callable[..., Any], surroundings: Surroundings) -> None:
        super().__init__(function, surroundings)
        if surroundings.isolate:
            raise BadInput(
                "a function object runs in this process, so it cannot be isolated",
                remedy="Name the agent as file.py:function, or drop `isolate`.",
            )
        self._invoker = FunctionInvoker(function, self.runtime)
        self._threads = Threads()

    async def run(self, call: Call) -> Trace:
        import asyncio

        # A copy, so that an agent that changes its input spoils no later repeat.
        call = Call(call.case, call.repeat, msgspec.json.decode(encode(call.input)), call.scene)
        context, timeout = self._invoker.context(call), self.surroundings.timeout_in(call.scene)
        task = asyncio.create_task(
            self._invoker.acall(call, context)
            if self._invoker.is_async
            else self._threads.call(self._invoker.call, call, context)
        )
        try:
            await asyncio.wait([task], timeout=timeout)
        finally:
            if context and not task.done():
                context._abandon()
            task.cancel()
        if not task.done():
            return context._finish(timed_out(timeout)) if context else timed_out(timeout)
        trace: Trace = task.result()
        if (trace.seconds or 0) > timeout:  # it blocked the loop, and so its own timer
            return msgspec.structs.replace(
                timed_out(timeout), actions=trace.actions, spans=trace.spans
            )
        return trace

    async def close(self) -> None:
        self._threads.close()

    def files(self) -> list[Path]:
        with suppress(TypeError):
            return [Path(inspect.getfile(inspect.unwrap(self.options)))]
        return []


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


def _record_answer(trace: Trace, started: float, output: Any) -> None:
    trace.seconds = round(perf_counter() - started, 6)
    try:
        trace.output = to_json(output)
    except NotJson as error:
        trace.failure = "exception"
        trace.error = (
            f"the answer is not JSON: {error}. Return a JSON value, dataclass or Pydantic model"
        )
