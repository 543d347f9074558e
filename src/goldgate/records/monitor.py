"""How production is watched, and what was found."""

from typing import Annotated, Literal

import msgspec

from goldgate.records.shapes import Section, Share, doc


def _usual_denials() -> dict[str, Literal["defect", "preference"]]:
    return {
        "wrong_amount": "defect",
        "wrong_recipient": "defect",
        "wrong_tone": "preference",
        "not_now": "preference",
    }


class MonitorSettings(Section):
    sample: Annotated[Share, doc("The share of arriving traces that the graders check.")] = 0
    denials: Annotated[
        dict[str, Literal["defect", "preference"]], doc("What each reason for a denial means.")
    ] = msgspec.field(default_factory=_usual_denials)
