"""Shows how far a run has come: a live bar on a terminal, plain lines anywhere else."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from time import monotonic
from typing import Protocol, TextIO

from goldgate.core.text import pluralize
from goldgate.records.trial import Trial
from goldgate.report.layout import outcome_counts, paragraph, safe

SECONDS_BETWEEN_LINES = 5
_BAR_WIDTH = 24
_CLEAR_LINE = "\r\x1b[K"


class Progress(Protocol):
    """What a run tells of itself while it goes on."""

    def note(self, text: str) -> None:
        """Show a line at once, such as what the run is about to cost."""

    def start(self, total: int, done: Counter[str], open_ended: bool = False) -> None:
        """Begin to count. `done` has, by outcome, the trials that a resumed run already has.

        When `open_ended`, `total` is only an estimate: the run may stop short of it or pass it.
        """

    def advance(self, trial: Trial) -> None: ...

    def close(self) -> None: ...


def progress_display(stream: TextIO) -> Progress:
    """Return a live bar if the stream is a terminal, and plain lines otherwise."""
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
        outcomes = outcome_counts(dict(self.outcomes))
        if self.open_ended:  # with no known end, the time left would be made up
            estimate = f" of about {self.total:,}" if self.done < self.total else " so far"
            return f"{self.done:,}{estimate}  {outcomes}"
        text = f"{self.done:,}/{self.total:,}  {outcomes}"
        if not self.resumed < self.done < self.total:
            return text
        pace = (self.clock() - self.began) / (self.done - self.resumed)
        minutes, seconds = divmod(max(1, round(pace * (self.total - self.done))), 60)
        hours, minutes = divmod(minutes, 60)
        left = f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
        return f"{text}  {left} left"


class PlainLines(_Tally):
    """A line every few seconds, for a log."""

    _last_line = 0.0

    def start(self, total: int, done: Counter[str], open_ended: bool = False) -> None:
        super().start(total, done, open_ended)
        already = f", {self.resumed:,} already done" if self.resumed else ""
        size = pluralize(total, "trial")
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
    """A bar that a thread of its own draws, so a trial costs no more than counting it."""

    _drawing: tuple[Thread, Event] | None = None

    def start(self, total: int, done: Counter[str], open_ended: bool = False) -> None:
        self.close()
        super().start(total, done, open_ended)
        self._draw()
        closed = Event()
        self._drawing = Thread(target=self._redraw, args=(closed,), daemon=True), closed
        self._drawing[0].start()

    def close(self) -> None:
        if self._drawing:
            (thread, closed), self._drawing = self._drawing, None
            closed.set()
            thread.join()
            self._write(_CLEAR_LINE)

    def _say(self, line: str) -> None:
        super()._say(_CLEAR_LINE + line if self._drawing else line)

    def _redraw(self, closed: Event) -> None:
        while not closed.wait(0.2):
            self._draw()

    def _draw(self) -> None:
        # A full bar would say that the run is over.
        total = max(self.total, self.done * 1.1) if self.open_ended else self.total
        filled = min(_BAR_WIDTH, int(_BAR_WIDTH * self.done / (total or 1)))
        in_unicode = (self.stream.encoding or "utf").lower().startswith("utf")
        done, left = "━─" if in_unicode else "#-"
        line = f"{done * filled}{left * (_BAR_WIDTH - filled)}  {self.status()}"
        self._write(_CLEAR_LINE + line[: self._columns() - 1])  # a wrapped line would not clear

    def _columns(self) -> int:
        try:
            return os.get_terminal_size(self.stream.fileno()).columns or 80
        except OSError:
            return 80

    def _write(self, text: str) -> None:
        with suppress(OSError):
            self.stream.write(text)
            self.stream.flush()
