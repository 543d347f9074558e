"""Finds the places in a user's project, and the skills that go there."""

from pathlib import Path

from goldgate.files.git import git
from goldgate.suite.config import DEFAULT_FILE

SKILLS_FOLDER = ".claude/skills"


def git_root(folder: Path) -> Path | None:
    """The folder need not exist yet."""
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)


def suites_below(folder: Path) -> list[Path]:
    """Those that git does not ignore."""
    pattern = f":(glob)**/{DEFAULT_FILE}"
    listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard", pattern)
    names = filter(None, (listed or b"").decode(errors="replace").split("\0"))
    return [folder / name for name in names if (folder / name).is_file()]


def skill_files() -> dict[str, str]:
    """Their text, by path under a folder of skills."""
    bundled = Path(__file__).parent / "skills"
    paths = sorted(path for path in bundled.glob("*/**/*") if path.is_file())
    return {str(path.relative_to(bundled)): path.read_text(encoding="utf-8") for path in paths}
