"""LangChain chat models: what they are sent, the tools that they are offered, their replies."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from langsmith import tracing_context

from goldgate.frameworks.session import Session, current
from goldgate.records.messages import (
    Message,
    make_tool_call,
    make_tool_result,
    make_turn,
)
from goldgate.records.trace import Action, Usage
from goldgate.tracing.flatten import ModelStep

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_handler: "ContextVar[_Handler | None]" = ContextVar("goldgate_langchain", default=None)
_guarded: set[str] = set()  # the names of tools whose functions refuse a direct call


@contextmanager
def watching() -> Iterator[None]:
    """LangSmith's tracing is off in the block, whatever the environment says."""
    token = _handler.set(_Handler())
    try:
        with tracing_context(enabled=False):
            yield
    finally:
        _handler.reset(token)


class _Handler(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self) -> None:
        self._started: dict[UUID, tuple[Session, ModelStep, str | None]] = {}

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **more: Any
    ) -> None:
        if not (session := current()) or run_id in self._started:
            return
        if answer := more.get("options", {}).get("ls_structured_output_format"):
            session.ignore([answer["schema"].get("title")])  # it may come as a tool call
        results = {
            message.tool_call_id: (str(message.text), message.status == "error")
            for message in messages[0]
            if isinstance(message, ToolMessage)
        }
        step = session.sent([each for sent in messages[0] for each in _read_message(sent)], results)
        self._started[run_id] = (
            session,
            step,
            (more.get("metadata") or {}).get("ls_model_name"),
        )

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **more: Any) -> None:
        started, generation = self._started.pop(run_id, None), response.generations[0][0]
        if started and isinstance(generation, ChatGeneration):
            session, step, model = started
            message = generation.message
            session.received(step, _read_message(message), _usage(message, model), _hosted(message))
            for call in getattr(message, "tool_calls", ()):
                if call["name"] not in _guarded and session.is_named_in_suite(call["name"]):
                    _guard(call["name"], session)


def _guard(name: str, session: Session) -> None:
    """Keeps a hand-written node from running a declared tool around the gateway."""
    if not session.needs_gateway(name):
        return
    # A model is bound to schemas alone, and LangChain keeps no list of its tools.
    tools: list[Any] = [each for each in gc.get_objects() if BaseTool in type(each).__mro__]
    if not (named := [tool for tool in tools if getattr(tool, "name", None) == name]):
        session.refuse(f"{name} is no LangChain tool, so it cannot be routed; define it with @tool")
    for tool in named:
        for attribute in ("func", "coroutine"):
            if function := getattr(tool, attribute, None):
                setattr(tool, attribute, _refusing_direct_calls(name, function))
    _guarded.add(name)


def _refusing_direct_calls(name: str, function: Any) -> Any:
    @wraps(function)
    def watched(*args: Any, **options: Any) -> Any:
        if (session := current()) and session.goes_round_gateway(name):
            session.refuse(f"{name}'s function was called directly; call {name}.invoke(args)")
        return function(*args, **options)

    return watched


def _read_message(message: BaseMessage) -> list[Message]:
    role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
    text = str(message.text)
    if isinstance(message, ToolMessage) or role == "tool":
        return [make_tool_result(getattr(message, "tool_call_id", None), text)]
    if not isinstance(message, AIMessage):
        return make_turn(role, text)
    asked: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    calls = [make_tool_call(call["id"], call["name"], call["args"] or {}) for call in asked]
    return make_turn("assistant", text, calls)


def _usage(message: BaseMessage, model: str | None) -> Usage:
    counts = getattr(message, "usage_metadata", None) or {}
    taken = counts.get("input_token_details", {})
    return Usage(
        input_tokens=counts.get("input_tokens"),
        output_tokens=counts.get("output_tokens"),
        cached_tokens=taken.get("cache_read"),
        cache_write_tokens=taken.get("cache_creation") or None,
        reasoning_tokens=counts.get("output_token_details", {}).get("reasoning") or None,
        model=message.response_metadata.get("model_name") or model,
    )


def _hosted(message: BaseMessage) -> list[Action]:
    return [
        Action(block["name"], block["args"])
        for block in message.content_blocks
        if block["type"] == "server_tool_call"
    ]


class _Described(list[Any]):
    """Tools that have been through `_described`, since `stream` may fall back on `generate`."""


def _described(tool: Any, session: Session) -> Any:
    """A copy of a bound tool, in whichever form its model's `bind_tools` gave it."""
    if isinstance(tool, BaseTool):
        return tool.model_copy(
            update={"description": session.describe(tool.name, tool.description)}
        )
    if not isinstance(tool, dict):
        return tool
    for key in ("function", "toolSpec"):  # OpenAI's Chat Completions, and Bedrock
        if key in tool:
            return tool | {key: _described(tool[key], session)}
    if "function_declarations" in tool:  # Gemini
        declared = [_described(each, session) for each in tool["function_declarations"]]
        return tool | {"function_declarations": declared}
    if "name" in tool and tool.get("type", "function") in ("function", "custom"):
        description = session.describe(tool["name"], tool.get("description") or "")
        return tool | {"description": description} if description else tool
    kind = str(tool.get("name") or tool.get("type") or next(iter(tool), ""))
    if kind != "cachePoint" and not kind.startswith("tool_search"):
        session.unroutable(kind.partition("_preview")[0])  # as its calls are named
    return tool


def _with_descriptions(method: Any) -> Any:
    @wraps(method)
    def watched(model: BaseChatModel, /, *args: Any, **options: Any) -> Any:
        if session := current():
            if options.get("mcp_servers") or getattr(model, "mcp_servers", None):
                session.unroutable("mcp_servers")
            if (tools := options.get("tools")) and not isinstance(tools, _Described):
                options["tools"] = _Described(_described(tool, session) for tool in tools)
        return method(model, *args, **options)

    return watched


register_configure_hook(_handler, inheritable=True)
for _name in ("generate", "agenerate", "stream", "astream"):
    setattr(BaseChatModel, _name, _with_descriptions(getattr(BaseChatModel, _name)))
