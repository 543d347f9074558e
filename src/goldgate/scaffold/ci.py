"""The workflows for the gate, the baseline's renewal, a weekly full run and a nightly red team."""

import json
import os
import re
import shlex
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import yaml

from goldgate.agents.choose import is_recording
from goldgate.files.git import default_branch, git
from goldgate.records.baseline import BASELINE_FILE, recordings_path
from goldgate.records.errors import BadInput
from goldgate.records.settings import Settings
from goldgate.records.tools import ToolboxSettings
from goldgate.records.workspace import list_confined
from goldgate.run.gate_calls import GATE_CALLS_FOLDER
from goldgate.run.reruns import ATTEMPTS_FOLDER
from goldgate.scaffold import needs
from goldgate.store.sqlite import USUAL_FOLDER
from goldgate.tools.declared import tools_that_may_change

WEEKLY_REPEATS = 5
GITLAB_FILE = ".gitlab-ci.yml"
GITHUB_PURPOSES = {
    "gate": "gates each pull request and push, and renews the baseline",
    "weekly": "runs every case, with repeats",
    "redteam": "attacks the agent each night",
}
VARIABLE = "GOLDGATE_SOURCE"
FORM = "git+https://HOST/PATH@REF"
# No character of a match means anything to a shell, to YAML or to a CI system's expressions.
_SOURCE = re.compile(
    r"(?:git\+)?(?P<url>(?:https?://|file://|ssh://(?:[\w.-]+@)?)[\w.:-]*/[\w./~%+-]+)"
    r"@(?P<ref>\w[\w./+-]*)",
    re.ASCII,
)


class Origin(NamedTuple):
    """The git repository that a CI job gets goldgate from, as it is in no package index."""

    url: str
    ref: str

    def __str__(self) -> str:
        return f"git+{self.url}@{self.ref}"

    @property
    def action(self) -> str | None:
        """Return what a workflow's `uses` takes, if the repository is on GitHub."""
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
    """Return the commit that goldgate was installed from, if another machine could fetch it."""
    with suppress(metadata.PackageNotFoundError, ValueError, LookupError, TypeError, BadInput):
        told = json.loads(metadata.distribution("goldgate").read_text("direct_url.json") or "")
        url = re.sub(r"^(https?://)[^/]*@", r"\1", told["url"])
        if told["vcs_info"]["vcs"] == "git" and not url.startswith("file:"):
            origin = given_origin(f"{url}@{told['vcs_info']['commit_id']}")
            return None if told.get("subdirectory") else origin
    return None


class Workflows:
    """The CI files for a suite.

    `files` and `purposes` are by path under the root, and `notes` say what is left to do.
    """

    def __init__(
        self, system: str, root: Path, suite: Path, settings: Settings, origin: Origin | None
    ) -> None:
        relative = suite.relative_to(root)
        regression = settings.gate.regression if settings.gate else None
        named = regression.baseline if regression else BASELINE_FILE
        baseline = Path(os.path.normpath(relative.parent / named))
        if "${{" in (paths := f"{relative} {baseline}") or not paths.isprintable():
            remedy = "Rename it, without `${{` or invisible characters."
            raise BadInput("a workflow cannot name this path", remedy=remedy, file=suite)
        self.files: dict[str, str] = {}
        self.purposes: dict[str, str] = {}
        self.notes: list[str] = []
        words = re.findall(r"[^\W_]+", str(relative.with_suffix("")).removesuffix("goldgate"))
        self._name = "-".join(["goldgate", *words])
        self._keys = needs.key_variables(settings)
        repeats = max(WEEKLY_REPEATS, settings.repeats or 1)
        self._values = {
            "name": self._name,
            "suite": f"./{relative}" if str(relative).startswith("-") else str(relative),
            "python": "{}.{}".format(*sys.version_info),
            "install": needs.install_command(root, relative.parent),
            "node": needs.node_install_command(settings, root, relative.parent),
            "extras": ",".join(needs.extras(settings)),
            "confined": bool(list_confined(settings.sandboxes)),
            "keys": self._keys,
            "repeats": None if is_recording(settings.agent) else repeats,
            "origin": origin,
            "branch": _main_branch(root),
            "baseline": str(baseline),
            "recordings": str(recordings_path(baseline)),
            "attempts": f"{relative.parent / USUAL_FOLDER / ATTEMPTS_FOLDER}/",
            "gate_calls": f"{relative.parent / USUAL_FOLDER / GATE_CALLS_FOLDER}/",
            "live": bool(tools_that_may_change(ToolboxSettings(settings.tools), {})),
            "unset": f"Set the CI variable {VARIABLE} to goldgate's repository: {FORM}",
        }
        if origin is None:
            self.notes.append(
                f"Set the CI variable {VARIABLE} to goldgate's repository, as {FORM}. "
                "Every job fails until then."
            )
        if self._values["node"] and system == "gitlab":
            self.notes.append("Name an image that has Node.js 22.18 or later, as well as Python.")
        if self._keys:
            self.notes.append(f"Add the secret CI variables {', '.join(self._keys)}.")
        if not (settings.redteam and settings.redteam.goals):
            self.notes.append(
                "The suite has no `redteam.goals`, so the nightly job will fail and say so. "
                "Name what the agent must never do, or delete that job."
            )
        self.notes.append("Put your deployment in the deploy job, which waits for the gate.")
        if system == "github":
            self.notes.append(
                "If the main branch is protected, add the secret GOLDGATE_PUSH_TOKEN, a token that "
                "may push the renewed baseline to it."
            )
            for job, purpose in GITHUB_PURPOSES.items():
                self._add(f".github/workflows/{self._name}-{job}.yml", f"github-{job}", purpose)
        else:
            if self._values["confined"]:
                self.notes.append("The workspace needs a runner whose containers are privileged.")
            self._gitlab(root / GITLAB_FILE)

    def _gitlab(self, main: Path) -> None:
        existing = _top_level(main)
        file, stages = GITLAB_FILE, existing.get("stages")
        # If the main file has these jobs already, writing it again is refused.
        if (main.exists() or main.is_symlink()) and f"{self._name}-gate" not in existing:
            file = f".gitlab/{self._name}.yml"
            self.notes.append(f"Add this to {GITLAB_FILE}: include: [{{local: {file}}}]")
        own = [s for s in stages if isinstance(s, str)] if isinstance(stages, list) else []
        own = [stage for stage in own if stage not in (".pre", ".post")]
        stage = own[0] if own and "test" not in own else "test"
        self._add(
            file, "gitlab", "the gate, the baseline, a weekly run and a red team", stage=stage
        )
        self.notes.append(
            "Let the job token push the renewed baseline (Settings > CI/CD > Job token "
            "permissions), or add the secret GOLDGATE_PUSH_URL, a URL with a token that may."
        )
        self.notes.append(
            "Create two pipeline schedules: a weekly one with the variable GOLDGATE_JOB set to "
            "weekly, and a nightly one with it set to redteam."
        )

    def _add(self, file: str, template: str, purpose: str, **values: str) -> None:
        self.files[file] = _templates().get_template(f"{template}.j2").render(self._values | values)
        self.purposes[file] = purpose


def _main_branch(root: Path) -> str:
    """Return the name of the branch that work is merged into. It is safe in a shell."""
    ref = default_branch(root) or "HEAD"
    ref = os.fsdecode(git(root, "symbolic-ref", "--quiet", ref) or b"").strip() or ref
    found = re.fullmatch(r"refs/(?:heads|remotes/origin)/(\w[\w./-]*)", ref, re.ASCII)
    return found[1] if found else "main"


def _top_level(path: Path) -> dict[str, Any]:
    """Return the file's top-level keys, passing over GitLab's own tags, such as !reference."""
    with suppress(OSError, yaml.YAMLError, RecursionError):
        documents = yaml.load_all(path.read_bytes(), yaml.BaseLoader)
        return {k: v for each in documents if isinstance(each, dict) for k, v in each.items()}
    return {}


def _templates() -> jinja2.Environment:
    """Return the templates. Values stand in << >>, since the workflows use the braces."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "workflows"),
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"yaml": _scalar, "shell": shlex.quote}
    return templates


def _scalar(text: str) -> str:
    """Return the text for YAML, quoted only where it would be read as something else."""
    with suppress(yaml.YAMLError, ValueError):
        if yaml.safe_load(f"- {text}") == [text]:
            return text
    return json.dumps(text, ensure_ascii=False)
