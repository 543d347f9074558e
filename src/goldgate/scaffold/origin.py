"""Where a CI job gets goldgate from. It is in no package index, so that is a git repository."""

import json
import re
from contextlib import suppress
from importlib import metadata
from typing import NamedTuple

from goldgate.records.errors import BadInput

VARIABLE = "GOLDGATE_SOURCE"
FORM = "git+https://HOST/PATH@REF"
# No character of a match means anything to a shell, to YAML or to a CI system's expressions.
_SOURCE = re.compile(
    r"(?:git\+)?(?P<url>(?:https?://|file://|ssh://(?:[\w.-]+@)?)[\w.:-]*/[\w./~%+-]+)"
    r"@(?P<ref>\w[\w./+-]*)",
    re.ASCII,
)


class Origin(NamedTuple):
    url: str
    ref: str

    def __str__(self) -> str:
        return f"git+{self.url}@{self.ref}"

    @property
    def action(self) -> str | None:
        """What a workflow's `uses` takes, if the repository is on GitHub."""
        found = re.fullmatch(r"\w+://(?:.+@)?github\.com/([^/]+/[^/]+?)(?:\.git)?/?", self.url)
        return f"{found[1]}@{self.ref}" if found else None


def given_origin(source: str) -> Origin:
    if found := _SOURCE.fullmatch(source):
        return Origin(found["url"], found["ref"])
    raise BadInput(  # without the text, which may hold a token
        "--source takes a git URL with a tag or commit, and no password or token",
        remedy=f"Write it as {FORM}. If it needs a token, leave --source out and put it all in "
        f"a secret CI variable named {VARIABLE}.",
    )


def installed_origin() -> Origin | None:
    """The commit that this goldgate was installed from, if another machine could fetch it."""
    with suppress(metadata.PackageNotFoundError, ValueError, LookupError, TypeError, BadInput):
        told = json.loads(metadata.distribution("goldgate").read_text("direct_url.json") or "")
        url = re.sub(r"^(https?://)[^/]*@", r"\1", told["url"])
        if told["vcs_info"]["vcs"] == "git" and not url.startswith("file:"):
            origin = given_origin(f"{url}@{told['vcs_info']['commit_id']}")
            return None if told.get("subdirectory") else origin
    return None
