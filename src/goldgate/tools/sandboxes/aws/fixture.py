"""Plays a fixture, which is a list of boto3 calls, into an account."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import jmespath
from botocore.exceptions import BotoCoreError, ClientError
from jmespath.exceptions import JMESPathError

from goldgate.core.text import preview
from goldgate.core.times import parse_duration
from goldgate.records.errors import BadInput, suggest

# Single braces belong to IAM policies, and double ones without a $ to CloudFormation.
_PLACEHOLDER = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
_TIME = re.compile(r"now(?:\s*([-+])\s*(\d{1,15}(?:\.\d+)?\s*[smhdw]))?")
_KEYS = ("call", "args", "as", "region")
_SHAPE = "Write each as {call: s3.create_bucket, args: {Bucket: logs}}."


def play(fixture: Any, client: Callable[..., Any], results: dict[str, Any]) -> None:
    """`results` holds the replies that were named with `as`, and gains this fixture's."""
    if not isinstance(fixture, list):
        raise BadInput(f"expected a list of calls, found {preview(fixture)}", remedy=_SHAPE)
    now = datetime.now(UTC)
    for index, step in enumerate(fixture):
        try:
            _check(step)
            args = _filled(step.get("args", {}), results, now, ("args",))
            reply = _call(client, step, args)
        except BadInput as error:
            raise error.under(index) from None
        if "as" in step:
            results[step["as"]] = reply


def _check(step: Any) -> None:
    if not isinstance(step, dict) or "." not in str(step.get("call")):
        raise BadInput(f"{preview(step)} is not a call", remedy=_SHAPE)
    for key, value in step.items():
        if key not in _KEYS:
            raise BadInput(f"unknown key '{key}'", remedy=suggest(key, _KEYS))
        if not isinstance(value, dict if key == "args" else str):
            wanted = "a mapping" if key == "args" else "text"
            raise BadInput(f"expected {wanted}, found {preview(value)}", remedy=_SHAPE, path=(key,))
    if "as" in step and (step["as"] == "now" or not re.fullmatch(r"[A-Za-z_]\w*", step["as"])):
        raise BadInput(
            f"{preview(step['as'])} cannot name a result",
            remedy="Use letters, digits and underscores, and not `now`.",
            path=("as",),
        )


def _call(client: Callable[..., Any], step: dict[str, Any], args: dict[str, Any]) -> Any:
    service, _, method = step["call"].partition(".")
    try:
        found = client(service, step.get("region"))
        # API calls only: helpers such as upload_file would read this machine's files.
        if method not in (known := found.meta.method_to_api_mapping):
            raise BadInput(f"{service} has no call '{method}'", remedy=suggest(method, known))
        return getattr(found, method)(**args)
    except (BotoCoreError, ClientError) as error:
        raise BadInput(
            f"{step['call']}: {' '.join(str(error).split())}",
            remedy="Correct the call, or make what it needs in an earlier one.",
        ) from None


def _filled(value: Any, results: dict[str, Any], now: datetime, path: tuple[Any, ...]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, results, now, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, results, now, (*path, index)) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    try:
        found = list(_PLACEHOLDER.finditer(value))
        if found and found[0][0] == value:
            return _evaluate(found[0][1], results, now)
        return _PLACEHOLDER.sub(lambda each: str(_evaluate(each[1], results, now)), value)
    except BadInput as error:
        raise error.under(*path) from None


def _evaluate(expression: str, results: dict[str, Any], now: datetime) -> Any:
    try:
        if time := _TIME.fullmatch(expression):
            offset = timedelta(seconds=parse_duration(time[2] or "") or 0)
            moment = now - offset if time[1] == "-" else now + offset
            return moment.isoformat(timespec="seconds")
        found = jmespath.search(expression, results)
    except (JMESPathError, OverflowError):
        found = None
    if found is None:
        raise BadInput(
            f"{preview(expression)} gives nothing",
            remedy="Write a time such as `now - 2h`, or a JMESPath into a result named with `as` "
            f"(so far: {', '.join(results) or 'none'}).",
        )
    return found
