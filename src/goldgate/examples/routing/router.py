"""Sends a support ticket to a queue. Like a language model, it samples its answer from scores,
so a clear ticket nearly always goes the same way and an unclear one does not.

`v1` reads the whole ticket. `v2` reads only how it starts, to save tokens.
Set ROUTER_SEED to get the same luck again.
"""

import math
import os
import random
import re
from typing import Any

TEMPERATURE = 0.2
WORDS_THAT_V2_READS = 9

CUES = {
    "billing": "charge invoice refund pay card price bill receipt subscription tax discount fee",
    "shipping": "parcel deliver courier track ship arriv package address warehouse box customs",
    "accounts": "password login sign account email profile username verif lock admin member",
    "technical": "error crash app page load slow bug export sync button screen api upload",
}


def v1(ticket: str, ctx: Any) -> str:
    return route(ticket.split(), ctx)


def v2(ticket: str, ctx: Any) -> str:
    return route(ticket.split()[:WORDS_THAT_V2_READS], ctx)


def route(words: list[str], ctx: Any) -> str:
    text = " ".join(words).lower()
    scores = [sum(bool(re.search(rf"\b{cue}", text)) for cue in c.split()) for c in CUES.values()]
    seed = os.environ.get("ROUTER_SEED")
    luck = random.Random(f"{seed} {ctx.case_id} {ctx.repeat}" if seed else None)
    return luck.choices(list(CUES), [math.exp(score / TEMPERATURE) for score in scores])[0]
