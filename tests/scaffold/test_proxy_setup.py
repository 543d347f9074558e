"""`init` turns the proxy on for a project that uses a known SDK."""

import pytest
import yaml

from goldgate.records.tools import PROXIED_VENDORS
from goldgate.scaffold.sdks import advise_proxy

OPENAI = {"openai": "https://api.openai.com/v1"}
ANTHROPIC = {"anthropic": "https://api.anthropic.com"}
OWN = {"openai": "${OPENAI_BASE_URL}"}


@pytest.fixture(autouse=True)
def no_addresses(monkeypatch):
    for vendor in PROXIED_VENDORS.values():
        monkeypatch.delenv(vendor.address_variable, raising=False)


@pytest.mark.parametrize(
    ("files", "proxy"),
    [
        ({"bot/a.py": "from openai import OpenAI"}, OPENAI),
        ({"a.ts": "import Anthropic from '@anthropic-ai/sdk';"}, ANTHROPIC),
        ({"requirements.txt": "click\nlangchain-openai>=1\nanthropic"}, OPENAI | ANTHROPIC),
        ({"pyproject.toml": '[project]\ndependencies = ["click", "openai"]'}, OPENAI),
        (
            {"a.py": "from google import genai"},
            {"gemini": "https://generativelanguage.googleapis.com"},
        ),
        (
            {"a.py": "from openai import AzureOpenAI"},
            OPENAI | {"azure": "${AZURE_OPENAI_ENDPOINT}"},
        ),
        ({"a.py": "import openai", ".env": "OPENAI_BASE_URL=http://localhost:1"}, OWN),
        ({"a.py": "import openai, os\nurl = os.getenv('OPENAI_BASE_URL', 'ours')"}, OWN),
        ({"a.py": "from anthropic import AnthropicBedrock"}, None),
        ({"a.py": "import openai\nimport groq"}, None),
        ({"a.py": "# We left openai.\nimport openai_like", ".venv/b.py": "import openai"}, None),
    ],
)
def test_the_proxy_names_the_servers_that_the_code_calls(project, files, proxy):
    for name, text in files.items():
        project.write(name, text)
    line, _ = advise_proxy(project.root, project.root / "evals")
    assert (line and yaml.safe_load(line)["proxy"]) == proxy


@pytest.mark.slow
def test_a_new_suite_gets_the_proxy_and_an_old_one_a_note(repo, monkeypatch):
    repo.write("bot.py", "import openai")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    repo.run("init", "evals", "--ci", "github", code=0)
    assert yaml.safe_load((repo.root / "evals/goldgate.yaml").read_text())["proxy"] == OWN
    workflow = (repo.root / ".github/workflows/goldgate-evals-gate.yml").read_text()
    assert "secrets.OPENAI_API_KEY" in workflow and "secrets.OPENAI_BASE_URL" in workflow
    repo.run("run", "evals/goldgate.yaml", code=0)

    repo.write("old/goldgate.yaml", {"agent": "a.py:f", "cases": [{"id": "a", "input": 1}]})
    assert "proxy: {openai:" in repo.json("init", "old", "--ci", "github", code=0)["notes"][0]
