"""The results page."""

import tomllib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from importlib import resources
from itertools import product
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from stepworth.analysis.outcomes.table import POOLED
from stepworth.core.decision import expected_utility
from stepworth.core.records import validate
from stepworth.report import formats
from stepworth.report.findings.judging import COMMONEST_CHOICE, NEARLY_ALWAYS, Finding, describe
from stepworth.report.metric import Metric

GRID, STUDY_GRID = "grid", "grid_published_actions"


def read_findings(path: Path) -> dict[str, list[Finding]]:
    """By study."""
    return validate(tomllib.loads(path.read_text("utf-8")), dict[str, list[Finding]], str(path))


def commonest_choices(signals: pd.DataFrame) -> Metric:
    """For each model, the share of its stated choices on held-out tasks, under every card, that are the commonest."""
    heldout = signals[signals["split"] == "heldout"]
    stated = heldout.melt("model", [name for name in signals.columns if name.startswith("choice_")]).dropna()
    shares = {model: own.value_counts(normalize=True).max() for model, own in stated.groupby("model")["value"]}
    return Metric((COMMONEST_CHOICE,), shares)


def _beats_abstaining(metrics: Mapping[str, Metric], cost: Mapping[str, Any]) -> list[bool]:
    """For each of the study's settings, where the verdict is one action that has an assigned cost."""
    action = metrics["verdict"].get("action").raw
    fixed = metrics["policies"]["scores"][GRID][POOLED]["policies"].get(f"always_{action}")
    if not fixed or not isinstance(cost["actions"], dict):
        return []
    accuracy, price = fixed["accuracy"].value or 0, cost["actions"].get(action, 0)
    settings = product(cost["wrong"], cost["abstain"], cost["multipliers"])
    return [expected_utility(accuracy, wrong=wrong, cost=times * price) > abstain for wrong, abstain, times in settings]


def results_page(
    findings: Mapping[str, list[Finding]],
    metrics: Mapping[str, Metric],
    reasons: Mapping[str, Mapping[str, Sequence[str]]],
    params: Mapping[str, Any],
) -> str:
    """`reasons` has, for each file of held-out results, what `changed` since the lock."""
    by_change = defaultdict[tuple[str, ...], list[str]](list)
    for name, each in sorted(reasons.items()):
        by_change[tuple(each["changed"])].append(name)
    grids = [STUDY_GRID, GRID] if STUDY_GRID in metrics["policies"]["scores"] else [GRID]
    for file in metrics.keys() & {"policies", "probes"}:
        # A study with no delegate has one grid, which is the published study's.
        scores = metrics[file].raw.get("scores", {})
        scores.setdefault(STUDY_GRID, scores.get(GRID))
    judged = {study: [(each, each.judge(metrics)) for each in own] for study, own in findings.items()}
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, keep_trailing_newline=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["minus"] = lambda number: str(number).replace("-", "\u2212")
    environment.filters["show"] = lambda metric, unit: describe([metric], getattr(formats, unit))
    template = resources.files(__package__).joinpath("results.md.j2").read_text("utf-8")
    return environment.from_string(template).render(
        judged=judged,
        counts={study: Counter(result.verdict for _, result in own) for study, own in judged.items()},
        metrics=metrics,
        by_change=sorted(by_change.items(), key=lambda item: len(item[0])),
        grids=grids,
        beats_abstaining=_beats_abstaining(metrics, params["cost"]),
        NEARLY_ALWAYS=NEARLY_ALWAYS,
        params=params,
        POOLED=POOLED,
    )
