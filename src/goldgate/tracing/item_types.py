"""Lists the types, roles and keys that we understand in each dialect. The rest is unknown."""

from collections.abc import Mapping
from typing import Literal

ItemKind = Literal[
    "message",  # it holds parts
    "text",
    "media",  # a picture or file, which is only named
    "aside",  # reasoning or bookkeeping, which is neither said nor done
    "call",
    "built_in_call",  # a call of one of the vendor's own tools, which its type names
    "result",
]
Dialect = Mapping[str, ItemKind]


def _list_types(**types_by_kind: str) -> Dialect:
    return {
        name: kind  # type: ignore[misc]
        for kind, names in types_by_kind.items()
        for name in names.split()
    }


# Its calls are entries of `tool_calls`, and its results are messages with a tool's role.
OPENAI_CHAT = _list_types(text="text refusal", media="image_url input_audio file")
OPENAI_RESPONSES = _list_types(
    message="message agent_message",
    text="input_text output_text refusal",
    media="input_image input_file input_audio input_video output_audio computer_screenshot",
    aside="""reasoning reasoning_text summary_text encrypted_content reasoning_deadline compaction
        compaction_trigger current_time_reminder additional_tools configuration_update
        mcp_list_tools""",
    call="function_call custom_tool_call mcp_call mcp_approval_request",
    built_in_call="""apply_patch_call clock_call code_interpreter_call computer_call
        file_search_call image_generation_call local_shell_call multi_agent_call program shell_call
        tool_search_call video_metadata_call video_read_call web_search_call""",
    result="""function_call_output function_call_result custom_tool_call_output
        mcp_approval_response apply_patch_call_output clock_call_output computer_call_output
        local_shell_call_output multi_agent_call_output program_output shell_call_output
        tool_search_output video_metadata_call_output video_read_call_output""",
)
ANTHROPIC = _list_types(
    message="message",
    text="text",
    media="image document search_result container_upload",
    aside="""thinking redacted_thinking compaction fallback mcp_tool_listing tool_addition
        tool_removal tool_reference browser_state""",
    call="tool_use server_tool_use mcp_tool_use",
    result="""tool_result mcp_tool_result advisor_tool_result bash_code_execution_tool_result
        code_execution_tool_result text_editor_code_execution_tool_result tool_search_tool_result
        web_fetch_tool_result web_search_tool_result""",
)
MCP = _list_types(text="text", media="image audio resource resource_link")
OPENTELEMETRY = _list_types(
    text="text",
    media="blob file uri",
    aside="reasoning",
    call="tool_call server_tool_call",
    result="tool_call_response server_tool_call_response",
)
LANGCHAIN = _list_types(
    text="text refusal",
    media="image audio video file media text-plain",
    aside="reasoning reasoning_content",
    call="tool_call tool_call_chunk invalid_tool_call server_tool_call server_tool_call_chunk",
    built_in_call="executable_code",
    result="server_tool_result code_execution_result",
)
PYDANTIC_AI = _list_types(
    text="text system-prompt user-prompt text-content structured-content speech",
    media="file binary image-url audio-url video-url document-url uploaded-file",
    aside="""thinking compaction cache-point capability capability-load-delta instruction
        instruction-baseline instruction-delta instruction-digest model-settings-delta
        tool-availability-delta""",
    call="tool-call builtin-tool-call",
    result="tool-return builtin-tool-return retry-prompt retry-feedback",
)
# Its UI messages also have the types `tool-NAME` and `data-NAME`.
VERCEL_AI = _list_types(
    text="text",
    media="image file",
    aside="""reasoning reasoning-file redacted-reasoning source source-url source-document
        step-start tool-approval-request tool-approval-response anthropic.container_upload
        anthropic.fallback anthropic.mcp_tool_listing anthropic.message_start openai.compaction""",
    call="tool-call dynamic-tool tool-invocation",
    result="tool-result tool-error",
)
ANY_DIALECT: Dialect = {
    **OPENAI_CHAT,
    **OPENAI_RESPONSES,
    **ANTHROPIC,
    **MCP,
    **OPENTELEMETRY,
    **LANGCHAIN,
    **PYDANTIC_AI,
    **VERCEL_AI,
}

# These give a part no type, and wrap it in a key. Gemini's keys also come in snake case.
GEMINI = _list_types(
    text="text",
    media="inlineData fileData",
    aside="""thought thoughtSignature audioMetadata audioTranscription documentMetadata
        imageMetadata mediaProcessing mediaResolution partMetadata speechMetadata
        spreadsheetMetadata videoMetadata""",
    call="functionCall toolCall",
    built_in_call="executableCode",
    result="functionResponse toolResponse codeExecutionResult",
)
BEDROCK = _list_types(
    text="text citationsContent guardContent",
    media="image document video audio searchResult",
    aside="cachePoint reasoningContent toolAddition toolRemoval",
    call="toolUse",
    result="toolResult",
)


def _add_snake_case(keys: Dialect) -> Dialect:
    return {
        spelling: kind
        for key, kind in keys.items()
        for spelling in (key, "".join(f"_{c.lower()}" if c.isupper() else c for c in key))
    }


PART_KEYS: Dialect = _add_snake_case({**GEMINI, **BEDROCK})

TOOL_ROLES = ("tool", "function")
# Each role, or LangChain's and Pydantic AI's type of message, with its role in a chat.
ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "unknown", *TOOL_ROLES)},
    **dict.fromkeys(("human", "request"), "user"),
    **dict.fromkeys(("ai", "model", "agent", "bot", "response"), "assistant"),
    **dict.fromkeys(("chat", "generic", "remove"), "unknown"),
}

# The keys of a message that list its calls. One call may be under several of them.
CALL_LISTS = (
    *("tool_calls", "toolCalls", "invalid_tool_calls", "tool_call_chunks", "toolInvocations"),
    "function_call",
)
# The types that an entry of such a list may have, beside those of the calls above.
CALL_LIST_TYPES = (None, "function", "custom")

# Keys of a message or a text that hold other data than calls. An incomplete call never runs.
DATA_KEYS = frozenset(
    """agent annotations artifact attachments audio cache_control citations container
    context_management diagnostics error experimental_attachments experimental_providerMetadata
    extra_content extras failed_attempts files images incomplete_content input_transformations
    internal logprobs metadata parsed parsed_output prompt_cache_breakpoint providerData
    providerMetadata providerOptions provider_data provider_details provider_metadata
    provider_specific_fields reasoning reasoning_content reasoning_details response_metadata source
    stop_details thinking_blocks usage usage_metadata workspace_ref""".split()  # noqa: SIM905
)
