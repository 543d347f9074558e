"""The part of an agent's version that its git commit does not tell."""

from collections.abc import Collection

import msgspec

NOT_THE_AGENTS = "A file that is no part of the agent belongs in .gitignore, or another folder."


class WorkingCopy(msgspec.Struct, omit_defaults=True):
    """Files go by their paths from the suite's folder."""

    edits: dict[str, str] = {}  # a hash of each uncommitted file; without git, of each file
    outputs: list[str] = []  # what the run or its agent wrote, which is no part of a version
    agent: dict[str, str] = {}  # a hash of each of the agent's own files, committed or not
    agent_code: str | None = None  # a hash of what the agent uses, if a grader shares its files

    def differences(self, other: "WorkingCopy", apart: Collection[str] = ()) -> list[str]:
        """The files that differ, where both are at one commit."""
        names = {name for name, _ in self.edits.items() ^ other.edits.items()}
        return sorted(names.difference(self.outputs, other.outputs, apart))
