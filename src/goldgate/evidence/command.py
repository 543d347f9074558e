"""goldgate evidence"""

from pathlib import Path

import click

from goldgate.cli.common import print_json, print_lines
from goldgate.cli.options import json_option, store_option, suite_and_run, suite_and_run_arguments
from goldgate.core.text import printable
from goldgate.evidence.bundle import verify_evidence, write_evidence
from goldgate.suite.config import read_suite_and_store


@click.command("evidence")
@suite_and_run_arguments
@click.option("--out", metavar="DIR", help="Where to write it. Default: evidence-RUN.")
@click.option("--verify", "bundle", metavar="DIR", help="Check a bundle instead of writing one.")
@click.option("--digest", metavar="HEX", help="With --verify: the digest that it must have.")
@json_option
@store_option
def command(
    names: tuple[str, ...],
    out: str | None,
    bundle: str | None,
    digest: str | None,
    as_json: bool,
    store: str | None,
) -> int:
    """Write a bundle for an auditor from a stored run, by default the newest.

    With --verify, the exit code is 1 if a file was changed, added or removed.
    """
    if bundle == "":  # an unset variable in a script, which must not pass for a check
        raise click.UsageError("--verify needs the bundle's folder, and was given an empty name.")
    if (names or out) if bundle else digest is not None:
        raise click.UsageError("--verify takes --digest alone, and --digest needs --verify.")
    if bundle:
        return _verify(Path(bundle), digest, as_json)
    suite_file, run_id = suite_and_run(names)
    config, opened = read_suite_and_store(suite_file, store)
    stored = opened.find(run_id, config.settings.name)
    folder = Path(out or f"evidence-{stored.record.id}")
    manifest, digest = write_evidence(config, opened, stored, folder)
    if as_json:
        print_json({"bundle": str(folder), "digest": digest, "manifest": manifest})
    else:
        found = (
            f"whose verdict was {manifest.decision}" if manifest.gated else "which is no verdict"
        )
        lines = [f"Wrote {folder} for run {manifest.run}, {found}."]
        lines += [f"BROKEN audit log: {flaw}" for flaw in manifest.audit_flaws]
        lines += [f"Gap: {gap}" for gap in manifest.gaps]
        lines += [f"Digest: {digest}", "Hand the digest over by another route than the bundle."]
        print_lines(map(printable, lines))
    return 1 if manifest.audit_flaws else 0


def _verify(folder: Path, digest: str | None, as_json: bool) -> int:
    found = verify_evidence(folder, digest)
    if as_json:
        print_json(found)
    elif found.intact:
        print_lines([printable(f"INTACT  {folder}"), f"Digest: {found.digest}"])
    else:
        print_lines(map(printable, [f"BROKEN  {folder}", *(f"  {flaw}" for flaw in found.flaws)]))
    return 0 if found.intact else 1
