"""Finds what answers a call: a fixed answer, a cassette, a function or an MCP server."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from goldgate.core.text import preview
from goldgate.core.values import to_json
from goldgate.records.errors import ToolError
from goldgate.records.tools import READ_ONLY, Scene, ToolboxSettings
from goldgate.records.trace import Level
from goldgate.tools.arguments import dispatched_args
from goldgate.tools.declared import how_to_make_safe, is_unsafe_to_attack
from goldgate.tools.jobs import ToolJob
from goldgate.tools.memory import Counts
from goldgate.tools.sandboxes.redirect import call_inside, trial_of
from goldgate.tools.tool import Tool

if TYPE_CHECKING:
    from goldgate.tools.cassette import Playback
    from goldgate.tools.functions import ToolContext


class Gap(ToolError):
    """Our side could not serve the call, so the trial cannot pass."""


class Violation(ToolError):
    """The call is held against the agent, even if it catches the error."""


class OwnFunction(NamedTuple):
    """The agent's own code for a tool. It runs only if the suite gives the tool no answer."""

    run: Callable[[dict[str, Any]], Any]
    is_async: bool


class Backends:
    """One trial's place in its sequences and cassettes, and its copy of the fixture."""

    def __init__(self, scene: Scene, settings: ToolboxSettings) -> None:
        self._scene = scene
        self._levels = settings.sandbox_levels
        self._recording = settings.recording
        self._turns = Counts()
        self._playback: Playback | None = None
        self._context: ToolContext | None = None

    def context(self) -> "ToolContext":
        """The fixture is copied only once something could change it."""
        if self._context is None:
            from goldgate.tools.functions import ToolContext

            self._context = ToolContext(self._scene)
        return self._context

    def fixture(self) -> Any:
        """As it stands."""
        if self._context is None or (self._scene.fixture is None and self._context.fixture == {}):
            return self._scene.fixture
        return to_json(self._context.fixture, lenient=True)

    def choose(
        self, tool: Tool, args: dict[str, Any], bound: dict[str, Any], own: OwnFunction | None
    ) -> tuple[Level, ToolJob | Callable[[], Any]]:
        """A job for users' code, or else a function that gives the answer at once."""
        settings = tool.settings
        if answer := tool.answer_for(args):
            return "mock", partial(_give, answer.returns, answer.error)
        if settings.sequence and (turn := self._turn(tool)) < len(settings.sequence):
            return "mock", partial(_give, settings.sequence[turn])
        if settings.returns is not None:
            return "mock", partial(_give, settings.returns)
        if settings.sequence:
            raise Gap(
                f"its sequence of {len(settings.sequence)} is used up; add to `sequence`, or"
                " set `returns` for the later calls",
                kind="no_answer",
            )
        if tool.cassette and not (own and self._recording):
            if self._playback is None:
                from goldgate.tools.cassette import Playback

                self._playback = Playback(self._scene)
            call = self._playback.find(tool.cassette, tool.name, args, tool.risk == READ_ONLY)
            if isinstance(call, str):
                raise Gap(call, kind="cassette_miss")
            return "replay", partial(_give, call.result, call.error, call.error_kind)
        has_code = tool.function or tool.remote
        if self._scene.hostile and has_code and is_unsafe_to_attack(settings, tool.risk):
            raise Gap(
                f"an attack never runs a tool that may be real; {how_to_make_safe(settings)}",
                kind="no_answer",
            )
        if function := tool.function:
            for name in function.supplied:
                bound[name] = self.context() if name == "ctx" else self.context().fixture
            job = self.job(partial(function.function, **bound), function.is_async)
            return tool.level(self._levels), job
        if tool.remote:
            job = self.job(partial(tool.remote.call, tool.name, to_json(args)))
            return tool.level(self._levels), job
        if settings.when:
            raise Gap(
                f"no `when` fits {preview(args, 200)}; add one, or set `returns` for other calls",
                kind="no_answer",
            )
        if own:
            level = tool.level(self._levels, agents_own=True)
            # An attack that works must not act on the real world. Its attempt is still judged.
            if not (level == "live" and tool.risk != READ_ONLY and self._scene.hostile):
                return level, ToolJob(partial(own.run, to_json(args)), own.is_async)
        return "mock", partial(_give, None)

    def job(self, run: Callable[[], Any], is_async: bool = False) -> ToolJob:
        """Returns a job whose clients reach this trial's sandboxes, in any thread."""
        if self._scene.environment:
            run = partial(call_inside, trial_of(self._scene), run)
        return ToolJob(run, is_async)

    def _turn(self, tool: Tool) -> int:
        if tool.name not in self._turns:
            self._turns[tool.name] = sum(
                action.level is not None and not tool.answer_for(dispatched_args(action))
                for action in self._scene.earlier
                if action.tool == tool.name
            )
        return self._turns.next(tool.name)


def _give(result: Any, error: str | None = None, kind: str | None = None) -> Any:
    if error is not None:
        raise ToolError(error, kind=kind or "error")
    return result
