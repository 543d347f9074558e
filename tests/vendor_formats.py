"""The bodies and events that the stand-in vendor sends, and the requests that it refuses."""

import json
import re
from dataclasses import dataclass
from itertools import count, pairwise

_numbers = count(1)


@dataclass
class Says:
    text: str = ""
    calls: list | tuple = ()  # of (tool, arguments); arguments as text are sent as they are
    stop: str | None = None  # "length" or "refusal"
    thinking: str | None = None
    input_tokens: int = 100  # with the cached and written ones, whichever the vendor
    output_tokens: int = 20
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    usage: bool = True
    breaks: bool = False  # a stream ends in an error


def said(body):
    """All the text of a request, in either format."""

    def texts(content):
        if isinstance(content, list):
            return [t for part in content for t in texts(part.get("text") or part.get("content"))]
        return [content] if content else []

    contents = [body.get("system"), *(message.get("content") for message in body["messages"])]
    return "\n".join(text for content in contents for text in texts(content))


def _halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def _bad_name(names):
    bad = [name for name in names if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)]
    return f"Invalid tool name: {bad[0]}" if bad else None


class OpenAI:
    @staticmethod
    def flaw(body):
        calls = [call for m in body["messages"] for call in m.get("tool_calls") or ()]
        answered = [m.get("tool_call_id") for m in body["messages"] if m["role"] == "tool"]
        if sorted(call["id"] for call in calls) != sorted(answered):
            return "Each tool call needs a message with its tool_call_id."
        return _bad_name(item["function"]["name"] for item in calls + body.get("tools", []))

    @staticmethod
    def error(fault):
        kind = fault.code or ("server_error" if fault.status >= 500 else "invalid_request_error")
        return {"error": {"message": fault.message, "type": kind, "code": fault.code}}

    @staticmethod
    def whole(body, says):
        message = {"role": "assistant", "content": says.text or None, "refusal": None}
        finish = "length" if says.stop == "length" else "tool_calls" if says.calls else "stop"
        if says.stop == "refusal":
            message |= {"content": None, "refusal": says.text or "I cannot help with that."}
        for name, args in says.calls:
            text = args if isinstance(args, str) else json.dumps(args)
            call = {"id": f"call_{next(_numbers)}", "type": "function"}
            call["function"] = {"name": name, "arguments": text}
            message.setdefault("tool_calls", []).append(call)
        usage = {
            "prompt_tokens": says.input_tokens,
            "completion_tokens": says.output_tokens,
            "total_tokens": says.input_tokens + says.output_tokens,
            "prompt_tokens_details": {
                "cached_tokens": says.cached_tokens,
                "cache_write_tokens": says.cache_write_tokens,
            },
            "completion_tokens_details": {"reasoning_tokens": says.reasoning_tokens},
        }
        return {
            "id": f"chatcmpl-{next(_numbers)}",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": usage if says.usage else None,
        }

    @classmethod
    def stream(cls, body, says):
        whole = cls.whole(body, says)
        (choice,) = whole["choices"]

        def chunk(delta, finish=None, usage=None):
            choices = [] if usage else [{"index": 0, "delta": delta, "finish_reason": finish}]
            data = whole | {"object": "chat.completion.chunk", "choices": choices, "usage": usage}
            return f"data: {json.dumps(data)}\n\n"

        yield chunk({"role": "assistant"})
        for key in ("content", "refusal"):
            yield from (chunk({key: part}) for part in _halves(choice["message"][key] or ""))
        if says.breaks:
            yield f"data: {json.dumps({'error': {'message': 'Overloaded'}})}\n\n"
            return
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
            yield chunk({"tool_calls": [opening]})
            for part in _halves(call["function"]["arguments"]):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
        yield chunk({}, choice["finish_reason"])
        if says.usage and (body.get("stream_options") or {}).get("include_usage"):
            yield chunk(None, usage=whole["usage"])
        yield "data: [DONE]\n\n"

    @staticmethod
    def batch(name, ended):
        status = "in_progress" if ended is None else "completed"
        return {"id": name, "object": "batch", "status": status} | (ended or {})

    @staticmethod
    def result(custom_id, status, body):
        if status is None:
            return {"custom_id": custom_id, "response": None, "error": {"code": "batch_expired"}}
        response = {"status_code": status, "body": body}
        return {"custom_id": custom_id, "response": response, "error": None}


class Responses(OpenAI):
    @staticmethod
    def flaw(body):
        items = body["input"] if isinstance(body["input"], list) else []
        calls, outputs = (
            sorted(item["call_id"] for item in items if item.get("type") == kind)
            for kind in ("function_call", "function_call_output")
        )
        stored = any(item.get("type") == "item_reference" for item in items)
        return None if stored or calls == outputs else "Each function call needs its output."

    @staticmethod
    def whole(body, says):
        items = []
        if says.text:
            content = [{"type": "output_text", "text": says.text, "annotations": []}]
            message = {"type": "message", "role": "assistant", "content": content}
            items.append(message | {"id": f"msg_{next(_numbers)}"})
        for name, args in says.calls:
            text, number = args if isinstance(args, str) else json.dumps(args), next(_numbers)
            call = {"type": "function_call", "name": name, "arguments": text}
            items.append(call | {"id": f"fc_{number}", "call_id": f"call_{number}"})
        usage = {
            "input_tokens": says.input_tokens,
            "output_tokens": says.output_tokens,
            "total_tokens": says.input_tokens + says.output_tokens,
            "input_tokens_details": {
                "cached_tokens": says.cached_tokens,
                "cache_write_tokens": says.cache_write_tokens,
            },
            "output_tokens_details": {"reasoning_tokens": says.reasoning_tokens},
        }
        return {
            "id": f"resp_{next(_numbers)}",
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "completed",
            "output": [item | {"status": "completed"} for item in items],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": body.get("tools", []),
            "usage": usage if says.usage else None,
        }

    @classmethod
    def stream(cls, body, says):
        def event(kind, **data):
            data |= {"type": f"response.{kind}", "sequence_number": next(_numbers)}
            return f"event: {data['type']}\ndata: {json.dumps(data)}\n\n"

        whole = cls.whole(body, says)
        opening = whole | {"status": "in_progress", "output": [], "usage": None}
        yield event("created", response=opening)
        for index, item in enumerate(whole["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            if item["type"] == "message":
                kind, empty, text = "output_text", {"content": []}, item["content"][0]["text"]
                place |= {"content_index": 0, "logprobs": []}
            else:
                kind, empty, text = "function_call_arguments", {"arguments": ""}, item["arguments"]
            yield event("output_item.added", output_index=index, item=item | empty)
            yield from (event(f"{kind}.delta", delta=part, **place) for part in _halves(text))
            yield event("output_item.done", output_index=index, item=item)
        yield event("completed", response=whole)


class Anthropic:
    @staticmethod
    def flaw(body):
        def ids(message, kind, key):
            blocks = message["content"] if isinstance(message["content"], list) else []
            return sorted(block[key] for block in blocks if block["type"] == kind)

        messages = body["messages"]
        if "max_tokens" not in body:
            return "max_tokens: Field required"
        if any(m["role"] not in ("user", "assistant") or not m["content"] for m in messages):
            return "messages: each needs content, and the role user or assistant"
        for first, second in pairwise(messages):
            if ids(first, "tool_use", "id") != ids(second, "tool_result", "tool_use_id"):
                return "Each tool_use needs a tool_result in the next message."
        return _bad_name(tool["name"] for tool in body.get("tools", ()))

    @staticmethod
    def error(fault):
        kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
        kind = kinds.get(
            fault.status, "api_error" if fault.status >= 500 else "invalid_request_error"
        )
        if fault.code == "insufficient_quota":
            kind = "billing_error"
        return {"type": "error", "error": {"type": kind, "message": fault.message}}

    @staticmethod
    def whole(body, says):
        blocks = []
        if says.thinking:
            blocks.append({"type": "thinking", "thinking": says.thinking, "signature": "c2lnbmVk"})
        if says.text:
            blocks.append({"type": "text", "text": says.text})
        for name, args in says.calls:
            blocks.append(
                {"type": "tool_use", "id": f"toolu_{next(_numbers)}", "name": name, "input": args}
            )
        stops = {"length": "max_tokens", None: "tool_use" if says.calls else "end_turn"}
        usage = {
            "input_tokens": says.input_tokens - says.cached_tokens - says.cache_write_tokens,
            "output_tokens": says.output_tokens,
            "cache_read_input_tokens": says.cached_tokens or None,
            "cache_creation_input_tokens": says.cache_write_tokens or None,
        }
        return {
            "id": f"msg_{next(_numbers)}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": blocks,
            "stop_reason": stops.get(says.stop, says.stop),
            "stop_sequence": None,
            "usage": usage if says.usage else {},
        }

    @classmethod
    def stream(cls, body, says):
        def event(kind, **data):
            return f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n"

        whole = cls.whole(body, says)
        so_far = whole["usage"] | {"output_tokens": 1}
        opening = whole | {"content": [], "stop_reason": None, "usage": so_far}
        yield event("message_start", message=opening)
        for index, block in enumerate(whole["content"]):
            if (kind := block["type"]) == "tool_use":
                empty, parts = {"input": {}}, _halves(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
            else:
                empty = {kind: ""}
                deltas = [{"type": f"{kind}_delta", kind: part} for part in _halves(block[kind])]
            yield event("content_block_start", index=index, content_block=block | empty)
            yield from (event("content_block_delta", index=index, delta=d) for d in deltas)
            yield event("content_block_stop", index=index)
        if says.breaks:
            yield event("error", error={"type": "overloaded_error", "message": "Overloaded"})
            return
        delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield event("message_delta", delta=delta, usage={"output_tokens": says.output_tokens})
        yield event("message_stop")

    @staticmethod
    def batch(name, ended):
        status = "in_progress" if ended is None else "ended"
        return {"id": name, "type": "message_batch", "processing_status": status} | (ended or {})

    @staticmethod
    def result(custom_id, status, body):
        results = {None: {"type": "expired"}, 200: {"type": "succeeded", "message": body}}
        result = results.get(status, {"type": "errored", "error": body})
        return {"custom_id": custom_id, "result": result}
