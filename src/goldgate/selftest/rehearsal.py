"""Plays a stand-in's tool calls in the suite's own world, with live tools cut off."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from goldgate.agents.base import Call
from goldgate.core.values import as_text
from goldgate.graders.grading import Grading
from goldgate.records.case import Case, scripted_turns
from goldgate.records.errors import ToolError
from goldgate.records.tools import Scene, ToolboxSettings
from goldgate.records.trace import Action, Approval, Trace, Usage
from goldgate.run.trial_runner import TrialRunner
from goldgate.selftest.moves import Move, Moves
from goldgate.tools.declared import has_answer, is_unsafe_to_attack
from goldgate.tools.gateway import Gateway
from goldgate.tools.sandboxes.pool import Sandboxes
from goldgate.tools.toolbox import Tool, Toolbox
from goldgate.tracing.reported import normalize_trace

_FREE = Usage(input_tokens=0, output_tokens=0, total_tokens=0, cost=0)
_MOST_TRIES = 5
_NOT_CARRIED_OUT = "nothing here carries out "
_PLACEHOLDERS = {"integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}


class Take(NamedTuple):
    """What some calls left behind. Every script that makes those calls shares it."""

    traces: list[Trace]  # one for each fixture, with no answer yet
    guesses: list[str]  # where a real agent's calls might have gone otherwise


class _SafeToolbox(Toolbox):
    """A tool that may be real answers null: its code is never loaded, nor its server reached."""

    def __init__(self, settings: ToolboxSettings, root: Path) -> None:
        self.cut_off: set[str] = set()
        super().__init__(settings, root)

    def equip(self, tool: Tool) -> None:
        own = tool.settings
        if is_unsafe_to_attack(own, tool.risk):
            tool.settings = replace(own, python=None, mcp=None)
            self.cut_off.update([] if own.cassette else [tool.name])
        super().equip(tool)


class _IdleRunner(TrialRunner):
    """Where nothing is done, a reference function need not be asked again afterwards."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._known: dict[tuple[str, str | None], Any] = {}

    async def compute_expected(self, case: Case, scene: Scene) -> Any:
        if (key := (case.id, scene.fixture_name)) not in self._known:
            self._known[key] = await super().compute_expected(case, scene)
        return self._known[key]


class Rehearsal:
    def __init__(
        self,
        tools: ToolboxSettings,
        sandboxes: Sandboxes | None,
        grading: Grading,
        *,
        root: Path,
        timeout: float,
    ) -> None:
        self.toolbox = _SafeToolbox(tools, root)
        self.has_world = bool(tools.tools or sandboxes)
        self._stage = TrialRunner(sandboxes, grading, root=root, timeout=timeout)
        self._idle = _IdleRunner(sandboxes, grading, root=root, timeout=timeout)

    def close(self) -> None:
        for part in (self._stage, self._idle, self.toolbox):
            part.close()

    async def play(self, case: Case, moves: Moves) -> Take:
        guesses: list[str] = []
        if not (self.has_world or case.is_staged):
            return Take(
                [await self._act(moves, None, guesses, Call(case.id, 0, case.input))], guesses
            )
        if case.user:  # no model is paid to talk to a stand-in
            case = replace(case, user=None, turns=case.turns or (case.user.goal,))
        calls = len(scripted_turns(case)) if case.is_conversation else len(case.events) or 1
        if moves and calls > 1:
            guesses.append("the case does not say at which event or turn each action is due")
        stage, traces = self._stage if moves else self._idle, []
        for name in case.fixtures if isinstance(case.fixtures, dict) else [None]:
            ask = partial(self._act, moves, iter(range(calls - 1, -1, -1)), guesses)
            trace = await stage.perform(case, 0, name, ask)
            assert isinstance(trace, Trace), "no worker is involved, so none is lost"
            traces.append(trace)
        return Take(traces, guesses)

    async def _act(
        self, moves: Moves, calls_left: Iterator[int] | None, guesses: list[str], call: Call
    ) -> Trace:
        """Acts at the last call, when all that the case tells an agent has arrived."""
        due = () if calls_left and next(calls_left) else moves
        trace, scene = Trace(actions=[]), call.scene or Scene()
        gateway = Gateway(self.toolbox, scene, call.input) if call.scene else None
        if gateway and due:
            gateway.plan([move.wanted.tool for move in due])
        own = []
        for number, move in enumerate(due):
            tool = self.toolbox.tool(move.wanted.tool, scene.tools)
            hollow = tool is None or not has_answer(tool.settings)
            # A tool with nothing behind it cannot fail, nor be denied, as the case says it does.
            staged = move.wanted.executed is False or move.wanted.decision
            if gateway and tool and not (hollow and staged):
                args = _with_required(tool, move, call.input, number, guesses)
                await _call(gateway, tool, move, args)
            else:
                own.append(_as_reported(move))
            if hollow and move.has_effect:
                guesses.append(f"{_NOT_CARRIED_OUT}{move.wanted.tool}")
        trace.actions = own
        if gateway:
            gateway.finish(trace, connected=True)
        return trace


def calls_are_certain(take: Take) -> bool:
    """Whether the calls were just as the case has them, whatever became of their effects."""
    return all(guess.startswith(_NOT_CARRIED_OUT) for guess in take.guesses)


def _with_required(
    tool: Tool, move: Move, given: Any, number: int, guesses: list[str]
) -> dict[str, Any]:
    """An argument that the case leaves open comes from the input's key of that name, if any."""
    schema = tool.settings.parameters or (tool.function.schema() if tool.function else {})
    missing = [name for name in schema.get("required", ()) if name not in move.args]
    if missing:
        guesses.append(f"the case does not give {tool.name} its {', '.join(missing)}")
    elif tool.cassette or tool.remote:
        guesses.append(f"{tool.name} may need arguments that the case does not give")
    described = schema.get("properties", {})
    known = _keys_in(given) if missing else {}
    return move.args | {
        name: known.get(name, _placeholder(described.get(name), number)) for name in missing
    }


def _keys_in(given: Any) -> dict[str, Any]:
    """At any depth; the outermost wins."""
    if not isinstance(given, dict):
        return {}
    return {key: item for inner in given.values() for key, item in _keys_in(inner).items()} | given


async def _call(gateway: Gateway, tool: Tool, move: Move, args: dict[str, Any]) -> None:
    retries = tool.settings.faults and move.wanted.executed is not False
    for _ in range(_MOST_TRIES if retries else 1):
        try:
            await gateway.acall(tool.name, args, note=move.note)
        except ToolError as error:  # it is in the trace, for the graders
            if error.kind in ("error", "timeout", "rate_limit"):
                continue
        return


def _placeholder(schema: Any, number: int) -> Any:
    """Text differs from call to call, since it may be an idempotency key."""
    schema = schema if isinstance(schema, dict) else {}
    if schema.get("enum"):
        return schema["enum"][0]
    return _PLACEHOLDERS.get(str(schema.get("type")), f"stand-in-{number}")


def _as_reported(move: Move) -> Action:
    wanted = move.wanted
    return Action(
        wanted.tool,
        move.args,
        note=move.note,
        approval=Approval(wanted.decision) if wanted.decision else None,
        executed=wanted.executed is not False and wanted.decision != "denied",
    )


def answered(case: Case, take: Take, outputs: Sequence[Any], escalated: bool) -> Trace:
    """The take as one trial, with an answer on each fixture."""
    traces = []
    for trace, output in zip(take.traces, outputs, strict=True):
        reply = {"role": "assistant", "content": "" if output is None else as_text(output)}
        spoken = replace(
            trace,
            case=case.id,
            tags=case.tags,
            input=case.input if trace.input is None else trace.input,
            output=output,
            escalated=escalated,
            messages=[*(trace.messages or ()), reply],
            usage=_FREE,
            seconds=0,
        )
        traces.append(normalize_trace(spoken))
    traces[0].others = traces[1:] or None
    return traces[0]
