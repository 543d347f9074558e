import io
import time
from collections import Counter

from goldgate.records.trial import Trial
from goldgate.report.progress import PlainLines, progress_display


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_plain_lines_are_few_and_estimate_from_this_sitting_alone():
    stream, now = io.StringIO(), 0
    progress = PlainLines(stream, clock=lambda: now)
    progress.start(110, Counter({"pass": 10}))
    for _ in range(7):
        now += 1
        progress.advance(Trial("a", 0, "fail"))
    progress.close()
    assert stream.getvalue().splitlines() == [
        "Running 110 trials, 10 already done",
        "15/110  10 passed, 5 failed  1:35 left",
    ]


def test_no_terminal_means_no_escapes():
    stream = io.StringIO()
    progress = progress_display(stream)
    progress.start(1, Counter())
    progress.close()
    assert stream.getvalue() == "Running 1 trial\n"


def test_a_terminal_gets_a_bar_that_is_cleared_at_the_end(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    stream = Terminal()
    progress = progress_display(stream)
    progress.start(4, Counter())
    progress.advance(Trial("a", 0, "pass"))
    for _ in range(500):  # until its thread has drawn again
        if "1/4" not in stream.getvalue():
            time.sleep(0.02)
    progress.close()
    progress.close()
    assert f"{'━' * 6}{'─' * 18}  1/4  1 passed, 0 failed" in stream.getvalue()
    assert stream.getvalue().endswith(" left\r\x1b[K")


def test_an_estimate_may_be_passed_and_promises_no_time():
    stream, now = io.StringIO(), 0
    progress = PlainLines(stream, clock=lambda: now)
    progress.note("This costs\x1b[2J about 2 calls.")
    progress.start(2, Counter(), open_ended=True)
    for now in (5, 6, 10):  # noqa: B007
        progress.advance(Trial("a", 0, "pass"))
    assert stream.getvalue().splitlines() == [
        "This costs\\x1b[2J about 2 calls.",
        "Running about 2 trials (the results decide how many)",
        "1 of about 2  1 passed, 0 failed",
        "3 so far  3 passed, 0 failed",
    ]


def test_a_note_is_shown_before_and_above_the_bar(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    stream = Terminal()
    progress = progress_display(stream)
    progress.note("first")
    progress.start(4, Counter(), open_ended=True)
    progress.note("[red]second")
    progress.close()
    assert stream.getvalue().startswith("first\n")
    assert "[red]second\n" in stream.getvalue()
