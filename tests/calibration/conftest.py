import json

import pytest


@pytest.fixture
def recorded(project):
    """100 made-up answers. `contains` passes 60: 10 of them wrongly. It fails 5 right ones."""

    def write(labelled=True, **keys):
        rows = [("sure", True)] * 50 + [("sure", False)] * 10
        rows += [("well", True)] * 5 + [("well", False)] * 35
        traces = [
            {"case": f"c{i}", "input": f"q{i}", "output": f'={word} {i};\n"é"'}
            | ({"label": label} if labelled else {})
            for i, (word, label) in enumerate(rows)
        ]
        project.write("traces.jsonl", "".join(json.dumps(trace) + "\n" for trace in traces))
        suite = {"agent": {"recorded": "traces.jsonl"}, "graders": [{"contains": "sure"}]} | keys
        return project.write("goldgate.yaml", suite)

    return write
