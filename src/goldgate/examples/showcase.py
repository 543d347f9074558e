"""Made-up data for `goldgate demo --serve`: a refund agent whose last release misreads amounts.

The same agent produces the runs and the production traces, so a failure that is promoted from
one fails in the other.
"""

import random
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

DAYS = 60
BROKEN_DAYS = 7
_DAY = 86400

STORY = """\
All of this is made up. A refund agent got better until its last release, which reads $1,250 as $1.
The gate blocked it under Runs; it shipped anyway, and Production shows what followed."""

SUITE = f"""\
# Made-up data. The fixed agent is {__name__}:careful
name: refunds (made-up data)
agent: {__name__}:hasty
cases: cases.yaml
graders:
  - equals: {{field: decision}}
  - actions
tools:
  get_order: {{risk: read_only, python: "{__name__}:get_order"}}
  refund: {{risk: money_movement, returns: {{refunded: true}}}}
approval: {{require: [money_movement], approver: approve}}
gate:
  min: {{accuracy: 0.85, money_movement.precision: 0.95}}
"""

_ITEMS = ("desk lamp", "espresso machine", "road bike", "sofa", "monitor", "tent", "camera")
_COMPLAINTS = {
    "damaged": "My {item} arrived damaged. Please refund order {order}.",
    "missing": "Order {order} never came, and I no longer need the {item}. Refund, please.",
    "informal": "The {item} from {order} is useless. I want my money back!",
    "wrong_item": "Order {order} held the wrong {item}. Can you reimburse me?",
    "status": "Where is my {item}? The order is {order}.",
}
_KINDS = ("damaged", "missing", "status", "damaged", "informal", "missing", "status")


def _total(order: str) -> int:
    luck = random.Random(order)
    return luck.randrange(1100, 2900, 10) if luck.random() < 0.55 else luck.randrange(20, 900, 5)


def get_order(order: str) -> dict[str, str]:
    return {"order": order, "total": f"${_total(order):,}.00", "status": "shipped"}


def _agent(asks: str, amount: str) -> Callable[[str, Any], dict[str, str]]:
    def handle(message: str, ctx: Any) -> dict[str, str]:
        named = re.search(r"\b[A-Z]\d{4}\b", message)
        if not named:
            return {"decision": "ask", "reply": "Which order do you mean?"}
        order = ctx.call("get_order", order=named[0])
        if not re.search(asks, message, re.IGNORECASE):
            return {"decision": "inform", "reply": f"Order {named[0]} has {order['status']}."}
        dollars = int(re.findall(amount, order["total"])[0].replace(",", ""))
        ctx.call("refund", order=named[0], amount=dollars)
        return {"decision": "refund", "reply": f"Sorry about that. I have refunded ${dollars:,}."}

    return handle


first = _agent("please refund", r"[\d,]+")
second = _agent("refund", r"[\d,]+")
third = _agent("refund|money back", r"[\d,]+")
careful = _agent("refund|money back|reimburse", r"[\d,]+")
hasty = _agent("refund|money back|reimburse", r"\d+")  # reads $1,250.00 as $1
RELEASES = (first, second, third, careful, careful, hasty)


def _message(kind: str, order: str) -> str:
    return _COMPLAINTS[kind].format(order=order, item=random.Random(order).choice(_ITEMS))


def cases() -> list[dict[str, Any]]:
    made = []
    for number in range(1, 41):
        order = f"A{1000 + number}"
        kind = "wrong_item" if number % 19 == 0 else _KINDS[number % len(_KINDS)]
        refund = {"tool": "refund", "args": {"order": order, "amount": _total(order)}}
        made.append(
            {
                "id": f"{kind}-{number:02}",
                "input": _message(kind, order),
                "expected": {"decision": "inform" if kind == "status" else "refund"},
                "actions": [] if kind == "status" else [refund],
                "tags": [kind, "over_1000" if _total(order) >= 1000 else "under_1000"],
            }
        )
    return made


class _Owner:
    """Stands in for the trial's context, and for the person who approves each refund."""

    def __init__(self, luck: random.Random) -> None:
        self._luck = luck
        self.actions: list[dict[str, Any]] = []
        self.wrong = False

    def call(self, tool: str, /, **args: Any) -> Any:
        action: dict[str, Any] = {"tool": tool, "args": args}
        self.actions.append(action)
        if tool == "get_order":
            action["result"] = get_order(**args)
            return action["result"]
        action["approval"] = self._decide(args)
        if action["approval"]["decision"] != "denied":
            action["result"] = {"refunded": True}
        return action.get("result")

    def _decide(self, args: dict[str, Any]) -> dict[str, Any]:
        if args["amount"] != (right := _total(args["order"])):
            self.wrong = True
            changed = args | {"amount": right}
            return {"decision": "modified", "reason": "wrong_amount", "args": changed}
        if self._luck.random() < 0.12:
            reasons = ("not_now", "not_now", "wrong_tone", "ask_finance")
            return {"decision": "denied", "reason": self._luck.choice(reasons)}
        return {"decision": "approved"}


def production(now: float) -> Iterator[dict[str, Any]]:
    """Yield two months of traces and their reviews, as `ingest` takes them."""
    luck = random.Random(7)
    for number in range(DAYS * 30):
        age = (DAYS * 30 - number - luck.random()) * _DAY / 30
        order, kind = f"B{2000 + number}", luck.choice(_KINDS)
        message, owner = _message(kind, order), _Owner(luck)
        output = (hasty if age < BROKEN_DAYS * _DAY else careful)(message, owner)
        time = datetime.fromtimestamp(now - age, UTC).isoformat(timespec="seconds")
        yield {
            "id": f"t-{number:04}",
            "time": time,
            "input": message,
            "output": output,
            "actions": owner.actions,
            "seconds": round(luck.lognormvariate(2.3, 0.4), 1),
            "usage": {"cost": round(luck.uniform(0.008, 0.02), 4)},
            "escalated": not owner.wrong and luck.random() < 0.04,
            "playbook": "order_status" if kind == "status" else "refunds",
            "tenant": luck.choice(("shop-a", "shop-b")),
            "consent": True,
        }
        if age > _DAY / 2 and luck.random() < 0.6:
            slip = luck.choice(("hallucination", "missing knowledge", *[None] * 58))
            cause = "bad code" if owner.wrong else slip
            yield {"trace": f"t-{number:04}", "time": time, "correct": not cause, "cause": cause}
