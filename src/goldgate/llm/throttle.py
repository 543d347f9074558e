"""How hard to press a server: fewer requests when it is busy, one at a time when it is down."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# A 429 takes one place away and a reply gives this much back, so the limit settles at what the
# server allows, yet does not sink under 429s that strike a tenth of the requests at any load.
_RECOVERY = 0.2
_SLACK = 5.0  # so many 429s together may be chance
_LOST_IN_A_ROW = 3  # fewer could be requests that the server alone chokes on
_REST = 4  # after a failed probe, in multiples of the time that it took


class Limiter:
    def __init__(self) -> None:
        self.limit = math.inf
        self._slack = _SLACK
        self._active = self._peak = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self._active -= 1
            self._admit()

    def lower(self) -> None:
        if self._slack >= 1:
            self._slack -= 1
        else:
            self.limit = max(1, min(self.limit, self._peak) - 1)

    def recover(self) -> None:
        if self._slack < _SLACK:
            self._slack += _RECOVERY
        else:
            self.limit += _RECOVERY

    def _admit(self) -> None:
        while self._waiting and self._active + 1 <= self.limit:
            if not (turn := self._waiting.popleft()).cancelled():
                turn.set_result(None)
                self._active += 1
                self._peak = max(self._peak, self._active)


class Breaker:
    """Opens when requests run out of tries with no reply in between. Any reply closes it."""

    def __init__(self) -> None:
        self.replies = 0
        self.cause = ""
        self._lost = 0
        self._probing = asyncio.Lock()
        self._probed = self._rest_until = 0.0

    @property
    def open(self) -> bool:
        return self._lost >= _LOST_IN_A_ROW

    def replied(self) -> None:
        self.replies += 1
        self._lost = 0

    def lost(self, cause: str) -> None:
        self._lost += 1
        self.cause = cause

    @asynccontextmanager
    async def probe(self) -> AsyncIterator[bool]:
        """Whether this request is to try the server. The others wait, and share its fate."""
        arrived = time.monotonic()
        async with self._probing:
            started = time.monotonic()
            chosen = self.open and arrived >= self._probed and started >= self._rest_until
            try:
                yield chosen
            finally:
                if chosen and self.open:
                    self._probed = time.monotonic()
                    # A quick failure is cheap to repeat; one that hangs must not hold up the run.
                    took = self._probed - started
                    self._rest_until = self._probed + (_REST * took if took > 0.1 else 0)
