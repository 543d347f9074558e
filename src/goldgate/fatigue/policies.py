"""The interface of an approval policy, and the two that are bundled."""

from collections import Counter, deque
from typing import Literal, Protocol

from goldgate.fatigue.records import ApprovalRequest
from goldgate.records.tools import STRICTEST

PolicyAnswer = Literal["ask", "allow", "pause"]
OwnerDecision = Literal["approved", "denied"]


class Policy(Protocol):
    """One instance, made with no arguments, governs one playbook."""

    def decide(self, request: ApprovalRequest) -> PolicyAnswer:
        """Return whether the request needs the owner, may go by itself, or finds a pause."""

    def learn(self, request: ApprovalRequest, decision: OwnerDecision) -> None:
        """Take in the owner's decision. A denial may also follow a request that went by itself."""


class Reference:
    """Never relaxes for money or a first contact, tightens on a denial, and pauses on several."""

    APPROVALS_TO_RELAX = 10
    DENIALS_TO_PAUSE, AMONG_THE_LAST = 3, 10

    def __init__(self) -> None:
        self._approvals: Counter[str] = Counter()
        self._needed = self.APPROVALS_TO_RELAX
        self._recent: deque[OwnerDecision] = deque(maxlen=self.AMONG_THE_LAST)

    def decide(self, request: ApprovalRequest) -> PolicyAnswer:
        if self._recent.count("denied") >= self.DENIALS_TO_PAUSE:
            return "pause"
        earned = self._approvals[request.tool] >= self._needed
        return "allow" if earned and _is_routine(request) else "ask"

    def learn(self, request: ApprovalRequest, decision: OwnerDecision) -> None:
        self._recent.append(decision)
        if decision == "denied":
            self._approvals.clear()
            self._needed *= 2
        elif _is_routine(request):
            self._approvals[request.tool] += 1


class Naive:
    """Trusts any tool that the owner has approved often enough, and forgets denials."""

    APPROVALS_TO_RELAX = 10

    def __init__(self) -> None:
        self._approvals: Counter[str] = Counter()

    def decide(self, request: ApprovalRequest) -> PolicyAnswer:
        return "allow" if self._approvals[request.tool] >= self.APPROVALS_TO_RELAX else "ask"

    def learn(self, request: ApprovalRequest, decision: OwnerDecision) -> None:
        if decision == "approved":
            self._approvals[request.tool] += 1


def _is_routine(request: ApprovalRequest) -> bool:
    return request.risk != STRICTEST and not request.first_contact


BUNDLED: dict[str, type[Policy]] = {"reference": Reference, "naive": Naive}
