"""LangGraph, by way of the LangChain tools and chat models that its nodes call."""

from contextlib import suppress
from copy import copy
from functools import wraps
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, ToolException

from goldgate.core.values import as_text
from goldgate.frameworks.call import NOTHING, Call
from goldgate.frameworks.langgraph_models import watching
from goldgate.frameworks.session import Session, check_not_adrift, current
from goldgate.records.errors import ToolError
from goldgate.records.messages import parse_arguments

__all__ = ["watching"]

_HANDOFF_MARK = "__handoff_destination"  # in the metadata of LangGraph's own handoff tools
_HANDOFF_NAMES = ("transfer_to_", "transfer_back_to_")


class _Call(Call):
    def __init__(self, tool: BaseTool, given: Any, id: str | None, run: Any) -> None:
        if isinstance(given, dict):
            args = tool._filter_injected_args(given)  # such as the state and the runtime
        else:
            args = {next(iter(tool.args), "input"): given}
        super().__init__(id, tool.name, args)
        self._tool, self._given, self._run = tool, given, run

    def fits(self) -> bool:
        try:
            self._tool._to_args_and_kwargs(copy(self._given), self.id)
        except (ValueError, ToolException):  # the first covers Pydantic's
            return False
        return True

    def invoke(self, changed: dict[str, Any] | None) -> Any:
        if changed is None:
            return self._run(self._given)
        given = self._given if isinstance(self._given, dict) else {}
        return self._run(changed | {k: v for k, v in given.items() if k not in self.action.args})

    def value(self) -> Any:
        if (message := self._message()) is None:
            return self.native
        if message.status == "error":
            raise ToolError(message.text)
        content = message.content
        is_json = isinstance(content, str) and content.startswith(("{", "["))
        return parse_arguments(content) if is_json else content

    def reply(self, value: Any) -> Any:
        if self.id is None:
            return value
        text = as_text(value)
        if self.native is NOTHING:
            return ToolMessage(text, tool_call_id=self.id, name=self.action.tool)
        if message := self._message():
            message.content = text
        return self.native

    def refuse(self, error: ToolError) -> Any:
        text = f"Error: {error}"
        if self.id is not None:
            return ToolMessage(text, tool_call_id=self.id, name=self.action.tool, status="error")
        if self.requested:  # a hand-written node, which makes the message itself
            return text
        raise error

    def _message(self) -> ToolMessage | None:
        """The one that answers this call, which may be in a Command's update."""
        found = []
        for each in self.native if isinstance(self.native, list) else [self.native]:
            update = getattr(each, "update", None)
            messages = update.get("messages") if isinstance(update, dict) else update
            found += messages if isinstance(messages, list) else [each]
        answers = (m for m in found if isinstance(m, ToolMessage) and m.tool_call_id == self.id)
        return next(answers, None)


def _is_handoff(tool: BaseTool, session: Session) -> bool:
    """A tool that takes arguments from the model may be moving more than the conversation."""
    if _HANDOFF_MARK in (tool.metadata or {}):
        return True
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    returns = getattr(function, "__annotations__", {}).get("return")
    looks_so = tool.name.startswith(_HANDOFF_NAMES) and "Command" in str(returns) and not tool.args
    return looks_so and not session.is_named_in_suite(tool.name)


def _through_session(run: Any, *, is_async: bool) -> Any:
    @wraps(run)
    def watched(tool: BaseTool, /, tool_input: Any, *args: Any, **options: Any) -> Any:
        def own(given: Any) -> Any:
            return run(tool, given, *args, **options)

        if not (session := current()):
            check_not_adrift(tool.name)
        elif _is_handoff(tool, session):
            session.ignore([tool.name])
        else:
            call = _Call(tool, tool_input, options.get("tool_call_id"), own)
            return session.arun(call) if is_async else session.run(call)
        return own(tool_input)

    return watched


def _as_an_answer(parse: Any) -> Any:
    @wraps(parse)
    def watched(binding: Any, /, *args: Any, **options: Any) -> Any:
        if session := current():
            session.ignore([binding.tool.name])
        return parse(binding, *args, **options)

    return watched


BaseTool.run = _through_session(BaseTool.run, is_async=False)  # type: ignore[method-assign]
BaseTool.arun = _through_session(BaseTool.arun, is_async=True)  # type: ignore[method-assign]
with suppress(ImportError):  # LangGraph works without the langchain package
    from langchain.agents.structured_output import OutputToolBinding

    OutputToolBinding.parse = _as_an_answer(OutputToolBinding.parse)  # type: ignore[method-assign]
