"""The bundled invoice reader."""

import re

import pytest


@pytest.mark.slow
def test_the_reader_ships_and_the_one_that_skips_pages_is_blocked(project):
    project.run("init", "--example", "documents", code=0)
    good = project.json("run", code=0)["run"]
    project.run("regrade", code=0)
    shown = project.run("run", "--agent", "reader.py:first_page_only", code=1).stdout
    assert re.search(r"Fields .*\n +fields.total +33.3%", shown)
    assert "Customs clearance" in shown
    compared = project.run("compare", good, re.search(r"run (\S+)", shown)[1]).stdout
    assert re.search(r"fields.total.f1 +100% +66.7% +-33.3 points", compared)
    assert re.search(r"vendor +100% +100%", compared)

    invoice = project.root / "paper.pdf"
    invoice.write_bytes(invoice.read_bytes().replace(b"186.40", b"999.40"))
    assert "got 999.4" in project.run("run", code=1).stdout


@pytest.mark.slow
def test_a_reader_that_makes_up_a_field_is_blocked(project):
    project.run("init", "--example", "documents", code=0)
    project.write(
        "more.py", "import reader\ndef read(invoice): return reader.read(invoice) | {'iban': 'X'}"
    )
    assert "by fields.precision" in project.run("run", "--agent", "more.py:read", code=1).stdout
