"""The traits that the keys of cases and suites declare."""

import pytest

from goldgate.records.case import Case
from goldgate.records.settings import Settings
from goldgate.records.traits import Trait, keys_with, read_traits
from goldgate.suite.config import SuiteConfig


@pytest.mark.parametrize("record", [Case, Settings])
def test_every_key_declares_its_traits(record):
    assert tuple(read_traits(record)) == record.__struct_fields__


@pytest.mark.parametrize("record", [Case, Settings])
def test_a_hashed_key_is_part_of_the_test(record):
    assert keys_with(record, Trait.HASHED) == keys_with(record, Trait.HASHED | Trait.TEST)


def test_no_key_that_holds_an_answer_is_sent_to_workers():
    assert {"expected", "actions", "escalate", "graders", "metadata"}.isdisjoint(
        keys_with(Case, Trait.SENT)
    )
    assert {"cases", "graders", "gate"}.isdisjoint(keys_with(Settings, Trait.SENT))


def test_a_suite_lists_the_files_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("agent.py", "a.yaml", "shape.json", "pay.json", "start.json", "unnamed.txt"):
        (tmp_path / name).touch()
    keys = {
        "name": "unnamed.txt",
        "agent": "agent.py:answer",
        "cases": "*.yaml",
        "graders": [{"json_schema": "shape.json"}],
        "tools": {"pay": {"cassette": "pay.json"}},
        "fixtures": {"start": "start.json"},
    }
    assert [(key, path.name) for key, path in SuiteConfig(keys).files()] == [
        ("agent", "agent.py"),
        ("cases", "a.yaml"),
        ("graders", "shape.json"),
        ("tools", "pay.json"),
        ("fixtures", "start.json"),
    ]
