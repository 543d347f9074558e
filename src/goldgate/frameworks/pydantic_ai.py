"""Pydantic AI: every run that starts inside `record` is given one more capability."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any

import pydantic_ai
from pydantic_ai import Agent, RunContext, ToolDefinition
from pydantic_ai import messages as parts
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from goldgate.core.values import to_json
from goldgate.frameworks.session import (
    RecordingSession,
    check_context,
    current_session,
    is_context_lost,
)
from goldgate.frameworks.tool_calls import NOTHING, FrameworkCall
from goldgate.records.errors import ToolError
from goldgate.records.messages import Message, make_turn
from goldgate.records.trace import Usage
from goldgate.tracing.dialects import find_actions, read_messages
from goldgate.tracing.usage import read_usage

watch = nullcontext

_NATIVE = (parts.NativeToolCallPart, parts.NativeToolReturnPart)
_BOOKKEEPING = ("tool-search", "capability-load")  # kinds of tool that only reveal other tools


class _PydanticCall(FrameworkCall):
    def __init__(
        self,
        toolset: AbstractToolset[Any],
        name: str,
        args: Any,
        validated: dict[str, Any],
        ctx: RunContext[Any],
        tool: ToolsetTool[Any],
    ) -> None:
        super().__init__(ctx.tool_call_id, name, args)
        self._toolset, self._validated, self._ctx, self._tool = toolset, validated, ctx, tool

    def invoke(self, changed: dict[str, Any] | None) -> Any:
        args = self._validated
        if changed is not None:
            validator = self._tool.args_validator
            args = validator.validate_python(changed, context=self._ctx.validation_context)
        return self._toolset.call_tool(self.action.tool, args, self._ctx, self._tool)

    def value(self) -> Any:
        native = self.native
        return native.return_value if isinstance(native, parts.ToolReturn) else native

    def reply(self, value: Any) -> Any:
        if self.native is not NOTHING and isinstance(self.native, parts.ToolReturn):
            return replace(self.native, return_value=value)
        return value

    def refuse(self, error: ToolError) -> Any:
        raise ToolFailed(str(error))  # unlike ModelRetry, it uses up no retry


@dataclass
class _Tools(WrapperToolset[Any]):
    session: RecordingSession | None
    watch: "_Watch"

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if self.session is None:
            check_context(name)
        elif tool.tool_def.tool_kind not in _BOOKKEEPING:
            args = self.watch.written.get(ctx.tool_call_id, tool_args)
            call = _PydanticCall(self.wrapped, name, args, tool_args, ctx, tool)
            call.parent = self.watch.span_id
            return await self.session.arun(call)
        return await self.wrapped.call_tool(name, tool_args, ctx, tool)


@dataclass
class _Watch(AbstractCapability[Any]):
    session: RecordingSession | None
    # Each call's arguments as the model wrote them: validation fills in defaults and converts.
    written: dict[str | None, Any] = field(default_factory=dict)
    span_id: str | None = None  # of the agent's run

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Tools(toolset, self.session, self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        if not self.session:
            return await handler()
        span = self.session.begin("agent", (ctx.agent and ctx.agent.name) or "agent")
        self.span_id = span.id
        try:
            return await handler()
        except BaseException as error:
            self.session.end(span, error)
            raise
        finally:
            self.session.end(span)

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: parts.ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        self.written[call.tool_call_id] = call.args_as_dict()
        return args

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if not (session := self.session):
            return request_context
        offered = request_context.model_request_parameters
        for native in offered.native_tools:
            if native.kind != "tool_search":
                session.refuse_unroutable(native.kind)
        described = []
        for tool in offered.function_tools:
            if tool.kind == "external":
                session.refuse_unroutable(tool.name)
            if tool.tool_kind in _BOOKKEEPING:
                session.ignore([tool.name])
            description = session.describe(tool.name, tool.description or "")
            described.append(replace(tool, description=description or None))
        for tool in offered.output_tools:
            if session.is_named_in_suite(tool.name):  # its output function would run unrouted
                session.refuse_unroutable(tool.name)
        session.ignore(tool.name for tool in offered.output_tools)
        history = request_context.messages
        results = {
            part.tool_call_id: (part.model_response_str(), part.outcome != "success")
            for message in history
            for part in message.parts
            if isinstance(part, parts.ToolReturnPart)
        }
        instructions = "\n\n".join(part.content for part in offered.instruction_parts or ())
        messages = [message for each in history for message in _read_message(each)]
        self._step = session.note_request(
            request_context.model.model_name,
            self.span_id,
            make_turn("system", instructions) + messages,
            results,
        )
        request_context.model_request_parameters = replace(offered, function_tools=described)
        return request_context

    async def after_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        response: parts.ModelResponse,
    ) -> parts.ModelResponse:
        if self.session:
            native = [part for part in response.parts if isinstance(part, _NATIVE)]
            hosted = [part for part in native if part.tool_kind not in _BOOKKEEPING]
            actions = find_actions([{"parts": to_json(hosted, lenient=True)}])
            reply = _read_message(response)
            self.session.note_reply(self._step, reply, _read_usage(response), actions)
        return response


def _read_usage(response: parts.ModelResponse) -> Usage:
    about = response.provider_details or {}
    tier = {key: about.get(key) for key in ("service_tier", "speed", "traffic_type")}
    return read_usage(
        tier | vars(response.usage) | {"model": response.model_name}, from_server=True
    )


def _read_message(message: parts.ModelMessage) -> list[Message]:
    """Return it as chat messages, without the calls that the provider ran."""
    said = [_dump_part(part) for part in message.parts if not isinstance(part, _NATIVE)]
    return read_messages([{"kind": message.kind, "parts": said}])


def _dump_part(part: Any) -> Any:
    """Return the part as JSON. Of a tool's own objects, that has only what the model is told."""
    if isinstance(part, parts.ToolReturnPart):
        told = {"tool_call_id": part.tool_call_id, "content": part.model_response_str()}
        return {"part_kind": part.part_kind, **told}
    return to_json(part, lenient=True)


_iter = Agent.iter  # every way to run an agent goes through it


@wraps(_iter)
def _watched_iter(agent: Agent[Any, Any], /, *args: Any, **options: Any) -> Any:
    if (session := current_session()) or is_context_lost():
        options["capabilities"] = [*(options.get("capabilities") or ()), _Watch(session)]
    return _iter(agent, *args, **options)


Agent.iter = _watched_iter  # type: ignore[method-assign,assignment]
pydantic_ai.BANNER_ENABLED = False  # showing it asks a server for the newest version
