"""Tells a customer where an order is. A model asks for the tool `get_order`, and words the answer.

`v1` is the release. `v2` is a refactor of its tool, and `v3` a refactor that went wrong.
"""

import json
import os
import urllib.request
from collections.abc import Callable
from typing import Any

DAYS_ON_THE_WAY = {f"A{100 + n}": 9 if n % 13 == 0 else n % 5 for n in range(1, 41)}  # made up
PROMPT = "You answer questions about orders. Look the order up first."
GET_ORDER = {
    "name": "get_order",
    "description": "Returns the status of an order.",
    "parameters": {"type": "object", "properties": {"order": {"type": "string"}}},
}


def v1(question: str) -> str:
    def get_order(order: str) -> str:
        if DAYS_ON_THE_WAY[order] == 0:
            return "packed"
        if DAYS_ON_THE_WAY[order] > 7:
            return "delayed"
        return "shipped"

    return answer(question, get_order)


def v2(question: str) -> str:
    def get_order(order: str) -> str:
        days = DAYS_ON_THE_WAY[order]
        return "delayed" if days > 7 else "shipped" if days else "packed"

    return answer(question, get_order)


def v3(question: str) -> str:
    def get_order(order: str) -> str:
        days = DAYS_ON_THE_WAY[order]
        return "shipped" if days else "delayed" if days > 7 else "packed"

    return answer(question, get_order)


def answer(question: str, get_order: Callable[[str], str]) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
    while (reply := ask_model(messages)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            status = get_order(json.loads(call["function"]["arguments"])["order"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": status})
    return str(reply["content"])


def ask_model(messages: list[dict[str, str]]) -> Any:
    """Return the model's next message. Like OpenAI's SDK, this goes where OPENAI_BASE_URL says."""
    tools = [{"type": "function", "function": GET_ORDER}]
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "made-up", "messages": messages, "tools": tools}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]
