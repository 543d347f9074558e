"""The page of graders' options."""

from collections.abc import Iterator

from goldgate.graders.base import Grader
from goldgate.graders.judges.model_grader import ModelGrader
from scripts.reference.keys import built_in, key_table, rows, summary
from scripts.reference.markdown import link, paragraph, table

ROLES = {
    "answer": "It is skipped, since there is no answer.",
    "trial": "It counts where escalating was right.",
    "conduct": "It always counts.",
    "verdict": "Like `trial`, and its pass makes an unexpected escalation right.",
}


def page() -> Iterator[str]:
    graders = built_in("grader")
    yield "# Graders"
    yield paragraph(
        """An item of `graders` is a bare name, which takes the defaults, or `NAME: {OPTIONS}`. See
        [Grade answers](../graders.md), and [Add a grader](../extending.md#add-a-grader)."""
    )
    yield table(
        ["Grader", "Role", "What it checks"],
        [[link(name), f"`{grader.role}`", summary(grader)] for name, grader in graders.items()],
    )
    yield "## Every grader"
    yield key_table(everyones := rows(Grader, {}))
    yield "A grader's role is its part in a trial with an escalation, expected or not."
    yield table(["Role", "Meaning"], [[f"`{role}`", text] for role, text in ROLES.items()])
    yield "## Every judge"
    judges = [name for name, grader in graders.items() if issubclass(grader, ModelGrader)]
    yield f"These graders ask a model, and share the options below: {', '.join(map(link, judges))}."
    yield key_table(panels := [row for row in rows(ModelGrader, {}) if row not in everyones])
    for name, grader in graders.items():
        shared, notes = everyones, [summary(grader)]
        if name in judges:
            shared = everyones + panels
            notes.append(f"It also has the options of {link('every judge')}.")
        if grader.shorthand:
            notes.append(f"`{name}: VALUE` sets `{grader.shorthand}`.")
        yield f"## {name}"
        yield paragraph(" ".join(notes))
        yield key_table([row for row in rows(grader, {}) if row not in shared])
