"""What commands and HTTP endpoints share: the addresses that they get, and how they reply."""

import json
import re
from typing import Any

from goldgate.agents.base import Agent, Call
from goldgate.agents.context import add_report
from goldgate.agents.span_receiver import SpanInbox, SpanReceiver
from goldgate.core.limits import RECORD_SIZE
from goldgate.core.text import format_names, preview, shorten
from goldgate.core.values import NotJson, encode, to_json
from goldgate.files.text import without_mark
from goldgate.records.errors import BadInput
from goldgate.records.tools import Scene
from goldgate.records.trace import Trace
from goldgate.tracing.reported import are_text_spans

_REPORTED_KEYS = {"messages", "actions", "usage", "spans"}
ESCALATIONS = ("escalate", "indeterminate")
_REASON = "escalation_reason"
_NUMBER = re.compile(r"-?[0-9][0-9.eE+-]*")
ABOUT_CALLS = re.compile(r"(?i)tool|call|action|function|step|mess?age|span|trac|event|item")


class ServedAgent(Agent):
    """An agent outside this process, which is told where its trial's tools and sandboxes are."""

    receiver: SpanReceiver | None = None  # set by `start`, unless the agent's spans are not taken

    async def ask(
        self, given: Any, addresses: dict[str, str], scene: Scene | None, inbox: SpanInbox | None
    ) -> Trace:
        """Send the input to the agent, and return its trace.

        `addresses` has keys such as TOOLS_URL, and is empty for a plain case. The spans that
        reach `inbox` by the time that this returns are added to the trace.
        """
        raise NotImplementedError

    async def close(self) -> None:
        if self.receiver:
            await self.receiver.close()

    async def run(self, call: Call) -> Trace:
        proxy = self.runtime.proxy
        if proxy is None:
            return await self._ask_with_tools(call, {})
        recording = proxy.record(call.scene)
        trace = await self._ask_with_tools(call, recording.addresses)
        recording.finish(trace)
        return trace

    async def _ask_with_tools(self, call: Call, base_urls: dict[str, str]) -> Trace:
        if call.scene is None and not self.surroundings.toolbox.tools:
            return await self._ask_with_spans(call.input, base_urls, None)
        scene = call.scene or Scene()
        gateway = self.runtime.open_gateway(scene, call.input)
        access = self.runtime.server.admit(gateway)
        addresses = base_urls | {
            "TOOLS_URL": access.tools_url,
            "MCP_URL": access.mcp_url,
            "TOOLS_TOKEN": access.token,
            "SANDBOXES": json.dumps(scene.sandboxes),  # ASCII, as a header must be
            "NOW": scene.now or scene.time().isoformat(),
        }
        trace = None
        try:
            trace = await self._ask_with_spans(call.input, addresses, scene)
            return trace
        finally:
            if trace is None or trace.failure == "timeout":
                gateway.abandon()
            gateway.finish(Trace() if trace is None else trace, connected=False)
            access.release()

    async def _ask_with_spans(
        self, given: Any, addresses: dict[str, str], scene: Scene | None
    ) -> Trace:
        if self.receiver is None:
            return await self.ask(given, addresses, scene, None)
        inbox = self.receiver.open_inbox()
        try:
            trace = await self.ask(given, addresses, scene, inbox)
        finally:
            self.receiver.close_inbox(inbox)
        inbox.empty_into(trace, self.surroundings.toolbox.prices)
        return trace


def parse_reply(text: str, *, is_json: bool | None = None) -> Any:
    """Return the JSON value of the text, or else the text. `is_json` is what its sender says.

    Unless that is JSON, 1.10 stays text, since 1.1 is another answer. In what is said to be
    text, so do quote marks and the word null.
    """
    text = without_mark(text).strip()
    try:
        value = to_json(json.loads(text))
    except (ValueError, RecursionError, NotJson):
        return text
    if is_json or isinstance(value, dict | list):
        return value
    if value is None or isinstance(value, str):
        return text if is_json is False or _NUMBER.fullmatch(text) else value
    return value if text in (repr(value), encode(value).decode()) else text


def is_wrapped(reply: Any) -> bool:
    """Return whether a reply is a mapping of `output` and reports, and not the answer alone."""
    if not isinstance(reply, dict) or "output" not in reply:
        return False
    return bool(_find_reports(reply)) or reply.keys() <= {"output", _REASON, *ESCALATIONS}


def _find_reports(reply: dict[str, Any]) -> set[str]:
    keys = reply.keys() & _REPORTED_KEYS
    return keys - {"spans"} if are_text_spans(reply.get("spans")) else keys


def trace_of_reply(reply: Any) -> Trace:
    """Return the trace of a reply, wrapped or not."""
    return read_report(reply) if is_wrapped(reply) else Trace(output=reply)


def read_report(reply: dict[str, Any]) -> Trace:
    """Return the trace of `output` and the reports beside it. Other keys go to `metadata`."""
    trace = Trace(output=reply["output"], escalated=any(reply.get(k) is True for k in ESCALATIONS))
    if trace.escalated and reply.get(_REASON):
        trace.escalation_reason = str(reply[_REASON])
    if error := reply.get("error"):
        trace.error = f"the reply reports an error: {preview(error, 300)}"
        trace.failure = "exception"
    try:
        add_report(trace, reply)
        if reply.get("spans") is not None and "spans" in _find_reports(reply):
            from goldgate.tracing.reported_spans import add_reported_spans

            add_reported_spans(trace, reply["spans"])
    except BadInput as error:
        trace.error, trace.failure = f"the reply's {error}".replace("\n", ". "), "exception"
    _keep_other_keys(trace, reply)
    return trace


def _keep_other_keys(trace: Trace, reply: dict[str, Any]) -> None:
    """Keep the keys that nothing reads. One that may list calls makes the actions unknown."""
    read = {"output", "error", _REASON, *_find_reports(reply), *ESCALATIONS}
    others = {key: value for key, value in reply.items() if key not in read and value is not None}
    if not others:
        return
    names = format_names(list(others))
    trace.hint = f"nothing reads these keys of the reply, which are kept in `metadata`: {names}"
    for key, value in others.items():
        if value and isinstance(value, dict | list) and ABOUT_CALLS.search(key):
            trace.unknown_types = [*(trace.unknown_types or ()), shorten(key, 80)]
    own = others.pop("metadata", {})
    trace.metadata = others | (own if isinstance(own, dict) else {"metadata": own})


def too_large() -> Trace:
    """Return the trace of a trial whose answer is past the size limit."""
    error = RECORD_SIZE.exceeded("the answer")
    return Trace(error=f"{error.cause}. {error.remedy}", failure="exception")
