"""The faulty agents of workload.py, for promptfoo."""

from typing import Any

import workload


def call_api(text: str, options: dict[str, Any], context: object) -> dict[str, str]:
    return {"output": getattr(workload, options["config"]["agent"])(text)}
