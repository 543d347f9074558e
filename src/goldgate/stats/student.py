"""Student's t distribution."""

from math import atan, cos, pi, sin, sqrt

_AS_GOOD_AS_NORMAL = 2000


def t_upper_tail(t: float, freedom: float) -> float:
    """By the series for whole degrees of freedom. Rounding them down errs on the high side."""
    whole = max(1, min(int(freedom), _AS_GOOD_AS_NORMAL))
    angle = atan(t / sqrt(whole))
    odd = whole % 2
    term, total = cos(angle) if odd else 1.0, 0.0
    for step in range(1 + odd, whole, 2):
        total += term
        term *= cos(angle) ** 2 * step / (step + 1)
    inside = 2 / pi * (angle + sin(angle) * total) if odd else sin(angle) * total
    return max(0.0, (1 - inside) / 2)
