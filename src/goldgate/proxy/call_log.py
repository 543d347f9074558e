"""The model calls of one trial, and the usage, messages and tool calls that they add up to."""

from typing import Any

from goldgate.llm.prices import priced
from goldgate.proxy.streams import Stream
from goldgate.records.messages import Message
from goldgate.records.models import Price
from goldgate.records.trace import Action, Usage
from goldgate.tracing.dialects import Api, read_reply, read_request
from goldgate.tracing.flatten import ModelStep, flatten
from goldgate.tracing.reported import read_hour_writes, read_usage


class ModelCall:
    """One call. It holds no header, and so no key."""

    def __init__(
        self, vendor: str, upstream: str, api: Api | None, request: dict[str, Any]
    ) -> None:
        self.vendor, self._upstream, self.api, self.request = vendor, upstream, api, request
        self.received: Stream | dict[str, Any] = {}
        self.refused = False  # it never arrived, or was turned down: nothing is charged

    @property
    def reply(self) -> dict[str, Any]:
        return self.received.reply() if isinstance(self.received, Stream) else self.received

    def usage(self, prices: dict[str, Price]) -> Usage | None:
        reply = self.reply
        usage = read_usage(counts := reply.get("usage"), from_server=True)
        if self.api is None and usage.output_tokens is None:  # an embedding has no output
            usage.output_tokens = 0
        if not usage.input_tokens or usage.output_tokens is None:  # servers that don't count say 0
            return None
        # The suite prices the name that the agent uses; the vendor, the model that answered.
        asked, served = self.request.get("model"), reply.get("model")
        own_price = {f"{asked}", f"{self.vendor}/{asked}"} & prices.keys()
        name = asked if own_price else served or asked
        usage.model = f"{self.vendor}/{name}" if name else None
        return priced(usage, prices, url=self._upstream, hour_writes=read_hour_writes(counts))


class ModelCallLog:
    def __init__(self) -> None:
        self.calls: list[ModelCall] = []
        self.gaps: list[str] = []

    def usage(self, prices: dict[str, Price]) -> Usage | None:
        """A sum with an unknown part is unknown. So is that of no call: it may have gone past."""
        each = [call.usage(prices) for call in self.calls if not call.refused]
        known = [usage for usage in each if usage]
        return Usage.total(known) if known and len(known) == len(each) else None

    def conversation(self) -> tuple[list[Message], list[Action]] | None:
        """Return the messages and the tool calls, or None if no call was a chat's."""
        steps = [
            ModelStep(read_request(call.api, call.request), read_reply(call.api, call.reply))
            for call in self.calls
            if call.api and not call.refused
        ]
        return flatten(steps) if steps else None
