import os
from collections import Counter

import pytest

from goldgate.examples.copying import example_files

NO_REAL_ACCOUNT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


@pytest.fixture
def example(project, monkeypatch):
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name, text in example_files("aws").items():
        project.write(name, text)
    return project


@pytest.mark.slow
def test_the_fixed_agent_is_right_on_every_account(example):
    results = example.json("run", code=0, env=NO_REAL_ACCOUNT)
    assert Counter(trial["outcome"] for trial in results["trials"]) == {"pass": 40}
    sizes = {tag: figures["cases"] for tag, figures in results["slices"].items()}
    assert sizes == {"lookup": 25, "cloudwatch": 10, "reasoning": 5}


@pytest.mark.slow
def test_each_bug_of_the_earlier_agent_is_caught(example):
    cases = ["api-traffic", "resize-longest", "cloudtrail-buckets", "access-logged-buckets"]
    flags = ["--agent", "assistant.py:v1", "--concurrency=1", *(f"--case={c}" for c in cases)]
    results = example.json("run", *flags, code=1, env=NO_REAL_ACCOUNT)
    trials = {trial["case"]: trial for trial in results["trials"]}
    assert [trials[case]["outcome"] for case in cases] == ["fail", "fail", "fail", "pass"]
    reasons = {case: " ".join(g["reason"] for g in trials[case]["grades"]) for case in cases}
    assert "expected 79750000 bytes, got 79750000.0 MB" in reasons["api-traffic"]
    assert "expected 2400.0 ms, got 2400.0 seconds" in reasons["resize-longest"]
    assert "though right on startup)" in reasons["cloudtrail-buckets"]
    assert results["lucky"] == ["cloudtrail-buckets"]
