"""One use of the action: its inputs, and the folder that its steps share."""

import hashlib
import json
import os
import re
import shlex
import tempfile
from dataclasses import asdict, dataclass, fields
from pathlib import Path

_INPUTS = "inputs.json"


@dataclass
class Job:
    folder: str
    suite: str
    command: str
    args: str
    shard: str
    extras: str
    directory: str
    name: str
    comment: str

    @classmethod
    def start(cls) -> "Job":
        """The folder is new, so that no report of an earlier run can be taken for this one's."""
        folder = tempfile.mkdtemp(prefix="goldgate-", dir=os.environ.get("RUNNER_TEMP"))
        names = [field.name.upper() for field in fields(cls)[1:]]
        job = cls(folder, *(os.environ[f"GOLDGATE_ACTION_{name}"].strip() for name in names))
        job.report.mkdir()
        Path(folder, _INPUTS).write_text(json.dumps(asdict(job)))
        return job

    @classmethod
    def resume(cls) -> "Job":
        return cls(**json.loads(Path(os.environ["GOLDGATE_ACTION_FOLDER"], _INPUTS).read_text()))

    @property
    def report(self) -> Path:
        return Path(self.folder, "report")

    @property
    def summary(self) -> Path:
        return self.report / "summary.md"

    @property
    def shards(self) -> list[Path]:
        """Those that were downloaded for `merge`."""
        return sorted(Path(self.folder, "shards").glob("shard-*.json"))

    @property
    def gates(self) -> bool:
        """Whether goldgate writes the summary and the other reports itself."""
        return self.command in ("run", "merge") and not self.shard

    @property
    def attempts(self) -> Path:
        """Where goldgate keeps what earlier runs found: beside its store, if that is a file."""
        named = re.findall(r"\0--store[\0=]([^\0]*)", "\0".join(["", *shlex.split(self.args)]))
        store = named[-1] if named else os.environ.get("GOLDGATE_STORE", "")
        if not store or ":" in store:
            store = os.path.join(os.path.dirname(self.suite), ".goldgate")
        elif store.endswith((".db", ".sqlite", ".sqlite3")):
            store = os.path.dirname(store)
        return Path(os.path.abspath(os.path.join(self.directory, store, "attempts")))

    @property
    def shard_name(self) -> str:
        return "shard-" + "-of-".join(re.findall("[0-9]+", self.shard))

    @property
    def label(self) -> str:
        return self.name or self._suite_path

    @property
    def key(self) -> str:
        """Names the comment and the report. A run, its shards and their merge share one."""
        kind = [] if self.command in ("run", "merge") else [self.command]
        words = re.findall("[A-Za-z0-9]+", " ".join([self.label.removesuffix(".yaml"), *kind]))
        readable = "-".join(dict.fromkeys(["goldgate", *words]))[:100]
        digest = hashlib.sha256(json.dumps([self._suite_path, self.name, kind]).encode())
        return f"{readable}-{digest.hexdigest()[:8]}"

    @property
    def _suite_path(self) -> str:
        return os.path.normpath(os.path.join(self.directory, self.suite))
