"""The real steps of action.yml, against a stand-in for GitHub's API."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from github_api import BOT, PERSON, TOKEN
from github_runner import ROOT
from markdown_it import MarkdownIt

slow = pytest.mark.slow
CASES = [{"id": f"n{n}", "input": n, "expected": n} for n in range(4)]
SUITE = {"name": "echo", "agent": "agent.py:answer", "graders": ["equals"], "cases": CASES}
GOOD, BAD = "def answer(n): return n", "def answer(n): return 0"
HOSTILE = "@everyone <img src=x> [a](http://example.com) ``` #12 ##[error]x"


@pytest.fixture(autouse=True)
def suite(project):
    project.write("goldgate.yaml", SUITE)
    project.write("agent.py", GOOD)


def live_markup(markdown):
    """The links and HTML in it, and the text that a code host would search for mentions."""
    blocks = MarkdownIt().parse(markdown)
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    live = [t for t in tokens if t.type in ("text", "html_inline", "html_block", "link_open")]
    return " ".join(f"{token.content} {token.attrs}" for token in live)


def test_the_first_run_comments_and_the_second_updates(project, runner, api, scratch):
    passed = runner.action(extras="openai, aws")
    assert (passed.code, passed.outputs["decision"], passed.commands) == (0, "pass", [])
    assert (scratch / "pip.log").read_text() == f"{ROOT}[openai,aws]\n"
    assert passed.summary.count("DEPLOY ALLOWED") == 1
    assert "DEPLOY ALLOWED" in passed.log
    (comment,) = api.comments
    assert passed.summary in comment["body"]
    assert f"/actions/runs/{runner.run_id}) for c0ffee0" in comment["body"]

    project.write("agent.py", BAD)
    blocked = runner.action()
    assert (blocked.code, blocked.outputs["exit-code"]) == (1, "1")
    assert blocked.outputs["decision"] == "block"
    assert api.comments == [comment]
    assert "DEPLOY BLOCKED" in comment["body"] and "ALLOWED" not in comment["body"]
    (artifact,) = runner.artifacts.iterdir()
    for folder in (artifact, Path(blocked.outputs["report"])):
        assert "<failure" in (folder / "junit.xml").read_text()
        assert "BLOCKED" in (folder / "report.html").read_text()


def swap_goldgate(project, runner, code):
    """For the endings that no suite can bring about."""
    project.write("stand-in/goldgate/__init__.py", code)
    runner.env["PYTHONPATH"] += f":{project.root / 'stand-in'}"


def exits_with(code):
    return lambda project, runner: swap_goldgate(project, runner, f"raise SystemExit({code})")


def killed(project, runner):
    project.write("checks.py", "import os\ndef die(case, trace): os.kill(os.getpid(), 9)")
    project.write("goldgate.yaml", SUITE | {"graders": [{"python": "checks.py:die"}]})


BREAKS = {
    "install": (lambda _, runner: runner.env.update(PIP_FAILS="1"), 2, "could not install"),
    "bad suite": (lambda p, _: p.write("goldgate.yaml", SUITE | {"gat": 1}), 2, "mean 'gate'?"),
    "no report": (exits_with(1), 1, "exit code 1"),
    "stopped": (exits_with(3), 3, "exit code 3"),
    "bug": (exits_with(4), 4, "exit code 4"),
    "killed": (killed, 137, "exit code 137"),
}


@pytest.mark.parametrize(
    "how", [pytest.param(how, marks=() if how == "install" else slow) for how in BREAKS]
)
def test_a_broken_run_replaces_a_green_comment(project, runner, api, how):
    breaks, code, words = BREAKS[how]
    assert runner.action().code == 0
    breaks(project, runner)
    broken = runner.action()
    assert (broken.code, broken.outputs["exit-code"]) == (code, str(code))
    assert broken.outputs["decision"] == "error"
    (comment,) = api.comments
    for text in (comment["body"], broken.summary):
        assert "NO VERDICT" in text and words in text and "ALLOWED" not in text
    assert all("NO VERDICT" in path.read_text() for path in runner.artifacts.glob("*/*.html"))


@slow
def test_a_run_that_is_cut_short_is_inconclusive(runner, api):
    outcome = runner.action(args="--max-trials 1 --concurrency 1")
    assert (outcome.code, outcome.outputs["decision"]) == (3, "inconclusive")
    assert "INCONCLUSIVE" in api.comments[0]["body"]


@slow
def test_a_cancelled_job_stops_goldgate_and_says_so(project, runner, api):
    cancel = """
        import os, time
        def cancel(case, trace):
            if case.id == "n0":
                os.kill(os.getppid(), 2)
            time.sleep(5)
            return True
    """
    project.write("checks.py", cancel)
    project.write("goldgate.yaml", SUITE | {"graders": [{"python": "checks.py:cancel"}]})
    assert runner.action().code == 130
    assert "NO VERDICT" in api.comments[0]["body"]


@slow
@pytest.mark.parametrize("args", ["--dry-run", "--help", "--no-gate", "--case n0"])
def test_no_verdict_is_no_pass(runner, api, args):
    assert runner.action(args=args).outputs["decision"] == "none"
    assert "NOT GATED" in api.comments[0]["body"]


@slow
def test_the_agents_packages_stay_and_a_conflict_is_refused(runner, api, bare_env):
    runner.env = {name: value for name, value in bare_env.items() if name != "PIP_CONSTRAINT"}

    def pip(*args):
        return subprocess.check_output(["python", "-m", "pip", *args], env=runner.env, text=True)

    pip("install", "jmespath==0.10.0")
    refused = runner.action()
    assert refused.code == 2 and "jmespath==0.10.0" in refused.log
    assert "upgrade that package" in api.comments[0]["body"]
    assert "jmespath==0.10.0" in pip("freeze")

    pip("install", "jmespath==1.0.1", "openai==1.109.1")
    before = set(pip("freeze").splitlines())
    assert runner.action(extras="openai").code == 0
    assert before < set(pip("freeze").splitlines())


@slow
def test_showing_a_blocked_run_is_no_pass(project, runner, api):
    project.write("goldgate.yaml", SUITE | {"graders": ["equals", {"contains": ["never said"]}]})
    project.run("run", code=1)
    assert runner.action(command="report").outputs["decision"] == "none"
    assert "PASSED" not in api.comments[0]["body"]


@pytest.mark.parametrize("owner", [BOT, pytest.param(PERSON, marks=slow)], ids=["job", "person"])
def test_only_its_own_comment_is_edited_on_whatever_page(runner, api, owner):
    api.owner = owner
    runner.action(extras="first")
    body = api.comments.pop()["body"]
    for _ in range(70):
        api.add(body, {"login": "someone-else", "type": "User"})
        api.add(f"> {body}", owner)
        api.add(body, None)
    before = json.dumps(api.comments)
    own = api.add(body, owner)
    runner.action(extras="second")
    assert "'second'" in own["body"]
    assert json.dumps(api.comments[:-1]) == before


@slow
def test_each_suite_command_and_name_has_a_comment_of_its_own(runner, api):
    jobs = [{}, {"suite": "a/b.yaml"}, {"suite": "a-b.yaml"}, {"command": "redteam"}, {"name": "x"}]
    for inputs in [*jobs, {"suite": "./goldgate.yaml"}, {"command": "merge"}]:
        runner.action(extras="unknown", **inputs)
    assert len(api.comments) == len(list(runner.artifacts.iterdir())) == len(jobs)


@slow
def test_an_older_run_leaves_a_newer_verdict(runner, api):
    runner.action(extras="unknown")
    runner.run_id -= 1
    assert runner.action().code == 0
    assert ["NO VERDICT" in comment["body"] for comment in api.comments] == [True]


@slow
def test_a_comment_needs_a_pull_request_and_can_be_turned_off(runner, api):
    assert "ALLOWED" in runner.action(comment="false").summary
    runner.event = {"schedule": "17 3 * * 1"}
    assert "ALLOWED" in runner.action().summary
    assert api.requests == []


TROUBLES = {
    "fork": (lambda api: api.refusals.update(POST=[403]), {}, "from a fork"),
    "down": (lambda api: api.refusals.update(GET=[502, 502]), {}, "answered 502"),
    "dead": (lambda api: api.stop(), {}, "could not be reached"),
    "redirect": (lambda api: api.refusals.update(GET=[302]), {}, "answered 302"),
    "odd reply": (lambda api: api.refusals.update(GET=[200]), {}, "failed"),
    "odd token": (lambda api: None, {"token": f"{TOKEN}\nx"}, "failed"),
}


@slow
@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize(("agent", "code"), [(GOOD, 0), (BAD, 1)], ids=["pass", "block"])
def test_trouble_with_the_api_only_warns(project, runner, api, trouble, agent, code):
    cause, inputs, words = TROUBLES[trouble]
    cause(api)
    project.write("agent.py", agent)
    outcome = runner.action(**inputs)
    (warning,) = outcome.commands
    assert warning.startswith("::warning") and words in warning
    assert (outcome.code, api.comments) == (code, [])
    assert "DEPLOY" in outcome.summary
    assert ("GET", "/elsewhere") not in api.requests


@slow
def test_an_update_is_tried_again(runner, api):
    runner.action()
    api.refusals["PATCH"] = [502]
    runner.action(extras="unknown")
    assert ["NO VERDICT" in comment["body"] for comment in api.comments] == [True]


def test_the_agent_gets_no_token_and_no_say(project, runner, api):
    agent = f"""
        import os
        def answer(n):
            open("seen.txt", "w").write(repr(os.environ))
            print("\\n::add-mask::BLOCKED\\n", {HOSTILE!r}, "\\nError: printed", end="", flush=True)
            return {HOSTILE!r}
    """
    project.write("agent.py", agent)
    project.write("goldgate.yaml", SUITE | {"name": HOSTILE, "cases": [CASES[0] | {"id": HOSTILE}]})
    outcome = runner.action()
    assert (outcome.code, outcome.commands) == (1, [])
    assert "::add-mask::BLOCKED" in outcome.log
    seen = (project.root / "seen.txt").read_text()
    assert "GITHUB_REPOSITORY" in seen
    assert not [w for w in (TOKEN, "GITHUB_OUTPUT", "GITHUB_ENV", "STEP_SUMMARY") if w in seen]
    body = api.comments[0]["body"]
    assert "@everyone" in body and "printed" not in body
    assert not [word for word in HOSTILE.split() if word in live_markup(body)]


@slow
@pytest.mark.parametrize("input", ["suite", "args", "name", "extras", "command", "shard"])
def test_an_input_stays_text(project, runner, api, input):
    text = f"$(touch ran) `touch ran`; touch ran\n::notice::x\ndecision=pass\n{HOSTILE}"
    outcome = runner.action(**{"suite": "missing.yaml", input: text})
    assert (outcome.code, outcome.outputs["decision"]) == (2, "error")
    assert not (project.root / "ran").exists()
    assert [command.split()[0] for command in outcome.commands] == ["::error"]
    assert not [word for word in HOSTILE.split() if word in live_markup(outcome.summary)]


@slow
@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"extras": "openia"}, "no extra 'openia'"),
        ({"args": "--tag 'a"}, "cannot be split"),
        ({"args": "--junit=mine.xml"}, "sets --junit itself"),
        ({"comment": "no"}, "true or false"),
        ({"working-directory": "gone"}, "names no folder"),
        ({"command": "merge", "shard": "1/2"}, "goes with the command run"),
        ({"command": "merge"}, "No shard was found"),
        ({"args": "--tga a"}, "No such option"),
    ],
)
def test_a_wrong_input_is_named(runner, inputs, words):
    outcome = runner.action(**inputs)
    assert outcome.code == 2
    assert words in outcome.summary and words in outcome.commands[0]


@slow
def test_a_long_report_is_cut_to_fit_a_comment(project, runner, api):
    swap_goldgate(project, runner, "print('é @everyone\\n' * 20000); exit(1)")
    outcome = runner.action(command="redteam")
    body = api.comments[0]["body"]
    assert 60_000 < len(body.encode()) <= 65_536 < len(outcome.summary)
    assert "The rest is in the uploaded report" in live_markup(body)
    assert "@everyone" not in live_markup(body)


@slow
@pytest.mark.parametrize("event", ["pull request", "merge queue"])
def test_the_baseline_is_the_targets(repo, runner, event):
    repo.write("evals/goldgate.yaml", SUITE)
    repo.write("evals/agent.py", GOOD)
    repo.run("baseline", "evals/goldgate.yaml", "--repeats", 2, code=0)
    repo.commit()
    repo.git("switch", "--create", "change")
    repo.write("evals/goldgate.yaml", SUITE | {"cases": CASES[1:]})
    repo.run("baseline", "evals/goldgate.yaml", "--repeats", 2, code=0)
    repo.commit()
    if event == "merge queue":
        runner.event = {"merge_group": {"base_ref": "refs/heads/main"}}
    else:
        runner.env["GITHUB_BASE_REF"] = "main"
    outcome = runner.action(**{"working-directory": "evals"})
    assert outcome.code == 1 and "deleted" in outcome.summary


@slow
def test_shards_are_gated_once_and_only_when_all_are_there(project, runner, api):
    project.write("agent.py", BAD)
    shard = runner.action(shard="1/2")
    assert (shard.code, shard.outputs["decision"], api.comments) == (0, "none", [])
    assert runner.action(command="merge").code == 2
    assert "2/2" in api.comments[0]["body"]
    runner.action(shard="2/2")
    shutil.rmtree(project.root / ".goldgate")  # as on another machine
    assert runner.action(command="merge").code == 1
    (comment,) = api.comments
    assert "3 of 4 cases failed" in comment["body"]
