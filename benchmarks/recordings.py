"""The size of the recordings of 800 trials of tau-bench, and the time that they take.

    .venv/bin/python benchmarks/recordings.py FOLDER

The folder has gpt-4o-airline.json.gz, from tau-bench's historical_trajectories. Each of its 200
conversations is recorded four times, with the agent's calls and the simulated user's. Every copy
has its letters and digits shifted, so that copies share nothing but the system prompt.
"""

import argparse
import gzip
import json
import random
import re
import string
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goldgate.llm.replay import STREAM, Replayer
from goldgate.llm.replay_requests import describe_request
from goldgate.records.replay import Caller, RecordedTrial
from goldgate.store.recordings import decode_recordings, encode_recordings

Message = dict[str, Any]
Call = tuple[Caller, dict[str, Any], Message]

_MODEL = "gpt-4o-2024-08-06"
_random = random.Random(0)


def make_id(length: int) -> str:
    return "".join(_random.choices(string.ascii_letters + string.digits, k=length))


def shift(message: Message, by: int) -> Message:
    """Return a copy whose words are new, and as easy to compress."""
    alphabets = (string.ascii_lowercase, string.ascii_uppercase, string.digits)
    table = str.maketrans("".join(alphabets), "".join(a[by:] + a[:by] for a in alphabets))
    copy = json.loads(json.dumps(message))
    calls = copy.get("tool_calls") or []
    for holder in (copy, *calls, *(call["function"] for call in calls)):
        for key in ("content", "tool_call_id", "id", "arguments"):
            if holder.get(key):
                holder[key] = holder[key].translate(table)
    return copy


def list_calls(conversation: dict[str, Any], copy: int) -> Iterator[Call]:
    """Yield who asks, the request and the model's message."""
    system, *rest = conversation["traj"]
    messages = [system, *(shift(message, copy) for message in rest)]
    goal = {"role": "system", "content": conversation["info"]["task"]["instruction"]}
    for number, message in enumerate(messages):
        history = messages[:number]
        if message["role"] == "user":
            history = [goal, *(m for m in history[1:] if m["role"] != "tool" and m["content"])]
        if message["role"] in ("user", "assistant"):
            request = describe_request("", {"model": "gpt-4o", "messages": history})
            yield "user" if message["role"] == "user" else "agent", request, message


def make_reply(message: Message, *, streamed: bool) -> bytes:
    """Return the reply as OpenAI sends it. A stream has a chunk, with padding, for each token."""
    head = {"id": f"chatcmpl-{make_id(29)}", "created": int(time.time()), "model": _MODEL}
    counts = {"prompt_tokens": _random.randrange(9000), "completion_tokens": _random.randrange(300)}
    if not streamed:
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return json.dumps(head | {"choices": [choice], "usage": counts}).encode()
    deltas: list[Message] = [{"content": piece} for piece in split_tokens(message["content"])]
    for call in message.get("tool_calls") or ():
        pieces = [{"arguments": piece} for piece in split_tokens(call["function"]["arguments"])]
        deltas.append({"tool_calls": [call | {"function": {"name": call["function"]["name"]}}]})
        deltas += [{"tool_calls": [{"index": 0, "function": piece}]} for piece in pieces]
    events = [
        {"choices": [{"index": 0, "delta": delta}], "obfuscation": make_id(_random.randrange(16))}
        for delta in deltas
    ] + [{"choices": [], "usage": counts}]
    return "".join(f"data: {json.dumps(head | event)}\n\n" for event in events).encode()


def split_tokens(text: str | None) -> list[str]:
    return re.findall(r"\s*(?:[^\W\d]{1,8}|\d{1,3}|\W{1,3})", text or "")


def record(conversation: dict[str, Any], copy: int, *, streamed: bool) -> RecordedTrial:
    replayer = Replayer(timeout=300)
    for caller, request, message in list_calls(conversation, copy):
        is_stream = streamed and caller == "agent"
        reply, kind = make_reply(message, streamed=is_stream), STREAM if is_stream else "json"
        replayer.end(replayer.begin(caller, request), 200, reply, kind, _MODEL)
    case, repeat = str(conversation["task_id"]), conversation["trial"] + 4 * copy
    return RecordedTrial(case=case, repeat=repeat, outcome="pass", calls=replayer.calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    file = parser.parse_args().folder / "gpt-4o-airline.json.gz"
    conversations = json.loads(gzip.decompress(file.read_bytes()))
    print("| Replies | Trials | Calls | File | CPU to record a call | CPU to read the file |")
    print("|---|--:|--:|--:|--:|--:|")
    for streamed in (False, True):
        started = time.process_time()
        trials = [record(each, n, streamed=streamed) for n in range(4) for each in conversations]
        content, written = encode_recordings(trials), time.process_time()
        read_back, read = decode_recordings(content), time.process_time()
        assert read_back == trials
        calls = sum(len(trial.calls) for trial in trials)
        print(
            f"| {'Streamed' if streamed else 'Whole'} | {len(trials)} | {calls:,} "
            f"| {len(content) / 2**20:.1f} MiB | {(written - started) / calls * 1000:.1f} ms "
            f"| {read - written:.1f} s |"
        )


if __name__ == "__main__":
    main()
