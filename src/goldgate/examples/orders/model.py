"""A made-up model, served by OpenAI's protocol. Like a real one, it samples, and sometimes slips.

`python model.py` serves it at the address that goldgate.yaml names.
"""

import json
import random
import re
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

ANSWERS = ("Your order is {}.", "I checked, and it is {}.", "Right now that order is {}.")
SLIP, SLIP_RATE = "It should be with you soon.", 0.06

asked = Counter[str]()


def reply_to(messages: list[dict[str, Any]]) -> dict[str, Any]:
    question = messages[1]["content"]
    if messages[-1]["role"] != "tool":
        arguments = json.dumps({"order": re.findall(r"A\d+", question)[0]})
        function = {"name": "get_order", "arguments": arguments}
        call = {"id": "call_1", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    asked[question] += 1
    luck = random.Random(f"{question} {asked[question]}")  # the same in every demo
    words = SLIP if luck.random() < SLIP_RATE else luck.choice(ANSWERS)
    return {"role": "assistant", "content": words.format(messages[-1]["content"])}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        message = reply_to(json.loads(request)["messages"])
        usage = {"prompt_tokens": len(request) // 4, "completion_tokens": len(str(message)) // 4}
        reply = {"model": "made-up", "choices": [{"message": message}], "usage": usage}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def make_server(folder: Path) -> ThreadingHTTPServer:
    suite = (folder / "goldgate.yaml").read_text(encoding="utf-8")
    port = int(re.findall(r"127\.0\.0\.1:(\d+)", suite)[0])
    return ThreadingHTTPServer(("127.0.0.1", port), Model)


if __name__ == "__main__":
    make_server(Path(__file__).parent).serve_forever()
