"""The OpenAI Agents SDK: a run inside `record` gets our hooks, and copies of each agent's tools."""

from asyncio import CancelledError
from contextlib import AbstractContextManager
from copy import copy
from functools import partial, wraps
from typing import Any

import agents
from agents import Agent, AgentBase, FunctionTool, Handoff, ModelResponse, RunHooks
from agents.models import get_default_model
from agents.run import AgentRunner
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from goldgate.core.values import encode, mappings, to_json
from goldgate.frameworks.session import (
    RecordingSession,
    check_context,
    current_session,
    find_running_tool,
    is_context_lost,
)
from goldgate.frameworks.tool_calls import FrameworkCall
from goldgate.records.errors import ToolError
from goldgate.records.messages import parse_arguments
from goldgate.records.trace import Span, Usage
from goldgate.tracing.dialects import find_actions, read_reply, read_request
from goldgate.tracing.parts import classify
from goldgate.tracing.usage import read_reply_usage


def watch() -> AbstractContextManager[object]:
    """Return a disabled trace for runs to join, so that nothing is exported to OpenAI."""
    return agents.trace("goldgate", disabled=True)


class _AgentsSdkCall(FrameworkCall):
    def __init__(self, tool: FunctionTool, context: ToolContext[Any], arguments: str) -> None:
        super().__init__(context.tool_call_id, tool.qualified_name, parse_arguments(arguments))
        self._tool, self._context, self._arguments = tool, context, arguments
        self._handled: Exception | None = None

    def fits(self) -> bool:
        prepare = getattr(self._tool.on_invoke_tool, "prepare_arguments", None)
        prepared = prepare and prepare(self._arguments, self._tool.name)
        try:
            if prepared:  # its owner is the function that validates them for the real call
                prepared.owner(self._arguments, self._tool.name)
        except agents.ModelBehaviorError:
            return False
        return True

    def invoke(self, changed: dict[str, Any] | None) -> Any:
        tool = set_function_tool_failure_error_function(copy(self._tool), self._on_failure)
        arguments = self._arguments if changed is None else encode(changed).decode()
        return tool.on_invoke_tool(self._context, arguments)

    async def _on_failure(self, context: Any, error: Exception) -> Any:
        """Note the exception, which the SDK would turn into an ordinary result."""
        self._handled = error
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=self._tool, context=context, error=error
        )

    def value(self) -> Any:
        if self._handled:
            raise self._handled
        return self.native

    def refuse(self, error: ToolError) -> Any:
        return f"Error: {error}"


async def _invoke(tool: FunctionTool, context: ToolContext[Any], arguments: str) -> Any:
    if session := current_session():
        return await session.arun(_AgentsSdkCall(tool, context, arguments))
    check_context(tool.name)
    return await tool.on_invoke_tool(context, arguments)


def _watch_tool(tool: Any, session: RecordingSession | None) -> Any:
    if not isinstance(tool, FunctionTool):
        if session and not isinstance(tool, agents.ToolSearchTool):
            session.refuse_unroutable(tool.name)
        return tool
    watched = copy(tool)
    watched.on_invoke_tool = partial(_invoke, tool)
    if session:
        watched.description = session.describe(tool.qualified_name, tool.description)
    return watched


class _Hooks(RunHooks[Any]):
    """Sees each model call, and passes every event on to the hooks that the run was given."""

    def __init__(self, session: RecordingSession, given: RunHooks[Any], run_config: Any) -> None:
        self._session, self._given = session, given
        config = run_config if isinstance(run_config, dict) else vars(run_config)
        self._model = config.get("model")
        self._parent = find_running_tool()
        self._agent: Span | None = None  # of the one that has the run now
        for name in vars(agents.lifecycle.RunHooksBase).keys() - vars(_Hooks).keys():
            if name.startswith("on_"):
                setattr(self, name, getattr(given, name))

    def end(self, error: BaseException | None = None) -> None:
        if self._agent:
            self._session.end(self._agent, error)

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        self.end()  # that of the agent that handed over
        self._agent = self._session.begin("agent", agent.name, self._parent)
        await self._given.on_agent_start(context, agent)

    async def on_llm_start(
        self, context: Any, agent: Agent[Any], system_prompt: str | None, input_items: Any
    ) -> None:
        items = mappings(to_json(input_items, lenient=True))
        # We see every function tool run, so a result for one that did not is a rejection.
        results = {
            item["call_id"]: (str(item.get("output")), True)
            for item in items
            if item.get("type") == "function_call_output"
        }
        request = {"instructions": system_prompt, "input": items}
        self._step = self._session.note_request(
            self._name_model(agent),
            self._agent.id if self._agent else None,
            read_request("responses", request),
            results,
        )
        await self._given.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        self._session.ignore(
            each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each)
            for each in agent.handoffs
        )
        items = mappings(to_json(response.output, lenient=True))
        if any(item.get("type") == "tool_search_call" for item in items):
            self._session.ignore(["tool_search"])  # it only reveals other tools
        hosted = find_actions(filter(_is_hosted, items))
        reply = read_reply("responses", {"output": [i for i in items if not _is_hosted(i)]})
        self._session.note_reply(self._step, reply, self._read_usage(agent, response), hosted)
        await self._given.on_llm_end(context, agent, response)

    def _name_model(self, agent: Agent[Any]) -> str | None:
        model = self._model or agent.model or get_default_model()
        name = model if isinstance(model, str) else getattr(model, "model", None)
        return name.removeprefix("litellm/") if isinstance(name, str) else None

    def _read_usage(self, agent: Agent[Any], response: ModelResponse) -> Usage:
        reply = to_json({"usage": response.usage, "output": response.output}, lenient=True)
        return read_reply_usage(reply, self._name_model(agent))


def _is_hosted(item: dict[str, Any]) -> bool:
    if item.get("type") == "mcp_call":
        return not item.get("approval_request_id")
    return classify(item) == "built_in_call" and item["type"] != "tool_search_call"


def _add_hooks(run: Any, follow: Any) -> Any:
    @wraps(run)
    def watched(runner: AgentRunner, /, *args: Any, **options: Any) -> Any:
        if not (session := current_session()):
            return run(runner, *args, **options)
        given = options.get("hooks") or RunHooks()
        hooks = options["hooks"] = _Hooks(session, given, options.get("run_config") or {})
        return follow(run(runner, *args, **options), hooks)

    return watched


async def _follow_run(running: Any, hooks: _Hooks) -> Any:
    """End the last agent's span with the run, since the SDK has no hook for a failure."""
    try:
        return await running
    except BaseException as error:
        hooks.end(error)
        raise
    finally:
        hooks.end()


def _follow_stream(result: Any, hooks: _Hooks) -> Any:
    result.run_loop_task.add_done_callback(
        lambda task: hooks.end(CancelledError() if task.cancelled() else task.exception())
    )
    return result


_get_all_tools = AgentBase.get_all_tools  # asked at each turn, and with MCP servers' tools in it


@wraps(_get_all_tools)
async def _watched_tools(agent: AgentBase[Any], /, *args: Any, **options: Any) -> list[Any]:
    tools = await _get_all_tools(agent, *args, **options)
    session = current_session()
    return [_watch_tool(tool, session) for tool in tools] if session or is_context_lost() else tools


AgentBase.get_all_tools = _watched_tools  # type: ignore[method-assign,assignment]
# run_sync calls run.
for _name, _follow in (("run", _follow_run), ("run_streamed", _follow_stream)):
    setattr(AgentRunner, _name, _add_hooks(getattr(AgentRunner, _name), _follow))
