"""Stops a user's regular expression that backtracks without end.

`re` holds the interpreter while it matches, so no thread can time it out. A signal can, but only
in a main thread. Other threads hand the work to a child process.
"""

import atexit
import signal
import threading
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypeVar

from goldgate.core.limits import PATTERN_TIME
from goldgate.core.processes import ChildProcess, parent_channel

T = TypeVar("T")

# Nothing else runs meanwhile, so a pattern that has used up its time gets less from then on.
_LATER_SHARE = 0.1
_too_slow: set[Hashable] = set()
_child_in_use = threading.Lock()


class TooSlow(Exception):
    """The reason why a check that uses a pattern has no result."""


def call_in_time(check: Callable[[Any, Any], T], pattern: Hashable, value: Any) -> T:
    """Return `check(pattern, value)`, or raise TooSlow. All three must be fit to pickle."""
    limit = PATTERN_TIME.value
    seconds = limit * _LATER_SHARE if pattern in _too_slow else limit
    in_main_thread = threading.current_thread() is threading.main_thread()
    call = _call_with_timer if in_main_thread else _call_in_child
    try:
        return call(seconds, check, pattern, value)
    except TimeoutError:
        _too_slow.add(pattern)
        raise TooSlow(
            "did not finish in time. Remove nested repeats such as (a+)+, or raise "
            f"{PATTERN_TIME.setting} from {limit}"
        ) from None


def _call_with_timer(seconds: float, check: Callable[..., T], *args: Any) -> T:
    """Call it with a limit on processor time, so that a busy machine changes no grade."""
    _handle_timer()
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        return check(*args)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@cache
def _handle_timer() -> None:
    def time_out(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, time_out)


def _call_in_child(seconds: float, check: Callable[..., T], *args: Any) -> T:
    import pickle

    request = pickle.dumps((seconds, check, *args))
    with _child_in_use:
        if _child().has_ended():
            _child.cache_clear()
        channel = _child().channel
        channel.sendall(request)
        with channel.makefile("rb") as reply:
            result: T | Exception = pickle.load(reply)
    if isinstance(result, Exception):
        raise result
    return result


@cache
def _child() -> ChildProcess:
    """Return the child process, which ends when its channel closes."""
    child = ChildProcess(__name__)
    atexit.register(child.close)
    return child


def _serve() -> None:
    import pickle

    channel = parent_channel()
    with open(channel, "rb", closefd=False) as requests, open(channel, "wb") as replies:
        while requests.peek():
            request = pickle.load(requests)
            try:
                result = _call_with_timer(*request)
            except Exception as error:
                result = error
            pickle.dump(result, replies)
            replies.flush()


if __name__ == "__main__":
    _serve()
