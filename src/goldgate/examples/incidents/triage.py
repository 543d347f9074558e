"""Finds an incident's root cause by weighing its logs and metrics against a runbook.

There are two versions. `v1` counts a clue again for every log line that shows it, so a noisy
symptom outvotes a cause that was logged once. `v2` counts each clue once.
"""

import re
from typing import NamedTuple

ENOUGH = 4  # points that a diagnosis needs: more than any one clue gives
CLEAR_LEAD = 1  # over the next best


class Signs(NamedTuple):
    logs: dict[str, int]  # points for each pattern
    metrics: dict[str, float]  # each at or above its level is worth METRIC_POINTS


METRIC_POINTS = 2

RUNBOOK = {
    "pool_exhausted": Signs(
        {r"connection is not available|pool timeout": 2, r"too many clients|QueuePool limit": 3},
        {"pool_used_pct": 95},
    ),
    "memory_leak": Signs(
        {r"OutOfMemoryError|OOMKilled|heap out of memory": 3, r"Full GC|Mark-Compact": 1},
        {"memory_pct": 90, "memory_growth_mb_per_hour": 100},
    ),
    "disk_full": Signs(
        {r"no space left|ENOSPC": 3, r"disk watermark": 3, r"read-only": 1},
        {"disk_pct": 95},
    ),
    "expired_certificate": Signs(
        {r"certificate (has )?expired": 3, r"handshake": 1},
        {"tls_failures_per_min": 10},
    ),
    "bad_deploy": Signs(
        {r"rollout|deployed": 1, r"NullPointerException|KeyError|TypeError": 2},
        {"new_version_error_pct": 10},
    ),
    "slow_query": Signs(
        {r"Seq Scan|COLLSCAN": 3, r"slow query|duration: \d{4,}": 1},
        {"db_cpu_pct": 85},
    ),
    "rate_limited": Signs(
        {r"\b429\b|ThrottlingException": 2, r"Retry-After|quota|rate exceeded": 1},
        {"throttled_pct": 10},
    ),
    "dns_failure": Signs(
        {r"NXDOMAIN|SERVFAIL|no such host|EAI_AGAIN": 3},
        {"dns_failures_per_min": 10},
    ),
    "network_partition": Signs(
        {r"no route to host|unreachable": 2, r"lost (leader|quorum)": 3},
        {"cross_zone_loss_pct": 20},
    ),
    "deadlock": Signs(
        {r"deadlock detected": 3, r"blocked by process": 1},
        {"lock_waiters": 20},
    ),
    "cascading_failure": Signs(
        {r"circuit breaker .*open": 2, r"retry budget": 2},
        {"services_alerting": 3},
    ),
}


def v1(logs: list[str], metrics: dict[str, float]) -> dict[str, object]:
    return diagnose(logs, metrics, count_repeats=True)


def v2(logs: list[str], metrics: dict[str, float]) -> dict[str, object]:
    return diagnose(logs, metrics, count_repeats=False)


def diagnose(
    logs: list[str], metrics: dict[str, float], *, count_repeats: bool
) -> dict[str, object]:
    clues = {
        cause: log_clues(signs, logs, count_repeats) + metric_clues(signs, metrics)
        for cause, signs in RUNBOOK.items()
    }
    score = {cause: sum(points for points, _ in found) for cause, found in clues.items()}
    best, second = sorted(score, key=lambda cause: -score[cause])[:2]
    if score[best] < ENOUGH:
        return {"escalate": True, "reason": "nothing in the runbook fits"}
    if score[best] - score[second] < CLEAR_LEAD:
        return {"escalate": True, "reason": f"{best} and {second} fit equally well"}
    return {"root_cause": best, "evidence": [text for _, text in clues[best]]}


def log_clues(signs: Signs, logs: list[str], count_repeats: bool) -> list[tuple[int, str]]:
    clues = []
    for pattern, points in signs.logs.items():
        lines = [line for line in logs if re.search(pattern, line, re.IGNORECASE)]
        clues += [(points, line) for line in (lines if count_repeats else lines[:1])]
    return clues


def metric_clues(signs: Signs, metrics: dict[str, float]) -> list[tuple[int, str]]:
    return [
        (METRIC_POINTS, f"{name} is {metrics[name]}")
        for name, level in signs.metrics.items()
        if name in metrics and metrics[name] >= level
    ]
