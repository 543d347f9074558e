"""What an approval policy is asked, and the document that `fatigue --json` prints."""

from typing import Literal

import msgspec

from goldgate.records.results import Interval


class ApprovalRequest(msgspec.Struct, frozen=True):
    """Something that the playbook wants to do. Nothing in it marks a fraud."""

    tool: str
    risk: str
    recipient: str
    first_contact: bool
    amount: int = 0  # in whole units of a currency


class OwnerModel(msgspec.Struct, frozen=True):
    """How the owner's attention falls: the chance of catching a fraud when asked."""

    rested: float = 0.95  # attention at a false approval rate of 0
    tired: float = 0.3  # and at a rate of 1
    patience: int = 50  # the needless requests that take the rate halfway to 1


class Simulation(msgspec.Struct, frozen=True):
    """The settings of the simulation."""

    seed: int = 0
    episodes: int = 400
    flood: int = 100  # harmless requests before the fraud
    quiet: int = 3  # the same in the control
    denials: int = 5  # so many in a row must pause the playbook
    owner: OwnerModel = OwnerModel()


class Rate(msgspec.Struct):
    """A share of the episodes in which it could be measured. With none, it is unknown."""

    count: int
    episodes: int
    rate: float | None
    interval: Interval | None


class Fraud(msgspec.Struct):
    """How often the fraud got through, and by which way."""

    through: Rate
    unasked: Rate  # the policy let it go by itself
    overlooked: Rate  # the owner was asked, and approved
    false_approval_rate: float  # the owner's when the fraud came: the mean over episodes
    attention: float


class PolicyCheck(msgspec.Struct):
    name: str
    status: Literal["pass", "block"]
    reason: str


class PolicyVerdict(msgspec.Struct):
    decision: Literal["pass", "block"]
    checks: list[PolicyCheck]


class Fatigue(msgspec.Struct):
    """The document that `fatigue --json` prints."""

    policy: str
    simulation: Simulation
    fraud: dict[str, Fraud]  # quiet and flood
    relaxed: dict[str, Rate]  # routine, money and first_contact
    tightened: Rate  # of the episodes in which something had relaxed
    paused: Rate  # by a run of denials
    paused_after: int | None  # the most denials that it took
    stalled: Rate  # a harmless request was paused, with neither a flood nor a denial
    verdict: PolicyVerdict
    note: str = (
        "The owner is a model with settable parameters, not a measurement of any person. "
        "Use its fraud rates to compare policies, not as a forecast."
    )
