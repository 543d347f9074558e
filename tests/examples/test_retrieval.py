import csv

import pytest


@pytest.fixture
def bot(project):
    project.run("init", "--example", "retrieval", code=0)
    return project


def switch_to_v2(bot):
    suite = bot.root / "goldgate.yaml"
    suite.write_text(suite.read_text().replace("bot.py, v1", "bot.py, v2"))


@pytest.mark.slow
def test_the_second_version_is_blocked_for_its_citations(bot):
    bot.write("v1.json", bot.json("run", code=0))
    bot.run("selftest", code=0)
    switch_to_v2(bot)
    printed = " ".join(bot.run("run", code=1).stdout.split())
    assert "p95_first_token_seconds" in bot.run("compare", "v1.json", "v1.json", code=0).stdout
    assert 'does not support "You can return any item within 30 days of delivery."' in printed


@pytest.mark.slow
def test_citations_can_be_calibrated_on_a_sheet_that_shows_the_passages(bot):
    switch_to_v2(bot)
    bot.run("run", code=1)
    bot.run("calibrate", "--grader", "citations", "--sample", 7, "--out", "sheet.csv", code=0)
    with (bot.root / "sheet.csv").open(encoding="utf-8-sig", newline="") as sheet:
        rows = list(csv.DictReader(sheet))
    for row in rows:
        first = row["passages"].splitlines()[-3]  # of the last turn
        last = row["answer"].rpartition("Turn 2: ")[2]
        row["label"] = "yes" if last.partition(" [")[0] in first else "no"
    with (bot.root / "labels.csv").open("w", newline="") as labels:
        csv.writer(labels).writerows([rows[0], *(row.values() for row in rows)])
    found = bot.json("calibrate", "--grader", "citations", "--labels", "labels.csv", code=0)
    assert (found["agreement"], found["kappa"]) == (1, 1)
