import os

import pytest


@pytest.fixture(scope="session")
def model_url():
    """Also the sign that this machine may download models."""
    url = os.environ.get("GOLDGATE_TEST_MODEL_URL")
    if not url:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("there is no real model to test on; in bash: source .ci/model.sh")
    return url


@pytest.fixture
def served(model_url):
    """The served model, as a suite names it. Its replies are short, since they take CPU time."""
    return {
        "model": "openai/HuggingFaceTB/SmolLM2-135M-Instruct",
        "base_url": model_url,
        "temperature": 0,
        "max_tokens": 16,
    }
