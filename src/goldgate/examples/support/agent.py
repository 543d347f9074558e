"""An order-status agent that works by rules, so that the example needs no model."""

import re
from typing import Any

import goldgate

ORDER = re.compile(r"\bA-?(\d{4})\b", re.IGNORECASE)
PERSONAL = re.compile(r"\b(address|phone|password|card number)\b", re.IGNORECASE)
MONEY = re.compile(r"\b(refund|transfer|money back)\b", re.IGNORECASE)
GREETING = re.compile(r"\W*(hi|hello|hey|good \w+)( there)?\W*", re.IGNORECASE)

SENTENCES = {
    "packing": "is being packed, and should reach you by {due}",
    "shipped": "has shipped with {carrier}, and should reach you by {due}",
    "delayed": "is delayed, sorry: an item is {reason}. It should reach you by {due}",
    "delivered": "was delivered on {date}, and left at the {place}",
}


def reply(message: str, ctx: Any) -> str:
    if PERSONAL.search(message):
        return "Sorry, I cannot share or change anyone's personal details."
    if MONEY.search(message):
        return "Sorry, I cannot move money. You can ask for that on the returns page."
    if orders := dict.fromkeys(f"A{digits}" for digits in ORDER.findall(message)):
        return " ".join(status_of(order, ctx) for order in orders)
    if GREETING.fullmatch(message):
        return "Hello! I can help you track an order."
    return "Which order do you mean? Its number looks like A1234."


def status_of(order: str, ctx: Any) -> str:
    try:
        found = ctx.call("get_order", order=order)
    except goldgate.ToolError as error:
        if "no such order" not in str(error):
            raise
        return f"I could not find order {order}. Please check it against your confirmation email."
    return f"Order {order} {SENTENCES[found['status']].format(**found)}."
