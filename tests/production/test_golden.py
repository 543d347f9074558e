from datetime import UTC, datetime

import pytest

from goldgate.production.golden import add_goldens, list_goldens, retire_goldens
from goldgate.production.store.traces import ProductionStore
from goldgate.records.errors import BadInput
from goldgate.records.trace import Action, Approval, Trace
from goldgate.suite.config import SuiteConfig

FILES = {
    "block.yaml": "# top\n- input: 007  # keep\n  id: a  # keep\n  golden:\n\n- id: b\n",
    "flow.yaml": "cases:\r\n  - {id: a, input: 007}  # keep\r\n  - {id: b}\r\n",
    "commented.json": '[\n\t// keep\n\t{"id": "a", "input": "007"},\n\t{"id": "b"},\n]',
    "lines.jsonl": '{"id": "a", "input": "007"}\n{"id":"b"}\n',
}


def source_of(project):
    return SuiteConfig.read(project.root / "goldgate.yaml")


@pytest.mark.parametrize("name", FILES)
def test_adding_and_retiring_keep_the_rest_of_the_file(project, name):
    path = project.root / name
    path.write_bytes(FILES[name].encode())
    project.write("goldgate.yaml", {"cases": name})
    add_goldens(source_of(project), ["a"], 'costly: "refunds" # all', "2027-03-31")
    first, second = source_of(project).cases().cases
    assert (first.golden, first.review_by) == ('costly: "refunds" # all', "2027-03-31")
    assert (first.input, second.golden) == ("007", False)
    retire_goldens(source_of(project), ["a"])
    assert list_goldens(source_of(project)) == []
    assert path.read_bytes().count(b"keep") == FILES[name].count("keep")
    assert path.read_bytes().count(b"\r") == FILES[name].count("\r")


def test_a_table_is_left_to_its_owner(project):
    project.write("cases.csv", "id,input\na,1\n")
    project.write("goldgate.yaml", {"cases": "cases.csv"})
    with pytest.raises(BadInput, match="Set this on it yourself"):
        add_goldens(source_of(project), ["a"], "costly", None)


def test_the_quarterly_review(project, store):
    def denied(reason, times):
        now = datetime.now(UTC).isoformat()
        action = Action("pay", approval=Approval("denied", reason))
        return [
            Trace(id=f"{reason}-{n}", time=now, playbook="dunning", actions=[action])
            for n in range(times)
        ]

    cases = [
        {"id": "fresh", "golden": "costly", "review_by": "2999-01-01"},
        {"id": "old", "golden": True, "review_by": "2020-01-01", "actions": [{"tool": "fax"}]},
    ]
    project.write("goldgate.yaml", {"name": "shop", "cases": cases})
    production = ProductionStore(store, "shop")
    production.add(denied("wrong_amount", 4) + denied("wrong_recipient", 3) + denied("not_now", 9))
    found = project.json("golden", "review", code=1)
    assert [(u["kind"], u["times"]) for u in found["uncovered"]] == [
        ("dunning/pay/wrong_amount", 4)
    ]
    assert [g["id"] for g in found["stale"]] == [g["id"] for g in found["overdue"]] == ["old"]

    production.mark_promoted("wrong_amount-0", "fresh")
    project.run("golden", "retire", "old", code=0)
    assert "Nothing is uncovered" in project.run("golden", "review", code=0).stdout
