"""Which trial a request belongs to."""

import hmac
import os
from collections import deque
from collections.abc import Callable
from itertools import count

from goldgate.tools.gateway import Gateway

# Shaped like an API key, so that any process redacts it without having been told of it.
_PREFIX = "sk-goldgate-"
_ENDED_KEPT = 1000  # each holds its fixture and its actions


class Refused(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Access:
    """One trial's way to its gateway."""

    def __init__(
        self, gateway: Gateway, base: str, token: str, on_release: Callable[[], None]
    ) -> None:
        self.gateway = gateway
        self.token = token
        self.ended = False
        self._base = base
        self._on_release = on_release

    def url(self, route: str) -> str:
        return f"{self._base}/{self.token}/{route}"

    @property
    def tools_url(self) -> str:
        return self.url("tools")

    @property
    def mcp_url(self) -> str:
        return self.url("mcp")

    def release(self) -> None:
        """Call it once the gateway is finished. Later calls still reach it, as strays."""
        if not self.ended:
            self.ended = True
            self._on_release()


class Admissions:
    """Tokens are signed, so that one is still recognised when its trial has been forgotten."""

    def __init__(self, on_stray: Callable[[str], None] | None) -> None:
        self._on_stray = on_stray
        self._key = os.urandom(32)
        self._numbers = count(1)
        self._trials: dict[int, Access] = {}
        self._ended: deque[int] = deque()

    def admit(self, gateway: Gateway, origin: str) -> Access:
        number = next(self._numbers)
        base = f"{origin}/trials/{number}"
        access = Access(gateway, base, self._token(number), lambda: self._retire(number))
        self._trials[number] = access
        return access

    def identify(self, number: int, tokens: list[str]) -> Access:
        """The trial, if every token shown is its own. Otherwise raises `Refused`."""
        owners = {self._owner(token) for token in tokens}
        if owners == {number}:
            if access := self._trials.get(number):
                return access
            if self._on_stray:
                self._on_stray("the agent used the tools of a trial that ended long before")
            raise Refused("closed", "this trial has ended")
        issued = {owner for owner in owners if owner is not None}
        if not issued:  # not shown to be the agent at all, so no trial is blamed
            raise Refused("unauthorized", "this is no trial's token")
        # Nothing shows whether the address or the token is the borrowed one, so both trials fail.
        reason = "another trial's token" if issued - {number} else "a token that is not the trial's"
        involved = [access for each in issued | {number} if (access := self._trials.get(each))]
        running = [access for access in involved if not access.ended]
        for access in running or involved:  # a finished gateway reports it as a stray
            access.gateway.violate(f"a call was made with {reason}")
        raise Refused("wrong_token", f"this call was made with {reason}")

    def _token(self, number: int) -> str:
        return f"{_PREFIX}{number}-{hmac.digest(self._key, b'%d' % number, 'sha256')[:16].hex()}"

    def _owner(self, token: str) -> int | None:
        digits = token.removeprefix(_PREFIX).partition("-")[0]
        if not (token.isascii() and digits.isdecimal() and len(digits) <= 18):
            return None
        return int(digits) if hmac.compare_digest(token, self._token(int(digits))) else None

    def _retire(self, number: int) -> None:
        self._ended.append(number)
        if len(self._ended) > _ENDED_KEPT:
            del self._trials[self._ended.popleft()]
