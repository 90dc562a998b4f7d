"""Intervals that cover with few or unequal groups: leave each group out in turn, and use Student's t.

The degrees of freedom are Satterthwaite's, from how much the squared leave-one-out shifts vary. They fall to a
handful when a few groups, or a few rare events, carry all the variance, which is where a bootstrap is too sure.
Where groups are skewed, it reaches at least as far into their long tail as the first term of the
Cornish-Fisher expansion of t says. With equal groups and light, even tails this is the paired t interval.
"""

import numpy as np
import scipy  # it loads `special` on first use, which a stage that only bootstraps never pays for

from stepworth.analysis.stats.bootstrap import NO_SPREAD, SAME_VALUE, Estimate, Floats, without_interval

# A few groups often miss most of a long tail, and then show too little skew. Set by simulation, for 93% coverage
# at ten groups when one or two of them hold most of the effect.
_SKEW_DOUBLED_AT = 10  # groups


def left_out_sums(values: Floats) -> Floats:
    """Column sums of `values` (groups x columns) without each of its rows in turn."""
    return np.asarray(values.sum(axis=0) - values)


def jackknife_spread(value: float, left_out: Floats, groups: int) -> tuple[float, float]:
    """The standard error and its degrees of freedom, from the statistic without each group in turn."""
    squares = np.square(left_out[np.isfinite(left_out)] - value)
    total = float(squares.sum())
    if groups < 2 or total < NO_SPREAD**2:
        return 0.0, max(groups - 1, 1)
    unevenness = float(np.square(squares / total).sum()) - 1 / len(squares)
    return (total * (1 - 1 / len(squares))) ** 0.5, min(groups - 1, 2 / max(unevenness, NO_SPREAD))


def jackknife_estimate(
    value: float, left_out: Floats, *, groups: int, null: float = 0.0, confidence: float = 0.95
) -> Estimate:
    """The interval, and a two-sided p about `null`."""
    if bare := without_interval(value, groups):
        return bare
    error, freedom = jackknife_spread(value, left_out, groups)
    if not error:
        return Estimate(value=value, cannot_estimate=SAME_VALUE)
    shifts = value - left_out[np.isfinite(left_out)]
    skew = (1 + _SKEW_DOUBLED_AT / groups) * float(np.sum(shifts**3) / np.sum(shifts**2) ** 1.5) / 6
    t, plain = (scipy.special.stdtrit(df, (1 + confidence) / 2) for df in (freedom, groups - 1))
    low, high = (value + side * error * max(t, plain + side * skew * (2 * plain**2 + 1)) for side in (-1, 1))
    # p is the level at which the interval would just touch the null.
    lean, distance = max(0.0, np.sign(null - value) * skew), abs(value - null) / error
    beyond = max(0.0, distance - lean)
    touching = 2 * beyond / (1 + (1 + 8 * lean * beyond) ** 0.5)
    p = 2 * max(scipy.special.stdtr(freedom, -distance), scipy.special.stdtr(groups - 1, -touching))
    return Estimate(value=value, ci_low=low, ci_high=high, p=p)


def mean_estimate(values: Floats, *, confidence: float = 0.95) -> Estimate:
    """For the plain mean of one value a group."""
    groups = len(values)
    left_out = left_out_sums(values) / max(groups - 1, 1)
    return jackknife_estimate(
        float(values.mean()) if groups else np.nan, left_out, groups=groups, confidence=confidence
    )
