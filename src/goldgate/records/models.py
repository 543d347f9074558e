"""A model as a suite names it, and one prompt and reply."""

from typing import Annotated, Any, Literal

import msgspec

from goldgate.core.shapes import NonNegative, Positive, Section, doc
from goldgate.records.trace import Usage


class ModelSettings(Section):
    model: Annotated[str, doc("openai/NAME or anthropic/NAME.", min_length=1)]
    base_url: Annotated[str | None, doc("A compatible server. ${NAME} is filled in.")] = None
    api_key_env: Annotated[str | None, doc("The variable that holds its key.")] = None
    temperature: Annotated[NonNegative | None, doc("Sent only if it is given.")] = None
    max_tokens: Annotated[Positive | None, doc("The longest reply.")] = None


class Price(Section):
    """The price of a million tokens."""

    input: Annotated[NonNegative, doc("For input tokens.")]
    output: Annotated[NonNegative, doc("For output tokens.")]
    cached: Annotated[NonNegative | None, doc("For cache reads. Default: as `input`.")] = None
    cache_write: Annotated[NonNegative | None, doc("For cache writes. Default: as `input`.")] = None


class Prompt(msgspec.Struct, omit_defaults=True):
    messages: list[dict[str, Any]]  # in OpenAI's chat format, whichever the vendor
    tools: list[dict[str, Any]] = []  # each with name, description and parameters
    schema: dict[str, Any] | None = None  # the JSON Schema that the reply should follow
    draw: int = 0  # tells apart, in the cache, votes on the same question
    # A `model` agent's. Reasoning models take tools only through OpenAI's Responses API.
    prefers_responses: bool = False
    reasoning_effort: str | None = None
    params: dict[str, Any] = {}  # the user's own, laid over the request


class Reply(msgspec.Struct):
    text: str
    stop: Literal["end", "tools", "length", "refusal"]
    message: dict[str, Any]  # to append to the messages; holds the tool calls
    usage: Usage
    cached: bool = False  # it came from the cache, and cost nothing
    unknown_types: list[str] = []  # of what else it held, which may have been an action
    version: str | None = None  # the model, as the reply names it
    replayed_seconds: float | None = None  # if it is a recorded reply: what it took then


class ModelFailed(Exception):
    """No usable reply, even after retries. `usage` is what the attempts cost."""

    permanent = False  # true where asking again later cannot help

    def __init__(self, message: str, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.usage = usage
