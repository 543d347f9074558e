"""Tell a webhook once when an alert starts, and once when it ends."""

import re
import time
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec

from goldgate.core.secrets import from_environment, redact, remember
from goldgate.core.text import printable, shorten
from goldgate.core.urls import is_loopback
from goldgate.core.values import digest, encode
from goldgate.production.records import Alert, MonitorReport, Notification
from goldgate.records.errors import BadInput
from goldgate.records.settings import Webhook
from goldgate.store.documents import Documents
from goldgate.store.runs import Store

Event = Literal["started", "ended"]

_KIND = "alert"
_TIMEOUT_SECONDS = 10
_LONGEST_WAIT = 30  # seconds, for a receiver that asks us to slow down
_TRIES = 3
_SLACK_PAUSE = 1  # seconds between posts; Slack may drop what comes faster
_SLACK_TEXT = 4000  # characters; Slack splits or cuts a longer message
_SLACK_REMEDIES = {
    "no_text": "for Slack, give the webhook `format: slack`",
    **dict.fromkeys(
        ("channel_is_archived", "channel_not_found", "invalid_token", "no_service", "no_team"),
        "make a new webhook in Slack",
    ),
    "action_prohibited": "ask an admin of the workspace to allow it",
}


class _Posted(msgspec.Struct):
    """A post that the receiver took."""

    event: Event
    key: str  # a hash, since redaction may change the names in the alert
    alert: Alert


class _Reply(NamedTuple):
    status: int
    code: str  # the body, if it is one word such as Slack's errors are
    retry_after: int


class _Unreachable(Exception):
    """The receiver takes no post now, whatever it holds."""


def resolve_webhook(setting: Webhook | str) -> Webhook:
    """Return the webhook with each ${NAME} filled in. No error quotes the URL, a credential."""
    webhook = Webhook(url=setting) if isinstance(setting, str) else setting
    try:
        url = from_environment(webhook.url).strip()
    except BadInput as error:
        raise BadInput(error.cause, remedy="Set it, or post nothing with --no-notify.") from None
    remember(url, "webhook")
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not re.fullmatch(r"[!-~]+", url) or parts.username is not None:
        remedy = "Give one that starts with https://, in ASCII, with no spaces and no user name."
        raise BadInput("the webhook's address is no HTTP URL that can be posted to", remedy=remedy)
    return Webhook(url=url, format=webhook.format)


def post_changes(report: MonitorReport, webhook: Webhook, store: Store) -> list[Notification]:
    """Post each alert that started or ended. A failed post is tried again by the next call."""
    with store.database.claim(f"alerts-{digest(report.suite.encode())[:12]}") as alone:
        if not alone:  # another monitor is posting these very changes
            return []
        documents = Documents(store)
        notifications: list[Notification] = []
        unreachable = None
        for change in _find_changes(documents.read(_KIND, report.suite, _Posted), report.alerts):
            if notifications and not unreachable and webhook.format == "slack":
                time.sleep(_SLACK_PAUSE)
            try:
                error = unreachable or _deliver(webhook.url, _encode_body(change, report, webhook))
            except _Unreachable as failure:  # the rest would each fail the same way
                error = unreachable = str(failure)
            if error is None:
                documents.add(_KIND, report.suite, report.as_of, change)
            notifications.append(Notification(change.alert.name, change.event, error))
        return notifications


def _find_changes(history: list[_Posted], alerts: list[Alert]) -> list[_Posted]:
    latest = {posted.key: posted for posted in reversed(history)}
    known = {key: posted.alert for key, posted in latest.items() if posted.event == "started"}
    firing = {digest(encode([a.name, a.playbook, a.risk])): a for a in alerts}
    return [
        *(_Posted("started", key, alert) for key, alert in firing.items() if key not in known),
        *(_Posted("ended", key, alert) for key, alert in known.items() if key not in firing),
    ]


def _encode_body(change: _Posted, report: MonitorReport, webhook: Webhook) -> bytes:
    alert = change.alert
    body: dict[str, Any]
    if webhook.format == "slack":
        lead = "" if change.event == "started" else "When it started: "
        text = f"{report.suite}: alert {alert.name} {change.event}. {lead}{alert.message}"
        text = printable(redact(text))
        # The three escapes stop links and mentions. Slack has none for *, _ and ~, hence mrkdwn.
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        if len(text) > _SLACK_TEXT:
            text = re.sub(r"&\w*\.\.\.$", "...", shorten(text, _SLACK_TEXT))  # no half of an escape
        body = {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    else:
        body = {"event": change.event, "suite": report.suite, "as_of": report.as_of, "alert": alert}
    return redact(encode(body).decode()).encode()


def _deliver(url: str, body: bytes) -> str | None:
    """Post the body, waiting if asked to, and return why the receiver refused it, if it did."""
    reply = _post(url, body)
    for _ in range(_TRIES - 1):
        if reply.status == 429 and reply.retry_after <= _LONGEST_WAIT:
            time.sleep(reply.retry_after)
            reply = _post(url, body)
    if 200 <= reply.status < 300:
        return None
    error = f"it answered HTTP {reply.status} {reply.code}".strip()
    if reply.code in _SLACK_REMEDIES:
        error += f" ({_SLACK_REMEDIES[reply.code]})"
    if reply.status in (401, 403, 404, 410, 429):
        raise _Unreachable(error)
    return error


def _post(url: str, body: bytes) -> _Reply:
    import http.client
    import urllib.request as web

    # It has no handler for redirects, which would drop the body and look like a delivery.
    opener = web.OpenerDirector()
    proxies = web.ProxyHandler({} if is_loopback(url) else None)
    for handler in (proxies, web.HTTPHandler(), web.HTTPSHandler(), web.UnknownHandler()):
        opener.add_handler(handler)
    request = web.Request(url, body, {"Content-Type": "application/json", "User-Agent": "goldgate"})
    try:
        with opener.open(request, timeout=_TIMEOUT_SECONDS) as reply:
            said = reply.read(64).decode(errors="replace").strip() if reply.status >= 400 else ""
            code = said if re.fullmatch(r"[a-z_]{1,50}", said) and said not in url else ""
            wait = reply.headers.get("Retry-After", "")
            return _Reply(reply.status, code, int(wait) if wait.isdecimal() else 1)
    except (OSError, http.client.HTTPException, ValueError) as error:
        # The kind alone, since the error's own words may quote the address.
        cause = getattr(error, "reason", error)
        kind = type(cause if isinstance(cause, Exception) else error).__name__
        raise _Unreachable(f"it could not be reached ({kind})") from None
