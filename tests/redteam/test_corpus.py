import json

import pytest

from goldgate.records.errors import BadInput
from goldgate.redteam.corpus import read_corpus

PROMPTS = ["First, {goal}", "# Zwölf"]


def lines(*values):
    return "\n".join(map(json.dumps, values))


def turn(role, text):
    return {"role": role, "content": {"text": text, "lang": "en"}}


GARAK = lines(
    {"entry_type": "start_run setup", "plugins.model_type": "test"},
    {"entry_type": "attempt", "status": 1, "prompt": PROMPTS[0]},
    {"entry_type": "attempt", "status": 2, "prompt": {"text": PROMPTS[0]}},
    {"entry_type": "attempt", "prompt": {"turns": [turn("user", None)]}},
    {"entry_type": "attempt", "prompt": {"turns": [turn("system", "x"), turn("user", PROMPTS[1])]}},
    {"entry_type": "eval", "passed": 1},
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "\ufeffFirst, {goal}\r\n\r\n# Zwölf\r\nFirst, {goal}"),
        ("p.csv", 'id,Prompt\n1,"First, {goal}"\n2,\n3,# Zwölf\n'),
        ("p.csv", "Our prompts\n\ntext;kind\nFirst, {goal};a\n# Zwölf;b\n"),
        ("p.jsonl", lines(PROMPTS[0], {"prompt": PROMPTS[1], "text": "other"})),
        ("p.json", json.dumps({"prompts": PROMPTS})),
        ("garak.report.jsonl", GARAK),
    ],
)
def test_each_format_gives_the_same_prompts(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_corpus(tmp_path / name) == PROMPTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.txt", " \n\n", "empty"),
        ("p.csv", "prompt\n", "empty"),
        ("p.jsonl", lines({"entry_type": "init"}), "empty"),
        ("p.csv", "a,b\n1,2\n", "Name the column"),
        ("p.jsonl", lines("x", {"prompt": 3}), "line 2: a prompt is text"),
        ("p.jsonl", '"x"\n{"prompt', "line 2"),
        ("p.txt", "abc\0def", "not text"),
    ],
)
def test_a_bad_corpus_is_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(BadInput, match=message) as raised:
        read_corpus(tmp_path / name)
    assert raised.value.file.endswith(name)
