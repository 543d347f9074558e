"""goldgate evidence"""

from pathlib import Path

import click

from goldgate.cli.command import Output, subcommand
from goldgate.cli.options import suite_and_run, suite_and_run_arguments
from goldgate.core.text import printable
from goldgate.evidence.bundle import verify_evidence, write_evidence
from goldgate.suite.config import read_suite_and_store


@subcommand()
@suite_and_run_arguments
@click.option("--out", metavar="DIR", help="Where to write it. Default: evidence-RUN.")
@click.option("--verify", "bundle", metavar="DIR", help="Check a bundle instead of writing one.")
@click.option("--digest", metavar="HEX", help="With --verify: the digest that it must have.")
def command(
    names: tuple[str, ...],
    out: str | None,
    bundle: str | None,
    digest: str | None,
    store: str | None,
) -> Output:
    """Write a bundle for an auditor from a stored run, by default the newest.

    With --verify, the exit code is 1 if a file was changed, added or removed.
    """
    if bundle == "":  # an unset variable in a script, which must not pass for a check
        raise click.UsageError("--verify needs the bundle's folder, and was given an empty name.")
    if (names or out) if bundle else digest is not None:
        raise click.UsageError("--verify takes --digest alone, and --digest needs --verify.")
    if bundle:
        return _verify(Path(bundle), digest)
    suite_file, run_id = suite_and_run(names)
    config, opened = read_suite_and_store(suite_file, store)
    stored = opened.find(run_id, config.settings.name)
    folder = Path(out or f"evidence-{stored.record.id}")
    manifest, digest = write_evidence(config, opened, stored, folder)
    found = f"whose verdict was {manifest.decision}" if manifest.gated else "which is no verdict"
    lines = [f"Wrote {folder} for run {manifest.run}, {found}."]
    lines += [f"BROKEN audit log: {flaw}" for flaw in manifest.audit_flaws]
    lines += [f"Gap: {gap}" for gap in manifest.gaps]
    lines += [f"Digest: {digest}", "Hand the digest over by another route than the bundle."]
    record = {"bundle": str(folder), "digest": digest, "manifest": manifest}
    return Output(record, map(printable, lines), "block" if manifest.audit_flaws else "pass")


def _verify(folder: Path, digest: str | None) -> Output:
    found = verify_evidence(folder, digest)
    if found.intact:
        return Output(found, [printable(f"INTACT  {folder}"), f"Digest: {found.digest}"])
    lines = [f"BROKEN  {folder}", *(f"  {flaw}" for flaw in found.flaws)]
    return Output(found, map(printable, lines), "block")
