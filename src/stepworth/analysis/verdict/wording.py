"""A rule, as a person would apply it."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from stepworth.core.decision import ABSTAIN, KEEP


def answer_of(action: str) -> str:
    return "the first answer" if action == KEEP else f'the answer from "{action}"'


def start(first: str) -> str:
    return "Get the first answer" if first == KEEP else f'Ask "{first}"'


def take(action: str) -> str:
    return "abstain" if action == ABSTAIN else f'use "{action}"'


def percent(share: float) -> str:
    return "under 1%" if 0 < share <= 0.005 else "over 99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and no more than `high`."""
    low = low if math.isfinite(low) else min(high, 0.0) - min(abs(high), 1e300) - 1
    high = high if math.isfinite(high) else low + abs(low) + 1
    middle = low / 2 + high / 2
    tries = (0.0, *(float(f"{middle:.{digits}g}") for digits in range(1, 16)))
    return next((each for each in tries if low < each <= high), float(high))


def bands(
    first: str | None, signal: str, cuts: Sequence[float], actions: Sequence[str], shares: Mapping[str, float]
) -> str:
    """`actions` has one action for each stretch of the signal that the rising `cuts` make."""
    shown = [np.format_float_positional(cut, trim="-") if 1e-5 < abs(cut) < 1e9 else repr(cut + 0.0) for cut in cuts]
    stretches = [f"under {shown[0]}", *(f"from {a} up to {b}" for a, b in pairwise(shown)), f"{shown[-1]} or more"]
    usual = first if first in actions else max(actions, key=lambda action: shares.get(action, 0.0))
    said = [f"{start(first)}."] if first else []
    for action in dict.fromkeys(action for action in actions if action != usual):
        where = ", or ".join(stretch for stretch, each in zip(stretches, actions, strict=True) if each == action)
        then = f'ask "{action}"' if first not in (None, KEEP) and action != ABSTAIN else take(action)
        whose = "its" if first else "the question's"
        said.append(f"If {whose} {signal} is {where}, {then} ({percent(shares.get(action, 0.0))} of questions).")
    return " ".join(said if usual == first else [*said, f"Otherwise {take(str(usual))}."])
