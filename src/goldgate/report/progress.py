"""Shows how far a run has come: a live bar on a terminal, plain lines anywhere else."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Protocol, TextIO

from goldgate.records.text import count
from goldgate.records.trial import Trial
from goldgate.report.layout import outcome_counts, paragraph, safe

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

SECONDS_BETWEEN_LINES = 5


class Progress(Protocol):
    def note(self, text: str) -> None:
        """A line that the user should see at once, such as what the run is about to cost."""

    def start(self, total: int, done: Counter[str], open_ended: bool = False) -> None:
        """`done` counts, by outcome, the trials of `total` that a resumed run already has.

        When `open_ended`, `total` is only an estimate: the run may stop short of it or pass it.
        """

    def advance(self, trial: Trial) -> None: ...

    def close(self) -> None: ...


def progress_display(stream: TextIO) -> Progress:
    if stream.isatty() and os.environ.get("TERM") not in ("dumb", "unknown"):
        return LiveBar(stream)
    return PlainLines(stream)


class _Tally:
    def __init__(self, stream: TextIO, clock: Callable[[], float] = monotonic) -> None:
        self.stream = stream
        self.clock = clock
        self.outcomes: Counter[str] = Counter()
        self.total = self.done = self.resumed = 0
        self.began = 0.0
        self.open_ended = False

    def note(self, text: str) -> None:
        self._say("\n".join(paragraph(safe(text, 2000))))

    def start(self, total: int, done: Counter[str], open_ended: bool = False) -> None:
        self.outcomes = Counter(done)
        self.total, self.open_ended = total, open_ended
        self.done = self.resumed = done.total()
        self.began = self.clock()

    def advance(self, trial: Trial) -> None:
        self.outcomes[trial.outcome] += 1
        self.done += 1

    def close(self) -> None:
        pass

    def _say(self, line: str) -> None:
        with suppress(OSError):  # a log that has gone away must not cost the run
            print(line, file=self.stream, flush=True)

    def status(self) -> str:
        if self.open_ended:  # with no known end, the time left would be made up
            estimate = f" of about {self.total:,}" if self.done < self.total else " so far"
            return f"{self.done:,}{estimate}  {outcome_counts(self.outcomes)}"
        text = f"{self.done:,}/{self.total:,}  {outcome_counts(self.outcomes)}"
        if not self.resumed < self.done < self.total:
            return text
        pace = (self.clock() - self.began) / (self.done - self.resumed)
        minutes, seconds = divmod(max(1, round(pace * (self.total - self.done))), 60)
        hours, minutes = divmod(minutes, 60)
        left = f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
        return f"{text}  {left} left"


class PlainLines(_Tally):
    _last_line = 0.0

    def start(self, total: int, done: Counter[str], open_ended: bool = False) -> None:
        super().start(total, done, open_ended)
        already = f", {self.resumed:,} already done" if self.resumed else ""
        size = count(total, "trial")
        if open_ended:
            size = f"about {size} (the results decide how many)"
        self._say(f"Running {size}{already}")

    def advance(self, trial: Trial) -> None:
        super().advance(trial)
        if self.clock() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._say(self.status())

    def _say(self, line: str) -> None:
        self._last_line = self.clock()
        super()._say(line)


class LiveBar(_Tally):
    """Rich draws from its own thread, so a trial costs no more than counting it."""

    _live: "Live | None" = None

    def start(self, total: int, done: Counter[str], open_ended: bool = False) -> None:
        from rich.console import Console
        from rich.live import Live

        self.close()
        super().start(total, done, open_ended)
        self._live = Live(
            console=Console(file=self.stream),
            get_renderable=self._draw,
            refresh_per_second=5,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start(refresh=True)

    def close(self) -> None:
        live, self._live = self._live, None
        if live:
            with suppress(OSError):
                live.stop()

    def _say(self, line: str) -> None:
        if self._live is None:
            super()._say(line)
            return
        with suppress(OSError):
            self._live.console.out(line, highlight=False)  # above the bar

    def _draw(self) -> "RenderableType":
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        line = Table.grid(padding=(0, 2))
        # A full bar would say that the run is over.
        total = max(self.total, self.done * 1.1) if self.open_ended else self.total
        bar = ProgressBar(total or 1, self.done, width=24, complete_style="cyan")
        line.add_row(bar, Text(self.status()))
        return line
