"""Charts as SVG. Widths are percentages, so a chart fits a phone and its text keeps its size."""

from collections.abc import Callable, Sequence
from itertools import groupby
from math import floor, log10
from typing import NamedTuple

from markupsafe import Markup

from goldgate.core.text import printable
from goldgate.metrics.catalog import format_metric, is_share, percent
from goldgate.records.results import Interval

_TOP, _BOTTOM, _HEIGHT = 22, 142, 166
_LEFT, _RIGHT = 16, 97  # in percent; the axis is labelled to the left


class Point(NamedTuple):
    label: str
    value: float | None  # an unknown value leaves a gap
    interval: Interval | None = None
    tone: str = "plain"  # good, bad or warn


def trend(metric: str, points: Sequence[Point], threshold: float | None = None) -> Markup:
    """Draw a metric over time, oldest first, with its intervals as a band."""
    known = [point for point in points if point.value is not None]
    if not known:
        return Markup('<p class="empty">No figures yet.</p>')
    values = [point.value or 0 for point in known] + [threshold or 0]
    highest = max(values + [point.interval[1] for point in known if point.interval])
    top = min(1, _round_up(highest)) if is_share(metric) else _round_up(highest)
    step = (_RIGHT - _LEFT) / max(1, len(points) - 1)
    first = _LEFT if len(points) > 1 else (_LEFT + _RIGHT) / 2
    placed = [(round(first + step * i, 2), point) for i, point in enumerate(points)]

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * max(0, min(1, value / top)), 1)

    last = format_metric(metric, known[-1].value or 0)
    parts = [
        _fill(
            '<svg class="chart" width="100%" height="{}" role="img" aria-label="{}">',
            _HEIGHT,
            f"{metric}: {format_metric(metric, known[0].value or 0)} at first, {last} at last",
        )
    ]
    for level in (0, top / 2, top):
        words = f"{level * 100:g}%" if is_share(metric) else format_metric(metric, level)
        parts += [_rule("grid-line", y(level)), _text(0, y(level) + 4, words if level else "0")]
    if threshold is not None:
        parts.append(_rule("threshold", y(threshold)))
    parts += _paths(placed, y)
    radius = 4 if len(points) < 20 else 3
    for x, point in placed:
        if point.value is not None:
            dot = '<circle class="{}" cx="{}%" cy="{}" r="{}"><title>{}</title></circle>'
            title = f"{point.label}: {format_metric(metric, point.value)}"
            parts.append(_fill(dot, point.tone, x, y(point.value), radius, title))
    parts.append(_text(_LEFT, _HEIGHT - 4, points[0].label))
    if len(points) > 1:
        parts.append(_text(_RIGHT, _HEIGHT - 4, points[-1].label, "end"))
    return Markup("").join([*parts, Markup("</svg>")])


def meter(share: float | None, interval: Interval | None = None) -> Markup:
    """Draw a share from 0 to 1 as a dot on a track, with its interval."""
    if share is None:
        return Markup("")
    low, high = interval or (share, share)
    return _fill(
        '<svg class="meter" width="100%" height="12" role="img" aria-label="{}">'
        '<rect class="track" y="4" width="100%" height="4" rx="2"/>'
        '<rect class="span" x="{:.1%}" y="2" width="{:.1%}" height="8" rx="4"/>'
        '<circle cx="{:.1%}" cy="6" r="4"/></svg>',
        *(percent(share), low, max(0, high - low), share),
    )


def change(difference: float, interval: Interval | None, margin: float) -> Markup:
    """Draw a change in accuracy with its interval, against the drop that the gate allows."""
    low, high = interval or (difference, difference)
    least, most = min(low, difference, -margin), max(high, difference, 0)
    width = (most - least) or 1

    def x(value: float) -> float:
        return round(12 + 76 * (value - least) / width, 2)

    words = f"margin {-margin * 100:g}"
    return _fill(
        '<svg class="chart change" width="100%" height="58" role="img" aria-label="{0}">'
        '<rect class="beyond" y="16" width="{1}%" height="26" rx="4"/>'
        '<line class="threshold" x1="{1}%" x2="{1}%" y1="14" y2="42"/>'
        '<line class="zero" x1="{2}%" x2="{2}%" y1="16" y2="44"/>'
        '<rect class="span" x="{3}%" y="25" width="{4}%" height="8" rx="4"/>'
        '<circle cx="{5}%" cy="29" r="6"/>'
        '<text x="{1}%" y="10" text-anchor="middle">{6}</text>'
        '<text x="{2}%" y="56" text-anchor="middle">no change</text></svg>',
        f"a change of {difference * 100:+.1f} points, {words}",
        *(x(-margin), x(0), x(low), round(x(high) - x(low), 2), x(difference), words),
    )


def period(start: float, length: float, whole: float) -> Markup:
    """Draw a stretch of time on a track that stands for the whole."""
    if not whole:
        return Markup("")
    return _fill(
        '<svg class="meter" width="100%" height="4" aria-hidden="true">'
        '<rect class="track" width="100%" height="4"/>'
        '<rect class="bar" x="{:.1%}" width="{:.1%}" height="4"/></svg>',
        *(min(0.98, start / whole), max(0.02, length / whole)),
    )


def bar(value: float, most: float) -> Markup:
    """Draw one row of a bar chart. The number belongs beside it."""
    return _fill(
        '<svg class="meter" width="100%" height="12" aria-hidden="true">'
        '<rect class="bar" width="{:.1%}" height="12" rx="3"/></svg>',
        value / most if most else 0,
    )


def _paths(placed: list[tuple[float, Point]], y: Callable[[float], float]) -> list[Markup]:
    opening = '<svg viewBox="0 0 100 {0}" height="{0}" preserveAspectRatio="none">'
    parts = [_fill(opening, _HEIGHT)]
    for unknown, group in groupby(placed, key=lambda pair: pair[1].value is None):
        if unknown:
            continue
        stretch = list(group)
        spans = [(x, point.interval) for x, point in stretch if point.interval]
        band = [(x, span[1]) for x, span in spans] + [(x, span[0]) for x, span in spans[::-1]]
        line = [(x, point.value or 0) for x, point in stretch]
        for shape, corners in (('polygon class="band"', band), ('polyline class="line"', line)):
            spelled = " ".join(f"{x},{y(value)}" for x, value in corners)
            parts.append(_fill(f'<{shape} points="{{}}"/>', spelled))
    return [*parts, Markup("</svg>")]


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    unit = 10.0 ** floor(log10(value))
    return next(unit * step for step in (1, 2, 3, 4, 6, 8, 10, 20) if unit * step >= value)


def _rule(kind: str, y: float) -> Markup:
    line = '<line class="{0}" x1="{1}%" x2="{2}%" y1="{3}" y2="{3}"/>'
    return _fill(line, kind, _LEFT, _RIGHT, y)


def _text(x: float, y: float, words: str, anchor: str = "start") -> Markup:
    return _fill('<text x="{}%" y="{}" text-anchor="{}">{}</text>', x, y, anchor, words)


def _fill(shape: str, *values: str | float) -> Markup:
    return Markup(shape).format(*(printable(v) if isinstance(v, str) else v for v in values))
