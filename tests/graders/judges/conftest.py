import pytest

import goldgate

JUDGES = {"judge", "rubric", "pairwise", "grounded", "citations"}


@pytest.fixture
def judged(vendor, tmp_path):
    """Runs a suite in process. Each judge named in `graders` is pointed at the stand-in."""

    def pointed(grader):
        if isinstance(grader, str) and grader in ("judge", "rubric", "pairwise"):
            grader = {grader: {}}
        if isinstance(grader, dict) and grader.keys() & JUDGES:
            [(kind, options)] = grader.items()
            model = {} if "judges" in options else {"model": "openai/grader"}
            return {kind: {**model, "base_url": vendor.url, **options}}
        return grader

    def run(*graders, answer="Paris", agent=None, cases=None, store=":memory:", **settings):
        suite = goldgate.Suite(
            agent=agent or (lambda question: answer),
            cases=cases or [{"id": "a", "input": "Capital of France?", "expected": "Paris"}],
            graders=list(map(pointed, graders)),
            **settings,
        )
        return suite.run(store=store)

    return run
