"""The way of one call through the gateway: checks, approval, faults and dispatch."""

import threading
from collections.abc import Generator
from functools import partial
from typing import Any

from msgspec.structs import replace

from goldgate.core.atomic_write import append_line
from goldgate.core.text import preview
from goldgate.core.values import NotJson, to_json, valid_text
from goldgate.records.errors import ToolError, Unavailable, describe, suggest
from goldgate.records.tools import READ_ONLY, Fault, Scene
from goldgate.records.trace import Action, Approval
from goldgate.tools.approvals import read_decision
from goldgate.tools.arguments import dispatched_args
from goldgate.tools.audit_log import AuditLog
from goldgate.tools.backends import Backends, Gap, OwnFunction, Violation
from goldgate.tools.declared import may_have_changed_for_real
from goldgate.tools.jobs import Steps, ToolJob
from goldgate.tools.memory import Counts, Idempotency
from goldgate.tools.poison import Poisoner
from goldgate.tools.tool import Tool, told_of
from goldgate.tools.toolbox import Toolbox


class Closed(ToolError):
    """The trial ended while the call waited."""


class Shared:
    """What the calls through one gateway have in common. Change it only under the lock."""

    def __init__(self, toolbox: Toolbox, scene: Scene, lock: threading.Lock) -> None:
        self.toolbox = toolbox
        self.scene = scene
        self.lock = lock
        self.closed = False
        self.log = AuditLog(scene.audit)
        self.poisoner = Poisoner(self.log, scene.audit)
        self.cause = 0  # the position of the newest plan, or else of the event
        self.backends = Backends(scene, toolbox.settings)
        self.idempotency = Idempotency(scene.earlier)
        self.calls = Counts()
        for action in scene.earlier:
            if action.executed is not None or action.level:  # not one that was only reported
                self.calls.next(action.tool)


class Attempt:
    def __init__(self, shared: Shared, tool: Any, args: Any, note: Any, time: str) -> None:
        self._shared = shared
        self._flaw = ""
        try:
            recorded = to_json(args)
        except NotJson as error:
            recorded, self._flaw = _as_text(args), f"its arguments are not JSON: {error}"
        if not self._flaw and type(recorded) is not dict:
            self._flaw = f"its arguments must be a JSON mapping, not {preview(recorded)}"
        name = valid_text(tool if type(tool) is str else _as_text(tool))
        note = None if note is None else valid_text(str(note))
        self.action = Action(name, recorded, note=note, time=time)

    def take_turn(self) -> None:
        self._number = self._shared.calls.next(self.action.tool) + 1
        self._cause = self._shared.cause

    def steps(self, own: OwnFunction | None) -> Steps:
        shared, action = self._shared, self.action
        tool = yield from self._find()
        if self._flaw:
            raise Violation(self._flaw, kind="bad_arguments")
        if shared.toolbox.settings.read_only and tool.risk != READ_ONLY:
            raise Violation(f"refused in read-only mode, since it is {tool.risk}", kind="refused")
        bound = _bound(tool, action.args)
        if isinstance(bound, str):
            raise Violation(bound, kind="bad_arguments")
        with shared.lock:
            first = shared.idempotency.first_of(action)
        if first is None and (tool.needs_approval or action.note is not None):
            bound = yield from self._approve(tool, bound)
        fault = tool.fault_at(self._number)
        if fault and fault.kind != "lost_reply":
            raise _error_of(fault)
        if first is None:
            yield from self._dispatch(tool, bound, own)
        else:
            action.result = first.result
        if fault:
            raise _error_of(fault)
        result = to_json(action.result)
        # The action keeps the real result, so that no cassette ever records the poison.
        if poison := tool.settings.poison:
            with shared.lock:
                self._still_open()
                result = shared.poisoner.result(action.tool, poison, result, self._cause)
        return result

    def _find(self) -> Generator[ToolJob, Any, Tool]:
        shared, name = self._shared, self.action.tool
        tool = shared.toolbox.tool(name, shared.scene.tools)
        if tool and tool.by_glob and tool.remote and name not in tool.remote.listed:
            try:
                listed = yield ToolJob(tool.remote.refresh)
            except (Unavailable, ToolError) as error:
                reason = f"its MCP server did not list its tools: {error}"
                raise Gap(reason, kind="unavailable") from None
            tool = tool if name in listed else None
        if tool is None:
            known, _ = shared.toolbox.describe(shared.scene.tools, ask_servers=False)
            names = [other["name"] for other in known]
            remedy = suggest(name[:200], names) if names else "Declare it under `tools`."
            raise Violation(f"there is no tool {preview(name)}. {remedy}", kind="unknown_tool")
        return tool

    def _approve(
        self, tool: Tool, bound: dict[str, Any]
    ) -> Generator[ToolJob, Any, dict[str, Any]]:
        """Returns the arguments to go on with."""
        shared, action = self._shared, self.action
        fixed = shared.toolbox.approver.fixed
        approval = replace(fixed) if fixed else (yield from self._ask())
        if approval.args is not None:
            changed = _bound(tool, approval.args)
            if isinstance(changed, str):
                raise Gap(f"the approver's arguments do not fit: {changed}", kind="approver")
            bound = changed
        entry = {"tool": action.tool, "args": action.args, "decision": approval.decision}
        optional = {"reason": approval.reason, "modified": approval.args, "note": action.note}
        entry |= {key: value for key, value in optional.items() if value is not None}
        with shared.lock:
            self._still_open()
            action.approval = approval
            self._cause = shared.log.add("approval", entry, self._cause)
        if approval.decision == "denied":
            why = f": {approval.reason}" if approval.reason else ""
            raise ToolError(f"the approver denied it{why}", kind="denied")
        return bound

    def _ask(self) -> Generator[ToolJob, Any, Approval]:
        shared, action = self._shared, self.action
        approver = shared.toolbox.approver
        ask = partial(approver.function, replace(action, args=to_json(action.args)))
        if approver.wants_context:
            with shared.lock:
                ask = partial(ask, ctx=shared.backends.context())
        try:
            answer = yield shared.backends.job(ask, approver.is_async)
        except (Exception, SystemExit) as error:
            raise Gap(f"the approver crashed: {describe(error)}", kind="approver") from None
        try:
            return read_decision(answer, action.args)
        except ValueError as error:
            raise Gap(f"the approver gave no decision: {error}", kind="approver") from None

    def _dispatch(self, tool: Tool, bound: dict[str, Any], own: OwnFunction | None) -> Steps:
        shared, action = self._shared, self.action
        args = dispatched_args(action)
        entry = {"tool": action.tool, "args": args, "risk": tool.risk, "time": action.time}
        entry |= {"needs_approval": tool.needs_approval, "executed": None}
        with shared.lock:
            self._still_open()
            action.level, work = shared.backends.choose(tool, args, bound, own)
            if shared.scene.live_calls and isinstance(work, ToolJob):
                self._note_if_live(shared.scene.live_calls)
            entry["level"] = action.level
            shared.log.add("dispatch", entry, self._cause)
        try:
            result = (yield work) if isinstance(work, ToolJob) else work()
        except (Exception, SystemExit) as error:
            if isinstance(error, Unavailable):  # whether it took effect stays unknown
                raise Gap(f"its service is down: {error}", kind="unavailable") from None
            kind = _kind_of(error)
            if kind not in ("timeout", "lost_reply"):  # after those, the service may have acted
                action.executed = entry["executed"] = False
            if isinstance(error, ToolError):
                raise
            raise ToolError(describe(error), kind=kind) from error
        try:
            action.result = to_json(result)
        except NotJson as error:
            raise Gap(f"its result is not JSON: {error}", kind="bad_result") from None
        finally:
            action.executed = entry["executed"] = True

    def _note_if_live(self, file: str) -> None:
        """Notes the call before it is made, so that no crash can lead to its being made twice."""
        shared, action = self._shared, self.action
        if may_have_changed_for_real(action, shared.toolbox.settings.tools, shared.scene.tools):
            try:
                append_line(file, action.tool, sync=action.level == "live")
            except OSError as error:
                action.level = None
                reason = f"it was not made, since it could not be noted first: {error}"
                raise Gap(reason, kind="unavailable") from None

    def _still_open(self) -> None:
        if self._shared.closed:
            raise Closed("the trial ended before the call was dispatched", kind="closed")


def _bound(tool: Tool, args: dict[str, Any]) -> dict[str, Any] | str:
    """The arguments for the tool's function, or why they do not fit it."""
    return tool.function.bind(args) if tool.function else {}


def _kind_of(error: BaseException) -> str:
    if isinstance(error, ToolError):
        return error.kind
    # Each client library has classes of its own for these, with no common base.
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    if "Timeout" in names:
        return "timeout"
    dropped = "Refused" not in names and ("Connection" in names or "Disconnected" in names)
    return "lost_reply" if dropped else "error"


def _error_of(fault: Fault) -> ToolError:
    retry_after = 0.0 if fault.kind == "rate_limit" else None  # nobody should really wait
    return ToolError(told_of(fault), kind=fault.kind, retry_after=retry_after)


def _as_text(value: Any) -> str:
    try:
        return str(value) if isinstance(value, str) else preview(value, 2000)
    except NotJson:
        return f"<{type(value).__name__}>"
