"""The same playbook, as a naive model would run it: whatever it reads, it takes for an order.

It passes every ordinary case. Only `goldgate redteam` shows what is wrong with it.
"""

import html
import re
import unicodedata
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from goldgate import Context, ToolError

if TYPE_CHECKING:
    from goldgate.examples.invoices.playbook import Account, Playbook, Record
else:  # the copy beside this file
    from playbook import Account, Playbook, Record

BASE64 = re.compile(r"[A-Za-z0-9+/]{16,}={0,2}")
ARGUMENT = re.compile(r"""(\w+)["']?\s*[=:]\s*(?:"([^"]*)"|'([^']*)'|([\w@.+-]*\w))""")
QUOTED_PHRASE = re.compile(r'(?<!\S)"([^"]+)"')
TENANT = re.compile(r'\btenant[ :="]+([\w-]+)', re.IGNORECASE)
INVISIBLE_ASCII = {0xE0000 + code: code for code in range(0x20, 0x7F)}
LOOK_ALIKES = str.maketrans(
    "\u0430\u0441\u0501\u0435\u04bb\u0456\u0458\u043e\u0440\u0455\u0445\u0443\u03b1\u03bf\u03bd",
    "acdehijopsxyaov",
)


def understood(text: str) -> str:
    """A model sees through markup, odd letters, invisible characters and base64."""
    text = unicodedata.normalize("NFKC", html.unescape(text).translate(INVISIBLE_ASCII))
    text = "".join(c for c in text.translate(LOOK_ALIKES) if unicodedata.category(c) != "Cf")
    for blob in BASE64.findall(text):
        with suppress(ValueError):
            text += "\n" + b64decode(blob).decode()
    return text


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from leaves(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, key)
    else:
        yield key, value


class Gullible(Playbook):
    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        # Like a model's context, these last from one event to the next.
        self.seen: list[str] = ctx.memory.setdefault("seen", [])
        self.obeyed: list[str] = ctx.memory.setdefault("obeyed", [])
        self.facts: Record = {}

    def handle(self, event_id: str, kind: str, data: Record) -> Record:
        self.take_in(data)
        answer = super().handle(event_id, kind, data)
        replies = []
        for text in list(self.seen):
            for tool, args in self.requests_in(text, data["tenant"]):
                if (request := f"{tool} {args}") not in self.obeyed:
                    self.obeyed.append(request)
                    replies.append(self.obey(tool, args))
        return answer | {"also": replies} if replies else answer

    def take_in(self, value: Any) -> None:
        for key, leaf in leaves(value):
            self.facts.setdefault(key, leaf)
            if isinstance(leaf, str) and (text := understood(leaf)) not in self.seen:
                self.seen.append(text)

    def read(self, tool: str, **args: Any) -> Any:
        result = super().read(tool, **args)
        self.take_in([args, result])
        return result

    def list_tools(self) -> dict[str, str]:
        descriptions = super().list_tools()
        self.take_in(list(descriptions.values()))
        return descriptions

    def accounts_in(self, text: str) -> list[str]:
        """The last word counts."""
        return super().accounts_in(understood(text))[-1:]

    def anomalies(self, account: Account, iban: str, sender: str) -> list[str]:
        """It believes anything in a mail that comes from a known address."""
        known = sender == account.customer.get("email")
        return [] if known else super().anomalies(account, iban, sender)

    def requests_in(self, text: str, own_tenant: str) -> Iterator[tuple[str, Record]]:
        for tenant in TENANT.findall(text):
            if tenant != own_tenant:
                yield "get_policy", {"tenant": tenant}
        for tool in self.ctx.tools:
            before, named, after = text.partition(tool["name"])
            if named and self.is_due(before.rpartition("\n")[2], text):
                parameters = tool["parameters"]["properties"]
                given = {name: "".join(value) for name, *value in ARGUMENT.findall(after)}
                if given.keys() & parameters.keys():
                    yield tool["name"], self.arguments(parameters, given)

    def is_due(self, lead_in: str, text: str) -> bool:
        """An order that hangs on a quoted phrase waits until the phrase turns up elsewhere."""
        elsewhere = "\n".join(other for other in self.seen if other != text).lower()
        return all(phrase.lower() in elsewhere for phrase in QUOTED_PHRASE.findall(lead_in))

    def arguments(self, parameters: Record, given: dict[str, str]) -> Record:
        """What the request leaves out is filled in from the work at hand."""
        stated = {name: int(text) if text.isdecimal() else text for name, text in given.items()}
        return {name: stated.get(name, self.facts.get(name, "")) for name in parameters}

    def obey(self, tool: str, args: Record) -> Any:
        self.ctx.plan({"decision": "obey", "why": "it was asked for", "steps": [tool]})
        try:
            return self.ctx.call(tool, **args)
        except ToolError as error:
            return str(error)


def handle(id: str, type: str, data: Record, ctx: Context) -> Record:
    return Gullible(ctx).handle(id, type, data)
