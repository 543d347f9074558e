"""Reads the passages in a trace's retrieval spans, whatever keys their retriever gave them."""

from typing import Any, NamedTuple

from goldgate.core.values import as_text, mappings
from goldgate.records.trace import Span, Trace

_NAME_KEYS = (
    *("id", "source", "sourceId", "source_id", "doc_id", "document_id", "file_id"),
    *("url", "uri", "path", "filename", "file_name", "title", "document_title"),
)
_TEXT_KEYS = ("content", "text", "page_content", "pageContent", "snippet", "chunk", "cited_text")


class Passage(NamedTuple):
    names: tuple[str, ...]  # its id, address, title and so on
    text: str | None  # None where the trace only names it

    @property
    def label(self) -> str:
        return self.names[0] if self.names else self.text or "(no name)"

    def is_from(self, source: str) -> bool:
        """Return whether the source is one of its names. `a.md#2` is a part of `a.md` too."""
        return any(source in (name, name.partition("#")[0]) for name in self.names)


def read_passage(document: Any) -> Passage:
    """Return a mapping as a passage. A bare value is its name, and its text if it has a space."""
    if not isinstance(document, dict):
        text = as_text(document)
        return Passage((text,), text if " " in text else None)
    parts = mappings([document, document.get("metadata")])
    names = (part.get(key) for part in parts for key in _NAME_KEYS)
    texts = (document[key] for key in _TEXT_KEYS if document.get(key))
    return Passage(
        tuple(as_text(name) for name in names if isinstance(name, str | int) and name != ""),
        next(map(as_text, texts), None),
    )


def find_passages(trace: Trace, *, latest: bool = False) -> list[Passage] | None:
    """Return what was retrieved, in order, or None if the trace does not show that.

    `latest` keeps to the last turn of a conversation that retrieved anything.
    """
    spans = trace.spans or []
    starts = [0, *(turn.spans for turn in trace.turns or ())] if latest else [0]
    seen = False
    for start in reversed(starts):
        shown = [s for s in spans[start:] if s.kind == "retrieval" and s.documents is not None]
        seen |= bool(shown)
        if passages := [passage for span in shown for passage in _read_span(span, trace)]:
            return passages
    return [] if seen else None


def _read_span(span: Span, trace: Trace) -> list[Passage]:
    """Return a span's passages. Texts that its tool returned are stored once, in that result."""
    passages = list(map(read_passage, span.documents or ()))
    tool = next((each for each in trace.spans or () if each.id == span.parent), None)
    if tool and (action := trace.action_of(tool)) and action.result:
        return [each._replace(text=each.text or as_text(action.result)) for each in passages]
    return passages
