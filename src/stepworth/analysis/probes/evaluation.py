"""How well each probe predicts held-out benefit and correctness, and what acting on it is worth."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stepworth.analysis.outcomes.config import InferenceParams
from stepworth.analysis.outcomes.means import model_means
from stepworth.analysis.outcomes.table import POOLED, Outcomes
from stepworth.analysis.probes.config import BUNDLE, NO_SIGNAL
from stepworth.analysis.probes.fitting import targets_of
from stepworth.analysis.routing.comparison import compare, per_unit_table, summarise_paths
from stepworth.analysis.routing.fits import Forecast
from stepworth.analysis.routing.scores import Scorer
from stepworth.analysis.stats.bootstrap import Estimate, Floats
from stepworth.analysis.stats.logistic import brier

_PROPER = ("benefit_mse", "correctness_brier")


def evaluate_probes(
    scorer: Scorer,
    forecasts: Mapping[str, Forecast],
    predictions: Callable[[str], Floats],
    params: InferenceParams,
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The metrics, and each unit's part in the pooled ones."""
    fitted = [name for name, each in forecasts.items() if not each.fit.cannot_estimate]
    metrics: dict[str, Any] = {"fits": {name: each.fit.summary() for name, each in forecasts.items()}}
    if not fitted:
        return metrics, per_unit_table(scorer.heldout.units, {})
    pairs = [(name, NO_SIGNAL) for name in fitted if name != NO_SIGNAL]
    pairs += [(BUNDLE, "p_true"), *((name, BUNDLE) for name in fitted if name.endswith("_states"))]
    pairs = [(a, b) for a, b in pairs if a in fitted and b in fitted]

    errors: dict[str, dict[str, Floats]] = {}
    runs_by_model: dict[str, dict[str, dict[str, Floats]]] = {}
    for name in fitted:
        runs = _errors(predictions(name), scorer.heldout)
        errors[name] = {kind: error[:, 0].copy() for kind, error in runs.items()}
        if name != NO_SIGNAL:
            runs_by_model[name] = {kind: _mean_errors(runs[kind], scorer.heldout, params) for kind in _PROPER}
    quantities: dict[tuple[str, ...], Floats] = {
        ("probes", name, kind): error for name in fitted for kind, error in errors[name].items()
    }
    for a, b in pairs:
        quantities |= {("contrasts", f"{a}_minus_{b}", kind): errors[a][kind] - errors[b][kind] for kind in errors[a]}

    scores = {}
    for block, own, settings in scorer.blocks():
        scored = {name: own.score(own.following(forecasts[name]), settings) for name in fitted}
        scores[block] = compare(own, scored, pairs, params)
    summary = summarise_paths(scorer, quantities, {}, params)
    metrics["compared_on"] = scope = _like_for_like(summary.metrics)
    shuffled = {
        name: {kind: _against_shuffles(by_model[scope]) for kind, by_model in kinds.items()}
        for name, kinds in runs_by_model.items()
        if np.isfinite(kinds["correctness_brier"][scope][0])
    }
    found = {"errors": summary.metrics, "shuffled": shuffled, "scores": {b: each.metrics for b, each in scores.items()}}
    places = {"probes.errors": summary} | {f"probes.scores.{block}": each for block, each in scores.items()}
    return found | metrics, per_unit_table(scorer.heldout.units, places)


def _like_for_like(errors: Mapping[str, Any]) -> str:
    """The pool, unless a probe is pooled over fewer models than the others: then the model with the most probes."""
    fitted = {
        model: {name for name, kinds in own["probes"].items() if kinds["correctness_mae"].value is not None}
        for model, own in errors.items()
        if model != POOLED
    }
    fullest = max(fitted, key=lambda model: len(fitted[model]), default=POOLED)
    return POOLED if all(names in (fitted[fullest], set()) for names in fitted.values()) else fullest


def _errors(predictions: Floats, heldout: Outcomes) -> dict[str, Floats]:
    """Units x (1 + shuffles) for each kind of error. Benefit is averaged equally over the actions."""
    truth = targets_of(heldout).to_numpy()[:, None, :]
    miss = predictions - truth
    count = np.sum(~np.isnan(miss[..., 1:]), axis=2)
    actions = np.where(count > 0, count, np.nan)
    return {
        "benefit_mae": np.nansum(np.abs(miss[..., 1:]), axis=2) / actions,
        "benefit_mse": np.nansum(miss[..., 1:] ** 2, axis=2) / actions,
        "correctness_mae": np.abs(miss[..., 0]),
        "correctness_brier": brier(predictions[..., 0], truth[..., 0]),
    } | {f"{action}_mae": np.abs(miss[..., at]) for at, action in enumerate(heldout.interventions, 1)}


def _mean_errors(error: Floats, heldout: Outcomes, params: InferenceParams) -> dict[str, Floats]:
    """By model: of the fit to the true labels, then of each to shuffled ones."""
    means = model_means(heldout.units, dict(pd.DataFrame(error).items()), params, draws=0)
    return {model: np.array([mean.value for mean in own.values()]) for model, own in means.items()}


def _against_shuffles(runs: Floats) -> dict[str, float] | Estimate:
    """p is the share of fits, the true one included, that do at least as well as the true one."""
    if not np.ptp(runs) > 1e-12:
        return Estimate(cannot_estimate="shuffling the training labels changes nothing")
    return {"true": runs[0], "shuffled": runs[1:].mean(), "p": np.mean(runs <= runs[0] + 1e-12)}
