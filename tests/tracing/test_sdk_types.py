"""Every type that the installed SDKs can give is in one of our lists."""

import dataclasses
import typing
from importlib import import_module

import pytest

from goldgate.tracing import item_types
from goldgate.tracing.dialects import find_actions, find_unknown_types, read_reply

pytestmark = pytest.mark.slow  # for importing the SDKs

UNIONS = {
    "openai.types.responses:ResponseOutputItem": item_types.OPENAI_RESPONSES,
    "openai.types.responses:ResponseItem": item_types.OPENAI_RESPONSES,
    "openai.types.responses:ResponseInputItem": item_types.OPENAI_RESPONSES,
    "openai.types.responses:ResponseInputContent": item_types.OPENAI_RESPONSES,
    "openai.types.responses.response_output_message:Content": item_types.OPENAI_RESPONSES,
    "openai.types.beta:BetaResponseOutputItem": item_types.OPENAI_RESPONSES,
    "openai.types.chat:ChatCompletionContentPartParam": item_types.OPENAI_CHAT,
    "openai.types.chat:ChatCompletionMessageToolCallUnion": item_types.CALL_LIST_TYPES,
    "anthropic.types:ContentBlock": item_types.ANTHROPIC,
    "anthropic.types:ContentBlockParam": item_types.ANTHROPIC,
    "anthropic.types.tool_result_block_param:Content": item_types.ANTHROPIC,
    "anthropic.types.beta:BetaContentBlock": item_types.ANTHROPIC,
    "anthropic.types.beta:BetaContentBlockParam": item_types.ANTHROPIC,
    "langchain_core.messages:ContentBlock": item_types.LANGCHAIN,
    "mcp.types:ContentBlock": item_types.MCP,
    "pydantic_ai.messages:ModelRequestPart": item_types.PYDANTIC_AI,
    "pydantic_ai.messages:ModelResponsePart": item_types.PYDANTIC_AI,
    "pydantic_ai.messages:UserContent": item_types.PYDANTIC_AI,
    "pydantic_ai.ui.vercel_ai.request_types:UIMessagePart": item_types.VERCEL_AI,
}
# The reader looks inside the first, and skips the second in a request.
READ_APART = {"non_standard", "item_reference"}


def load(target):
    module, name = target.split(":")
    return getattr(import_module(module), name)


def walk(union):
    """Yield the classes, or the literal values, in a type."""
    union = getattr(union, "__value__", union)
    members = typing.get_args(union)
    if typing.get_origin(union) is typing.Annotated:
        members = members[:1]
    for member in members:
        yield from walk(member)
    if not members:
        yield union


def list_types(member):
    if dataclasses.is_dataclass(member):
        return [getattr(member, "part_kind", None) or member.kind]
    if fields := getattr(member, "model_fields", None):
        declared = fields["type"].annotation
    else:
        declared = typing.get_type_hints(member).get("type")
    return [name for name in walk(declared) if isinstance(name, str)]


@pytest.mark.parametrize("target", UNIONS)
def test_each_member_of_a_union_is_listed(target):
    names = {name for member in walk(load(target)) for name in list_types(member)}
    assert len(names) > 1
    assert {name for name in names if name not in UNIONS[target]} <= READ_APART


@pytest.mark.parametrize("target", [name for name in UNIONS if name.endswith("OutputItem")])
def test_each_call_in_a_response_is_an_action(target):
    names = {name for member in walk(load(target)) for name in list_types(member)}
    for name in (name for name in names if name.endswith(("_call", "_request"))):
        reply = read_reply("responses", {"output": [{"type": name, "id": "1", "name": "pay"}]})
        assert (len(find_actions(reply)), find_unknown_types(reply)) == (1, []), name


@pytest.mark.parametrize(
    "target",
    [
        "openai.types.chat:ChatCompletionMessage",
        "openai.types.responses:ResponseOutputMessage",
        "openai.types.responses:ResponseOutputText",
        "anthropic.types:Message",
        "anthropic.types:TextBlock",
        "anthropic.types.beta:BetaMessage",
        "langchain_core.messages:AIMessage",
        "langchain_core.messages:AIMessageChunk",
        "langchain_core.messages:ToolMessage",
        "pydantic_ai.messages:ModelRequest",
        "pydantic_ai.messages:ModelResponse",
        "pydantic_ai.messages:TextPart",
        "pydantic_ai.messages:UserPromptPart",
        "pydantic_ai.messages:SystemPromptPart",
    ],
)
def test_each_key_that_can_hold_a_mapping_is_listed(target):
    from pydantic import TypeAdapter

    schema = TypeAdapter(load(target)).json_schema(mode="serialization")
    definitions = schema.get("$defs", {})

    def resolve(shape):
        return definitions[shape["$ref"].rpartition("/")[2]] if "$ref" in shape else shape

    def holds_mapping(shape):
        shape = resolve(shape)
        inner = [*shape.get("anyOf", ()), *shape.get("oneOf", ())]
        inner += [shape["items"]] if "items" in shape else []
        return shape.get("type") == "object" or any(map(holds_mapping, inner))

    keys = {key for key, shape in resolve(schema)["properties"].items() if holds_mapping(shape)}
    read = {"content", "parts", "additional_kwargs", *item_types.CALL_LISTS}
    assert keys - read - item_types.DATA_KEYS == set()


def test_each_of_bedrocks_blocks_is_listed():
    from botocore.loaders import Loader

    shapes = Loader().load_service_model("bedrock-runtime", "service-2")["shapes"]
    assert shapes["ContentBlock"]["members"].keys() <= item_types.BEDROCK.keys()


def test_each_of_geminis_parts_is_listed():
    from google.genai import types

    assert types.Part.model_fields.keys() <= item_types.PART_KEYS.keys()
