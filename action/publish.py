"""Writes the job summary, and keeps one comment on the pull request up to date."""

import os
import re
from http.client import HTTPException
from urllib.error import HTTPError

from github import GitHub
from job import Job
from runner import annotate, event
from summary import fit, plain_summary

SUMMARY_LIMIT = 1024 * 1024
COMMENT_LIMIT = 65_536
_NO_RIGHT = (
    " A pull request from a fork gets a token that cannot write. "
    "For others, give the job `permissions: {pull-requests: write}`."
)


def publish() -> int:
    """Trouble here warns, and never changes the verdict."""
    job = Job.resume()
    if job.summary.exists():
        summary = job.summary.read_text(encoding="utf-8", errors="replace")
    else:
        summary = plain_summary(job, "error", "The job ended before goldgate did.")
    try:
        with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as file:
            file.write(fit(summary, SUMMARY_LIMIT))
    except OSError as error:
        annotate("warning", f"The job summary was not written: {error.strerror}.")
    pull = event().get("pull_request")
    if not pull or job.shard or job.comment == "false":
        return 0
    try:
        _keep_comment(job.key, summary, pull["number"], pull.get("head", {}).get("sha", ""))
    except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        warning = "The pull request's comment was not updated, and an older one may be out of date"
        annotate("warning", f"{warning}: {_cause(error)}")
    return 0


def _keep_comment(key: str, summary: str, pull: int, commit: str) -> None:
    env = os.environ
    repository, run = env["GITHUB_REPOSITORY"], int(env.get("GITHUB_RUN_ID", 0))
    link = f"{env.get('GITHUB_SERVER_URL', 'https://github.com')}/{repository}/actions/runs/{run}"
    head, foot = f"<!-- {key} run {run} -->\n", f"\n[Log and report]({link}) for {commit}\n"
    body = {"body": head + fit(summary, COMMENT_LIMIT - len((head + foot).encode())) + foot}

    api = GitHub(env.get("GITHUB_API_URL", "https://api.github.com"), env["GOLDGATE_ACTION_TOKEN"])
    issues = f"/repos/{repository}/issues"
    marker = re.compile(rf"<!-- {key} run ([0-9]+) -->")
    own = {
        comment["id"]: int(found[1])
        for comment in api.pages(f"{issues}/{pull}/comments")
        if (found := marker.match(comment["body"] or "")) and api.is_self(comment["user"])
    }
    if not own:
        api.send("POST", f"{issues}/{pull}/comments", body)
    for comment, written_by in own.items():
        if written_by <= run:  # a slow run of an older commit must not hide a newer verdict
            api.send("PATCH", f"{issues}/comments/{comment}", body)


def _cause(error: Exception) -> str:
    """Never the exception's own text, which can quote a header and so the token."""
    if isinstance(error, HTTPError):
        return f"the API answered {error.code}.{_NO_RIGHT if error.code in (403, 404) else ''}"
    if isinstance(error, OSError):
        return "the API could not be reached."
    return f"the exchange with the API failed ({type(error).__name__})."
