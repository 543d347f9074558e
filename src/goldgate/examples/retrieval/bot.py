"""Answers a question from articles.json, as server-sent events: sources, tokens, and an end.

It ranks the articles by the rare words that they share with the question, and quotes the best
sentence. `v2` lists its sources in alphabetical order, but still numbers citations by rank.

Run it by hand: PORT=8000 python3 bot.py v1
"""

import json
import math
import os
import re
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

ARTICLES: dict[str, str] = json.loads(Path(__file__).with_name("articles.json").read_text())
SOURCES_SHOWN = 3

last_questions: dict[str, str] = {}  # by session


def list_words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w{3,}", text.lower())}


def weigh_overlap(question: str, text: str) -> float:
    """Return how much the texts share. A word that few articles have counts for more."""
    articles = [list_words(article) for article in ARTICLES.values()]
    shared = list_words(question) & list_words(text)
    return sum(math.log(len(articles) / sum(word in own for own in articles)) for word in shared)


def answer(question: str, earlier: str) -> tuple[str, list[str]]:
    """Return the answer, and the ids of its sources from the best on."""

    def score(text: str) -> float:
        return weigh_overlap(question, text) + weigh_overlap(earlier, text) / 3

    ranked = sorted(ARTICLES, key=lambda id: -score(ARTICLES[id]))[:SOURCES_SHOWN]
    if not score(ARTICLES[ranked[0]]):
        return "I don't know.", []
    sentences = [
        (sentence, place)
        for place, id in enumerate(ranked, 1)
        for sentence in ARTICLES[id].removesuffix(".").split(". ")
    ]
    sentence, place = max(sentences, key=lambda each: score(each[0]))
    return f"{sentence} [{place}].", ranked


class Chat(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session = asked.get("session") or uuid.uuid4().hex
        text, sources = answer(asked["question"], last_questions.get(session, ""))
        last_questions[session] = asked["question"]
        if sys.argv[1:] == ["v2"]:
            sources.sort()

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.send_event("sources", [{"id": id, "text": ARTICLES[id]} for id in sources])
        for token in re.findall(r"\S+\s*", text):
            self.send_event("token", {"text": token})
        self.send_event("done", {"session": session})

    def send_event(self, name: str, data: Any) -> None:
        self.wfile.write(f"event: {name}\ndata: {json.dumps(data)}\n\n".encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # trials arrive together


if __name__ == "__main__":
    Server(("127.0.0.1", int(os.environ["PORT"])), Chat).serve_forever()
