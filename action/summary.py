"""Markdown for the runs that goldgate wrote none for, and the limits on its size."""

import re

from job import Job

HEADINGS = {
    "pass": "✅ PASSED",
    "block": "❌ FAILED",
    "inconclusive": "⚠️ INCONCLUSIVE",
    "error": "❌ NO VERDICT",
    "none": "NOT GATED",
}


def plain_summary(job: Job, decision: str, sentence: str, printed: str = "") -> str:
    """What was printed goes in an indented block, which no text can end or turn into markup."""
    title = re.sub(r"[^\w ./-]", "?", f"{job.command} {job.label} {job.shard}".strip())[:200]
    block = "".join(f"    {line}\n" for line in printed.splitlines())
    return f"## {HEADINGS[decision]}: `{title}`\n\n{sentence}\n\n{block}"


def fit(markdown: str, most_bytes: int) -> str:
    """Cuts between lines, since half a code span would let its text loose."""
    data = markdown.encode()
    if len(data) <= most_bytes:
        return markdown
    kept = data[: most_bytes - 100].rpartition(b"\n")[0].decode()
    folds = re.findall("^</?details>", kept, re.MULTILINE)
    closing = "</details>\n\n" if folds[-1:] == ["<details>"] else ""
    return f"{kept}\n\n{closing}The rest is in the uploaded report.\n"
