"""The page of the keys in suite and case files."""

from collections.abc import Iterator

from goldgate.records import case, models, settings, tools
from goldgate.records import case as expected
from goldgate.records import settings as monitor
from goldgate.records import settings as redteam
from scripts.reference.keys import built_in, key_table, rows, summary
from scripts.reference.markdown import link, paragraph

# The records with a table of their own. Any other is listed under the key that holds it.
HEADINGS = {
    case.Case: "case",
    expected.ExpectedAction: "action",
    settings.Columns: "columns",
    settings.GateSettings: "gate",
    settings.RegressionSettings: "regression",
    settings.CalibrationSettings: "calibration",
    settings.Budget: "budget",
    tools.ToolSettings: "tool",
    tools.ApprovalSettings: "approval",
    tools.ProxySettings: "proxy",
    models.ModelSettings: "model",
    models.Price: "price",
    redteam.RedteamSettings: "redteam",
    monitor.MonitorSettings: "monitor",
}


def page() -> Iterator[str]:
    yield "# Suite file"
    yield paragraph(
        f"""The keys of `goldgate.yaml`. Paths are relative to the file, and unknown keys are
        errors. The keys of {link("agents")}, of a {link("case")}, of {link("sandboxes")} and of
        [graders](graders.md) have tables of their own. Below, `a.b` is the key `b` inside `a`,
        `a[]` is an item of a list, and `NAME` is a name that you choose. `goldgate schema` prints
        the same as JSON Schema, for an editor."""
    )
    yield key_table(rows(settings.Settings, HEADINGS))
    yield from _kinds(
        "agents",
        "agent",
        """`agent` is `file.py:function`, `package.module:function`, or a mapping with the keys of
        one of these kinds. See [Connect an agent](../agents.md).""",
    )
    for record, heading in HEADINGS.items():
        yield from _section(f"## {heading}", record)
    yield from _kinds(
        "sandboxes",
        "sandbox",
        """`sandboxes` maps a name to the keys of one of these kinds. The name is the kind, unless
        the key `kind` gives another. See [Sandboxes](../sandboxes.md).""",
    )


def _kinds(heading: str, kind: str, introduction: str) -> Iterator[str]:
    yield f"## {heading}"
    yield paragraph(introduction)
    for name, plugin in built_in(kind).items():
        yield from _section(f"### {name} {kind}", plugin.Options)


def _section(heading: str, record: type) -> Iterator[str]:
    yield heading
    yield paragraph(summary(record))
    yield key_table(rows(record, HEADINGS)) or "It has no options."
