"""metrics/summary.json: the few results that `dvc metrics` and `dvc exp show` print.

An interval is one short text beside its value, since DVC gives every leaf a row or a column of its own.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from stepworth.analysis.outcomes.table import POOLED
from stepworth.report.metric import Metric

SUMMARY = "summary"
DECIMALS = 4
_GRID_POLICIES = ("lookup", "router_full", "router_tokens")
_PROBES = ("p_true", "bundle", "answer_states")


def advice(metrics: Mapping[str, Metric]) -> str | None:
    """The verdict in a few words, such as "always calculator"."""
    if not (verdict := metrics.get("verdict")):
        return None
    label = _chosen(verdict).get("label").raw
    return str(verdict["verdict"].raw if verdict["verdict"].raw == "not_enough_data" or not label else label)


def headlines(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    """By their dotted names in the summary. Each still knows its name in the full results."""
    return {name: metric for name, metric in _candidates(metrics) if metric.value is not None}


def _chosen(verdict: Metric) -> Metric:
    return verdict.get("policies").get(verdict.get("policy").raw or "")


def _candidates(metrics: Mapping[str, Metric]) -> Iterator[tuple[str, Metric]]:
    verdict, effects, policies, probes, controllers = (
        metrics.get(name) or Metric((name,), None)
        for name in ("verdict", "effects", "policies", "probes", "controllers")
    )
    chosen, by_utility = _chosen(verdict), verdict.get("goal").raw == "utility"
    if chosen:
        # The baseline gains nothing over itself, and has no such entry.
        nothing = Metric(chosen.path, 0.0)
        if by_utility:
            yield "verdict.gain", chosen.get("gain") or nothing
        else:
            yield "verdict.saving", verdict.get("saving")
            yield "verdict.accuracy_gain", chosen.get("accuracy_gain") or nothing
    for action, effect in effects.get(POOLED).get(POOLED).items():
        yield f"net.{action}", effect["net"]
    measure = "utility" if by_utility else "accuracy"
    for name, policy in verdict.get("policies").items():
        yield f"{measure}.{name}", policy.get(measure)
    for name in _GRID_POLICIES:
        yield f"grid.{name}", policies.get("scores").get("grid").get(POOLED).get("policies").get(name).get("net")
    scope = probes.get("compared_on").raw or POOLED
    section = "probe_error" if scope == POOLED else f"probe_error_{scope}"
    for name in _PROBES:
        yield f"{section}.{name}", probes.get("errors").get(scope).get("probes").get(name).get("benefit_mae")
    for arm, against in controllers.get("against_baseline").items():
        if not verdict or arm == controllers.get("primary").raw:
            yield from ((f"{measure}.{arm}", against.get(measure)) for measure in ("cost_ratio", "pass_diff"))


def summary(metrics: Mapping[str, Metric]) -> dict[str, Any]:
    found: dict[str, Any] = {"verdict": {"advice": said}} if (said := advice(metrics)) else {}
    for name, metric in headlines(metrics).items():
        section, _, key = name.partition(".")
        own = found.setdefault(section, {})
        own[key] = round(metric.value or 0.0, DECIMALS)
        if metric.interval:
            own[f"{key}_ci"] = "{:.3f} to {:.3f}".format(*metric.interval)
    return found
