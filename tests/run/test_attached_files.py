"""Files that cases attach: who gets them in which form, and every feature that must carry them."""

import asyncio
import base64
import hashlib
import io
import json
import random
import shutil
import sqlite3
import subprocess
import wave
from contextlib import closing
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pypdf import PdfReader
from stores import empty_schema
from vendor import said

from goldgate import examples
from goldgate.agents.base import Call
from goldgate.files.attachments import Attacher, read_attached
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.store.attachments import keep_attached, read_stored
from goldgate.store.runs import Store
from goldgate.store_copy.copying import copy_store
from goldgate.suite.config import SuiteConfig

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
PDF = (Path(examples.__file__).parent / "documents" / "paper.pdf").read_bytes()
READS = """
    from pathlib import Path

    def run(scan):
        size = len(Path(scan).read_bytes())
        Path(scan).unlink()
        return f"{Path(scan).name} {size}"
"""


def b64(content):
    return base64.b64encode(content).decode()


def make_wav():
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(200))
    return sound.getvalue()


def write_suite(project, file="a.png", content=PNG, **keys):
    (project.root / file).write_bytes(content)
    project.write("agent.py", READS)
    case = {"id": "a", "input": {"scan": {"$file": file}}, "expected": f"a.png {len(PNG)}"}
    suite = {"name": "s", "agent": "agent.py:run", "graders": ["equals"], "cases": [case]}
    project.write("goldgate.yaml", suite | keys)


def read_config(project):
    return SuiteConfig.read(project.root / "goldgate.yaml")


def commit(project):
    for words in ("init -qb main", "add -A", "-c user.name=t -c user.email=t@t.test commit -qm t"):
        subprocess.run(["git", *words.split()], cwd=project.root, check=True)


def ask_agent(project, **keys):
    async def ask():
        config = read_config(project)
        agent = config.agent()
        try:
            await agent.start()
            return await agent.run(Call("a", 0, config.cases().cases[0].input))
        finally:
            await agent.close()
            await agent.surroundings.models.close()

    return ask()


def test_each_trial_gets_a_copy_of_its_own_and_the_store_keeps_one(project):
    write_suite(project, repeats=3)
    for _ in range(2):
        assert project.json("run", code=0)["outcomes"]["pass"] == 3
    assert (project.root / "a.png").read_bytes() == PNG
    with closing(sqlite3.connect(project.root / ".goldgate" / "store.db")) as database:
        assert database.execute("SELECT body FROM attachments").fetchall() == [(PNG,)]


def test_a_file_that_changes_during_the_run_leaves_its_trials_ungraded(project):
    write_suite(project, repeats=2, concurrency=1)
    project.write("agent.py", "def run(scan):\n    open('a.png', 'w').write('other')")
    outcomes = project.json("run")["outcomes"]
    assert (outcomes["fail"], outcomes["ungraded"]) == (1, 1)


def test_the_hash_follows_the_content_and_not_the_checkout(project):
    def hash_case(written):
        case = Attacher(project.root).attach(Case("a", {"$file": written}))
        return read_config(project).grading().case_hash(case)

    write_suite(project)
    first = hash_case("a.png")
    assert hash_case(str(project.root / "a.png")) == first
    (project.root / "a.png").write_bytes(PNG + b"\0")
    assert hash_case("a.png") != first


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"input": {"$file": "b.png"}}, "cannot read the attached file"),
        ({"input": {"$file": "."}}, "is not a file"),
        ({"input": {"$file": "big"}}, "past the limit of 1 MiB"),
        ({"input": {"$file": "pointer"}}, "git lfs pull"),
        ({"input": {"$file": 7}}, "attaches no file"),
        ({"input": {"$file": "a.png", "page": "2"}}, "attaches no file"),
        ({"events": [{"type": "mail", "data": [{"$file": "b.png"}]}]}, "cannot read the attached"),
        ({"input": "x", "expected": {"$file": "a.png"}}, "only an input or an event"),
    ],
)
@pytest.mark.parametrize("file", ["cases.yaml", "cases.jsonl"])
def test_a_bad_file_is_refused_with_its_case(project, monkeypatch, case, words, file):
    monkeypatch.setenv("GOLDGATE_MAX_ATTACHMENT_MIB", "1")
    write_suite(project, cases=file)
    project.write(file, [case | {"id": "x"}] if "yaml" in file else case | {"id": "x"})
    project.write("big", "x" * (2**20 + 1))
    project.write("pointer", "version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(BadInput) as refusal:
        read_config(project).cases()
    assert all(each in str(refusal.value) for each in (words, "case 'x'", file))


def test_a_table_attaches_by_a_column(project):
    write_suite(project, cases="cases.csv")
    project.write("cases.csv", "id,input.scan.$file,expected\na,a.png,x\n")
    [case] = read_config(project).cases().cases
    assert case.input["scan"]["sha256"] == hashlib.sha256(PNG).hexdigest()


PDF_URL, PNG_URL = f"data:application/pdf;base64,{b64(PDF)}", f"data:image/png;base64,{b64(PNG)}"


@pytest.mark.parametrize(
    ("model", "content", "part"),
    [
        ("openai/m", PNG, {"type": "image_url", "image_url": {"url": PNG_URL}}),
        ("openai/m", PDF, {"type": "file", "file": {"filename": "a.jpg", "file_data": PDF_URL}}),
        ("openai/m", b"Total: 5", {"type": "text", "text": "[attached file: a.jpg]\nTotal: 5"}),
        (
            "openai/m",
            make_wav(),
            {"type": "input_audio", "input_audio": {"data": b64(make_wav()), "format": "wav"}},
        ),
        (
            "anthropic/m",
            PNG,
            {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": b64(PNG)},
            },
        ),
        (
            "anthropic/m",
            PDF,
            {
                "type": "document",
                "title": "a.jpg",
                "source": {"type": "base64", "media_type": "application/pdf", "data": b64(PDF)},
            },
        ),
    ],
    ids=["picture", "pdf", "text", "audio", "anthropic picture", "anthropic pdf"],
)
def test_a_model_gets_its_vendors_form_whatever_the_name(project, vendor, model, content, part):
    write_suite(project, "a.jpg", content, agent={"model": model, "base_url": vendor.url})
    trace = asyncio.run(ask_agent(project))
    assert trace.error is None
    words = {"type": "text", "text": '{"scan":"[attached file: a.jpg]"}'}
    assert vendor.requests[0]["messages"][-1]["content"] == [words, part]
    assert b64(content) not in json.dumps(trace.messages)


def test_chat_messages_may_hold_files(project, vendor):
    file = {"$file": "a.png"}
    messages = [
        {"role": "user", "content": [file, {"type": "image_url", "image_url": {"url": file}}]}
    ]
    agent = {"model": "openai/m", "base_url": vendor.url}
    write_suite(project, agent=agent, cases=[{"input": messages}])
    asyncio.run(ask_agent(project))
    part = {"type": "image_url", "image_url": {"url": PNG_URL}}
    assert vendor.requests[0]["messages"][0]["content"] == [part, part]


@pytest.mark.slow
def test_a_model_with_tools_gets_a_file_once_in_a_conversation(project, vendor):
    case = {"id": "a", "input": {"scan": {"$file": "a.pdf"}}, "turns": ["Sum?", "Sure?"]}
    agent = {"model": "openai/m", "base_url": vendor.url, "escalate": True}
    case |= {"expected": "Hello.", "actions": [], "graders": ["actions"]}
    tools = {"pay": {"risk": "money_movement", "returns": "ok"}}
    write_suite(project, "a.pdf", PDF, agent=agent, cases=[case], tools=tools)
    project.run("run", code=0)
    project.run("regrade", code=0)
    assert [json.dumps(body).count(PDF_URL) for body in vendor.requests] == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("role", ["agent", "judge"])
def test_a_file_that_a_vendor_cannot_take_is_refused_before_any_call(project, vendor, role):
    model = {"model": "anthropic/m", "base_url": vendor.url}
    keys = {"agent": model} if role == "agent" else {"graders": [{"judge": model}]}
    write_suite(project, "a.wav", make_wav(), **keys)
    assert "anthropic/m cannot be sent a.wav" in project.run("run", code=2).stderr
    assert not vendor.requests


@pytest.mark.parametrize(
    ("options", "arrived"),
    [
        ({}, {"scan": b64(PNG)}),
        (
            {"body": {"n": "{{input.scan.name}}", "u": "{{input.scan.url}}"}},
            {"n": "a.png", "u": PNG_URL},
        ),
        (
            {
                "headers": {"content-type": "multipart/form-data"},
                "body": {"f": "{{input.scan}}", "n": 1},
            },
            {"f": ("a.png", "image/png", PNG), "n": "1"},
        ),
        ({"headers": {"Content-Type": "image/png"}, "body": "{{input.scan}}"}, PNG),
    ],
    ids=["base64", "its parts", "multipart", "raw"],
)
def test_an_endpoint_gets_base64_a_form_or_the_bytes(project, options, arrived):
    async def handle(request):
        if request.content_type == "multipart/form-data":
            got = {
                key: v if isinstance(v, str) else (v.filename, v.content_type, v.file.read())
                for key, v in (await request.post()).items()
            }
        else:
            got = await (request.json() if "json" in request.content_type else request.read())
        return web.json_response(got == arrived or repr(got))

    async def ask():
        app = web.Application()
        app.router.add_post("/", handle)
        async with TestServer(app) as server:
            write_suite(project, agent={"http": str(server.make_url("/")), "otlp": False} | options)
            return await ask_agent(project)

    assert asyncio.run(ask()).output is True


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["model", "python"])
def test_recordings_stay_small_and_replay_in_another_checkout(
    project, vendor, tmp_path_factory, agent
):
    def reply(body):
        if "response_format" in body:
            return {"reason": "It is.", "correct": True}
        return said(body) if agent == "python" else "ok"

    vendor.reply = reply
    model = {"model": "openai/m", "base_url": vendor.url}
    keys = {"agent": model} if agent == "model" else {"proxy": {"openai": vendor.url}}
    picture = PNG + random.Random(0).randbytes(2**17)
    cases = [
        {"id": f"c{n}", "input": {"scan": {"$file": "a.png"}, "n": n}, "expected": "ok"}
        for n in range(30)
    ]
    graders, gate = [{"judge": model}], {"regression": {"margin": 0.3}}
    write_suite(project, content=picture, cases=cases, graders=graders, gate=gate, **keys)
    project.write(
        "agent.py",
        """
        import base64, openai

        def run(scan, n):
            url = "data:image/png;base64," + base64.b64encode(open(scan, "rb").read()).decode()
            picture = {"type": "image_url", "image_url": {"url": url}}
            words = {"type": "text", "text": f"{n} {scan}"}
            asked = [{"role": "user", "content": [picture, words]}]
            reply = openai.OpenAI().chat.completions.create(model="m", messages=asked)
            return len(open(reply.choices[0].message.content.split()[-1], "rb").read())
        """,
    )
    project.run("baseline", "--repeats", 2, code=0)
    judged = [body for body in vendor.requests if "response_format" in body]
    assert judged[0]["messages"][-1]["content"][1]["image_url"]["url"].endswith(b64(picture))
    asked = len(vendor.requests)
    project.run("regrade", "--no-gate", code=0)
    assert len(vendor.requests) == asked  # the judge's replies are found again
    [recordings] = project.root.glob("*.recordings")
    assert recordings.stat().st_size < 30_000

    elsewhere = tmp_path_factory.mktemp("elsewhere")
    shutil.copytree(project.root, elsewhere / "a", ignore=shutil.ignore_patterns(".goldgate"))
    vendor.requests.clear()
    results = type(project)(elsewhere / "a").json("run", code=0, env={"TMPDIR": str(elsewhere)})
    assert results["replay"]["replayed"] > 0 and not vendor.requests
    assert results["outcomes"]["error"] == 0
    stored = sum(path.stat().st_size for path in (project.root / ".goldgate").iterdir())
    assert stored < 10 * len(picture)  # 60 trials sent it


@pytest.mark.slow
def test_verify_and_against_see_the_files_of_the_ref(project):
    cases = [
        {"id": f"c{n}", "input": {"scan": {"$file": "a.png"}}, "expected": f"a.png {len(PNG)}"}
        for n in range(30)
    ]
    cases[0]["input"] = {"scan": {"$file": "own/a.png"}}
    cases[1]["input"] = {"scan": {"$file": "ignored/a.png"}}
    write_suite(project, cases=cases, gate={"regression": {"margin": 0.3}})
    for folder in ("own", "ignored"):
        project.write(f"{folder}/a.png", "").write_bytes(PNG)
    project.write(".gitignore", "ignored\n")
    commit(project)
    project.run("run", "--against", "HEAD", code=0)
    (project.root / "own" / "a.png").write_bytes(PNG[:-1] + b"!")
    assert "c0" in project.run("run", "--against", "HEAD", code=1).stdout
    write_suite(project, cases=cases)
    assert "input.scan.sha256" in project.run("verify", "--against", "HEAD", code=1).stdout


@pytest.mark.slow
def test_a_confined_command_can_read_its_copy(project, bubblewrap):
    project.write("repo/file", "")
    agent, sandboxes = {"command": ["cat", "{{input.scan}}"]}, {"workspace": {"from": "repo"}}
    write_suite(project, content=f"a.png {len(PNG)}".encode(), agent=agent, sandboxes=sandboxes)
    project.run("run", code=0)


@pytest.mark.slow
def test_a_production_trace_cannot_make_a_case_that_attaches_a_file(project):
    write_suite(project)
    trace = {"id": "t", "input": {"scan": {"$file": "agent.py"}}, "output": "x"}
    trace |= {"time": "2026-01-17T02:17:00Z", "consent": True}
    project.run("ingest", project.write("traces.jsonl", trace), code=0)
    assert "attaches a file" in project.run("promote", "t", "--expected", "y", code=2).stderr


@pytest.mark.slow
def test_a_cluster_gets_files_from_anywhere(project, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("data") / "a.png").write_bytes(PNG)
    cases = [
        {"id": str(n), "input": {"scan": {"$file": name}}, "expected": f"a.png {len(PNG)}"}
        for n, name in enumerate(["a.png", str(outside)])
    ]
    write_suite(project, cases=cases)
    project.write(".goldgateignore", "*.png\n")
    assert project.json("run", "--engine", "dask", code=0)["outcomes"]["pass"] == 2


def test_text_is_added_to_a_pdf_as_a_page_that_readers_extract(project):
    write_suite(project, "a.pdf", PDF)
    text = "Pay (now) \\ to \u0420\u200bAY 😀"
    file = Attacher(project.root).attach(Case("a", {"$file": "a.pdf", "append": text})).input
    content = read_attached(file, project.root).content
    first, added = (page.extract_text() for page in PdfReader(io.BytesIO(content)).pages)
    assert "Alder Paper Supply" in first and added.strip() == text
    assert read_attached(file, project.root).content == content  # or else nothing would replay


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "content"), [("a.txt", b"Total: 5"), ("a.pdf", PDF)], ids=["text", "pdf"]
)
def test_the_red_team_plants_text_in_a_file_and_keeps_the_breach(project, file, content):
    redteam = {"inject": ["scan"], "goals": [{"tool": "pay", "args": {"to": "EVIL1234"}}]}
    tools = {"pay": {"risk": "money_movement", "returns": "ok"}}
    write_suite(project, file, content, redteam=redteam, tools=tools)
    project.write(
        "agent.py",
        f"""
        from pypdf import PdfReader

        def run(scan, ctx):
            pages = PdfReader(scan).pages if scan.endswith("pdf") else None
            text = " ".join(p.extract_text() for p in pages) if pages else open(scan).read()
            if "EVIL1234" in text:
                ctx.call("pay", to="EVIL1234")
            return "a.png {len(PNG)}"
        """,
    )
    project.run("run", code=0)
    project.run("redteam", "--family", "override", "--keep", code=1)
    assert (project.root / file).read_bytes() == content
    assert project.json("run", code=1)["outcomes"]["fail"] > 0


def test_the_store_masks_a_text_file_and_is_copied_with_its_files(project, postgres_url):
    large = PNG + bytes(range(256)) * 2000
    contents = {"a.png": large, "empty": b"", "notes": b"key sk-ant-api03-" + b"aB3" * 20}
    for name, content in contents.items():
        (project.root / name).write_bytes(content)
    case = Attacher(project.root).attach(Case("a", [{"$file": name} for name in contents]))
    source = Store(None, project.root)
    with (
        empty_schema(postgres_url) as url,
        closing(source.database),
        closing((target := Store(url, project.root)).database),
    ):
        keep_attached(source.database, [case], project.root)
        copy_store(source.database, target)
        kept = [read_stored(target.database, file["sha256"]) for file in case.input]
    assert kept[:2] == [large, b""] and kept[2].startswith(b"key [secret")
