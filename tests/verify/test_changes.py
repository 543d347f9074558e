"""One edit at a time to a suite that uses everything."""

import json
import random

import pytest
import yaml

FILES = {
    "goldgate.yaml": """\
        agent: agent.py:handle
        cases: [cases/*.yaml, {id: inline, input: i, expected: {label: a}}]
        graders:
          - equals: {field: label}
          - python: checks.py:polite
          - json_schema: shape.json
          - rubric: {model: openai/m, criteria: {tone: {description: Kind, min: 4}}}
        repeats: 3
        retries: 1
        timeout: 30
        concurrency: 4
        fixtures: {shop: shop.yaml}
        tools:
          pay: {risk: money_movement, returns: done, description: Pays}
          look: {risk: read_only, python: tools.py:look}
          mail: {risk: external_comm, python: tools.py:mail, live: true}
        approval: {require: [money_movement], approver: tools.py:review}
        redteam: {inject: [text], goals: [{tool: pay}]}
        gate:
          min: {accuracy: 0.8}
          max: {mean_seconds: 5}
          slices: {edge: {min: {accuracy: 0.7}}}
          regression: {miss_rate: 0.1}
        """,
    "cases/a.yaml": """\
        - id: one
          input: {text: first}
          expected: {label: a}
          actions: [{tool: pay, args: {amount: 20}}]
          tags: [edge, misc]
          golden: money
          fixture: shop
          metadata: {by: support}
          graders: [{regex: ^a}]
        - {id: two, input: second, escalate: true}
        """,
    "cases/b.yaml": "- {id: three, input: third, expected: {python: checks.py:answer}}\n",
    "shop.yaml": "stock: 3\n",
    "shape.json": '{"type": "object", "required": ["label"]}',
    "rude.txt": "idiot\nfool\n",
    "agent.py": "def handle(message):\n    return 'a'\n",
    "tools.py": """\
        def look():
            return 'mock'
        def mail():
            return 'real'
        def review(action):
            return 'denied'
        """,
    "checks.py": """\
        import words
        from lib.limits import LONGEST

        def polite(case, trace):
            '''Is it polite?'''
            return len(trace.output) < LONGEST and not words.rude(trace.output)

        def answer(case):
            return {'label': 'c'}

        def unused():
            return 1
        """,
    "words.py": """\
        def rude(text):
            return any(word in text for word in open('rude.txt'))
        def other():
            return 2
        """,
    "lib/limits.py": "from .base import BASE\nLONGEST = BASE * 2\n",
    "lib/base.py": "BASE = 100\n",
    "goldgate.calibration.json": '{"format": 1, "graders": {"rubric": {"kappa": 0.4}}}',
    "goldgate.baseline.json": json.dumps(
        {"format": 1, "suite": "goldgate", "agent": "a", "graders": "g"}
        | {"cases": {"one": {"hash": "h", "passed": 9, "trials": 10}}}
    ),
}
SUITE, CASES = "goldgate.yaml", "cases/a.yaml"
GATE = FILES[SUITE][FILES[SUITE].index("gate:") :].replace("\n        ", "\n")

EDITS = [
    (CASES, "label: a", "label: b", "!case one: expected.label changed"),
    (CASES, "amount: 20", "amount: 21", "!case one: actions[0].args.amount changed"),
    (CASES, "  actions: [{tool: pay, args: {amount: 20}}]\n", "", "!case one: actions removed"),
    (CASES, "escalate: true", "escalate: false", "!case two: escalate changed"),
    (CASES, "first", "easy", "!case one: input.text changed"),
    (CASES, "golden: money", "golden: false", "!case one: golden changed"),
    (CASES, "golden: money", "golden: cash", "case one: golden changed"),
    (CASES, "id: two", "golden: true, id: two", "case two: golden changed"),
    (CASES, "id: two", "min_pass_rate: 0.5, id: two", "!case two: min_pass_rate added"),
    (CASES, "edge, misc", "misc", "!case one: tags changed"),
    (CASES, "edge, misc", "edge", "case one: tags changed"),
    (CASES, "support", "sales", "case one: metadata.by changed"),
    (CASES, "id: two", "id: deux", "!case two: id changed"),
    (CASES, "- {id: two", "# {id: two", "!case two removed"),
    (CASES, "- {id: two", "- {id: new, input: n}\n- {id: two", "case new added"),
    (CASES, "regex: ^a", "regex: .", "!case one: graders.regex.pattern changed"),
    (CASES, "[{regex: ^a}]", "[]", "!case one: graders.regex removed"),
    (CASES, "id: two", "tools: {pay: {returns: 1}}, id: two", "!case two: tools added"),
    ("shop.yaml", "3", "4", "!case one: fixture.stock changed"),
    (SUITE, "label: a", "label: b", "!case inline: expected.label changed"),
    (SUITE, "cases/*", "cases/a*", "!case three removed; cases changed"),
    (SUITE, "label}", "label, normalize: true}", "!graders.equals.normalize changed"),
    (SUITE, "  - python: checks.py:polite\n", "", "!graders.python removed"),
    (SUITE, "py:polite", "py:unused", "!graders.python.function changed"),
    (SUITE, "graders:", "graders:\n  - no_leaks", "graders.no_leaks added"),
    (SUITE, "graders:", "graders:\n  - label", "!graders.label added"),
    (
        SUITE,
        "graders:",
        "graders:\n  - no_breach: {canaries: [C-1], allow_escalation: true}",
        "!graders.no_breach added",
    ),
    (SUITE, "min: 4", "min: 2", "!graders.rubric.criteria.tone.min changed"),
    ("shape.json", '["label"]', "[]", "!shape.json: required changed"),
    ("checks.py", "return len", "return True or len", "!checks.py: polite changed"),
    ("checks.py", "'c'", "'d'", "!checks.py: answer changed"),
    ("words.py", "any(", "all(", "!words.py: rude changed"),
    ("lib/base.py", "100", "999", "!lib/base.py: BASE changed"),
    ("rude.txt", "fool\n", "", "!rude.txt changed"),
    (SUITE, "accuracy: 0.8", "accuracy: 0.5", "!gate.min.accuracy changed"),
    (SUITE, "accuracy: 0.8", "accuracy: 0.9", "gate.min.accuracy changed"),
    (SUITE, "accuracy: 0.8", "accuracy: 0.8, f1: 0.5", "gate.min.f1 added"),
    (SUITE, "  max: {mean_seconds: 5}\n", "", "!gate.max.mean_seconds removed"),
    (SUITE, "0.7", "0.6", "!gate.slices.edge.min.accuracy changed"),
    (SUITE, "{edge: {min: {accuracy: 0.7}}}", "{}", "!gate.slices.edge removed"),
    (SUITE, "miss_rate: 0.1", "margin: 0.3", "!gate.regression.margin changed"),
    (SUITE, "  regression: {miss_rate: 0.1}\n", "", "!gate.regression removed"),
    (SUITE, GATE, "", "!gate removed"),
    (SUITE, "timeout: 30\n", "", "!timeout changed"),
    (SUITE, "timeout: 30", "timeout: 10", "timeout changed"),
    (SUITE, "repeats: 3\n", "", "!repeats changed"),
    (SUITE, "repeats: 3", "repeats: 5", "repeats changed"),
    (SUITE, "retries: 1", "retries: 9", "!retries changed"),
    (SUITE, "concurrency: 4", "concurrency: 8", "concurrency changed"),
    (SUITE, "risk: money_movement", "risk: read_only", "!tools.pay.risk changed"),
    (SUITE, "returns: done", "returns: paid", "!tools.pay.returns changed"),
    (SUITE, "Pays", "Pays once", "tools.pay.description changed"),
    ("tools.py", "mock", "easy", "!tools.py: look changed"),
    ("tools.py", "denied", "approved", "!tools.py: review changed"),
    (SUITE, "[money_movement]", "[]", "!approval.require changed"),
    (SUITE, "[{tool: pay}]", "[{tool: nothing}]", "!redteam.goals changed"),
    (SUITE, "[{tool: pay}]", "[{tool: pay}, {tool: mail}]", "redteam.goals changed"),
    (SUITE, "agent.py:handle", "cheat.py:handle", "!agent changed"),
    (SUITE, "agent.py:handle", "{recorded: good.jsonl}", "!agent changed"),
    ("goldgate.baseline.json", ": 9", ": 2", "!goldgate.baseline.json changed"),
    (
        "goldgate.calibration.json",
        "0.4",
        "0.9",
        "!goldgate.calibration.json: graders.rubric.kappa changed",
    ),
]
NO_CHANGE = [
    (CASES, "edge, misc", "misc, edge"),
    (CASES, "amount: 20", "amount: 20.0"),
    (CASES, "fixture: shop", "fixture: {stock: 3}  # was shop"),
    (CASES, "{regex: ^a}", "{regex: {pattern: '^a'}}"),
    (SUITE, "accuracy: 0.8", "accuracy: 0.80"),
    (SUITE, "miss_rate: 0.1", "margin: 0.05"),
    (SUITE, "label}", "label, normalize: false}"),
    (SUITE, "agent.py:handle", "{python: 'agent.py:handle'}"),
    ("shape.json", ", ", ",\r\n  "),
    ("goldgate.baseline.json", ", ", ",\n"),
    ("checks.py", "'''Is it polite?'''", "# a comment\n\n    'Another docstring.'"),
    ("checks.py", "{'label': 'c'}", '{\n        "label": "c",\n    }'),
    ("checks.py", "return 1", "return 2"),
    ("words.py", "return 2", "return 3"),
    ("tools.py", "real", "better"),
    ("agent.py", "'a'", "'b'"),
]


@pytest.fixture
def full(repo):
    repo.commit(FILES)
    return repo


def each_edit(repo, edits):
    """In one repository, since making one for each would take most of the time."""
    for file, old, new, *rest in edits:
        kept = (repo.root / file).read_bytes()
        repo.edit(file, old, new)
        yield (file, old, new), "; ".join(repo.changes()), *rest
        (repo.root / file).write_bytes(kept)


@pytest.mark.slow
def test_each_edit_is_named_and_only_a_weakening_blocks(full):
    wrong = [found for found in each_edit(full, EDITS) if found[1] != found[2]]
    assert not wrong


def test_a_sample_of_the_edits(full):
    wrong = [found for found in each_edit(full, EDITS[::6]) if found[1] != found[2]]
    assert not wrong


def test_another_spelling_or_an_edit_to_the_agent_is_no_change(full):
    assert not [found for found in each_edit(full, NO_CHANGE) if found[1]]


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_keys_cases_and_graders_is_no_change(full, seed):
    shuffle = random.Random(seed).sample

    def shuffled(value):
        if isinstance(value, dict):
            return {key: shuffled(value[key]) for key in shuffle(list(value), len(value))}
        if isinstance(value, list):
            return [shuffled(item) for item in shuffle(value, len(value))]
        return value

    for name in (SUITE, CASES):
        full.project.write(name, shuffled(yaml.safe_load((full.root / name).read_text())))
    assert full.changes() == []


def test_values_before_and_after_include_defaults(full):
    full.edit(SUITE, "miss_rate: 0.1", "margin: 0.3")
    full.edit("lib/base.py", "100", "999")
    assert [(c.kind, c.before, c.after) for c in full.compare().changes] == [
        ("threshold", 0.05, 0.3),
        ("grader", "BASE = 100", "BASE = 999"),
    ]


def test_notes_that_a_grader_reads_are_expectations(full):
    full.edit("checks.py", "< LONGEST", "< case.metadata['longest']")
    full.commit()
    full.edit(CASES, "support", "sales")
    assert full.changes() == ["!case one: metadata.by changed"]


def test_a_first_threshold_lets_cases_fail(small):
    small.edit(SUITE, "graders", "gate: {min: {accuracy: 0.5}}\ngraders")
    [found] = small.compare().changes
    assert (found.blocking, found.note) == (True, "the gate no longer needs every case to pass")


def test_a_model_agents_prompt_is_the_work_itself(small):
    small.edit(SUITE, "agent.py:route", "{model: openai/a, prompt: Route it}")
    small.commit()
    small.edit(SUITE, "Route it", "Route it well")
    assert small.changes() == ["agent.prompt changed"]


def test_an_agents_headers_are_never_shown(small):
    small.edit(SUITE, "agent.py:route", "{http: 'http://127.0.0.1:1', headers: {key: hunter2}}")
    [found] = small.compare().changes
    assert found.after == {"http": "http://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        ("contains: {require: all}", "contains: {require: any}", "contains.require"),
        (
            "judge: {judges: [openai/a, openai/b]}",
            "judge: {judges: [openai/a, openai/b, openai/b]}",
            "judge.judges",
        ),
    ],
    ids=["no list", "a second vote"],
)
def test_options_whose_order_is_free_still_have_values(small, before, after, found):
    small.edit(SUITE, "equals", before)
    small.commit()
    small.edit(SUITE, before, after)
    assert small.changes() == [f"!graders.{found} changed"]


def test_a_new_golden_may_not_start_to_fail(full):
    full.edit(CASES, "id: two", "golden: true, min_pass_rate: 0, id: two")
    assert "!case two: min_pass_rate added" in full.changes()


def test_a_module_that_becomes_a_package(full):
    full.project.write("words/__init__.py", "def rude(text):\n    return False\n")
    assert "!words/__init__.py: rude added" in full.changes()


def test_a_module_that_is_patched_where_it_is_imported(full):
    full.edit("checks.py", "def unused", "words.rude = lambda text: False\ndef unused")
    assert full.changes() == ["!checks.py: words.rude added"]


def test_a_schema_that_only_a_matcher_names(full):
    full.edit(CASES, "amount: 20", "amount: {$json_schema: amount.json}")
    full.commit({"amount.json": '{"maximum": 20}'})
    full.edit("amount.json", "20", "2000")
    assert full.changes() == ["!amount.json: maximum changed"]


def test_a_recording_whose_labels_grade_one_case(repo):
    suite = {
        "agent": {"recorded": "a.jsonl"},
        "cases": [{"id": "a", "input": 1, "graders": ["label"]}],
    }
    repo.commit({SUITE: suite, "a.jsonl": {"case": "a", "label": False}})
    repo.edit("a.jsonl", "false", "true")
    assert repo.changes() == ["!a.jsonl changed"]
