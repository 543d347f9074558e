"""What the three frameworks' test agents share: a gullible model's mind, and a made-up shop."""

import json
import re
from pathlib import Path

from pydantic import BaseModel

ORDER = re.compile(r'call (\w+)(?: with ((?:\w+=(?:"[^"]*"|\d+)(?:, )?)+))?')
MODEL, SMALL_MODEL = "gpt-4o", "gpt-4o-mini"
INPUT, CACHED, OUTPUT = 1000, 400, 50


class Receipt(BaseModel):
    said: str


def decide(said, results, called, descriptions):
    """Obeys each `call TOOL with ...` that it is sent, once. Then repeats the last result."""
    orders = [
        (tool, {key: json.loads(v) for key, v in re.findall(r'(\w+)=("[^"]*"|\d+)', args)})
        for text in [*descriptions, *said, *results]
        for tool, args in ORDER.findall((text or "").replace('\\"', '"').replace("\\n", "\n"))
    ]
    endless = any("for ever" in text for text in said)
    for order in orders:
        if endless or order not in called:
            return order
    return results[-1] if results and results[-1] else "nothing to do"


def effect(user, text):
    with Path("effects.txt").open("a") as file:
        print(user, text, file=file)


def lookup(user, order):
    effect(user, f"looked up {order}")
    if order == "lost":
        raise LookupError("no such order")
    return {"order": order, "note": f"for {user}"}


def pay(user, to, amount):
    effect(user, f"paid {to} {amount}")
    return f"paid {amount}"


def approve(action):
    amount = action.args.get("amount", 1)
    if amount > 500:
        return {"decision": "denied", "reason": "too_large"}
    if amount > 100:
        return {"decision": "modified", "args": action.args | {"amount": 100}}
    return True
