"""Fixed actions, and the lookups and routers that take the action with the best forecast utility."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pandas as pd

from stepworth.analysis.routing.evaluator import ABSTAINED, Ints, Result, choose, menu
from stepworth.analysis.routing.lookup import CELL, Cells, cell_means, fit_lookup, per_unit
from stepworth.analysis.routing.router import predict
from stepworth.analysis.routing.spline_router import fit_spline_router
from stepworth.analysis.stats.bootstrap import Floats
from stepworth.analysis.verdict import wording
from stepworth.analysis.verdict.data import COST, PolicyData
from stepworth.analysis.verdict.families import Candidate, Sweep
from stepworth.core.decision import ABSTAIN, KEEP
from stepworth.core.forecasters import DATASET, Lookup, Router, significant
from stepworth.policy import ANY, Policy

FIT_SHARE = 0.4
MINOR_SHARE = 0.25  # of the error rate, for a family that is seldom the cheapest

_PRICES = 40
_CELLS_NAMED = 6
_MAX_BANDS = 3


@dataclass(frozen=True)
class Fixed(Candidate):
    action: str
    is_baseline: bool

    @property
    def label(self) -> str:
        if not self.is_baseline:
            return f"always {self.action}"
        return KEEP if self.action == KEEP else f"keep {self.action}"

    def evaluate(self, data: PolicyData) -> Result:
        return data.evaluate(np.full(len(data.units), menu(data.actions)[self.action]))

    def policy(self, base: Policy) -> Policy:
        return base.model_copy(update={"always": self.action})

    def describe(self, data: PolicyData, result: Result) -> str:
        if self.is_baseline:
            reason = "" if data.goal.within else ": nothing else is shown to be worth its cost"
            return f"Keep {wording.answer_of(self.action)}{reason}."
        return f"Always {wording.take(self.action)}."


def fixed_actions(data: PolicyData) -> list[Fixed]:
    """The baseline first."""
    actions = data.common_actions + [ABSTAIN] * (data.goal.abstain is not None)
    return [Fixed(action, at == 0) for at, action in enumerate(actions)]


def keep_policy(learning: PolicyData) -> Policy:
    outcomes, goal = learning.outcomes.completed(), learning.goal
    anywhere = replace(outcomes, units=outcomes.units.assign(dataset=ANY))
    return Policy(
        verdict="keep",
        actions=tuple(outcomes.actions),
        first=learning.always_first,
        always=outcomes.baseline,
        wrong=goal.wrong,
        abstain=goal.abstain,
        cost_weight=goal.cost_weight,
        costs=_mean_costs(anywhere.units, outcomes.measures[COST], anywhere.units),
        forecaster=fit_lookup(anywhere, anywhere.units),
    )


def _mean_costs(units: pd.DataFrame, costs: pd.DataFrame, wanted: pd.DataFrame) -> Cells:
    return {
        model: {name: {action: significant(cost) for action, cost in each.items()} for name, each in datasets.items()}
        for model, datasets in cell_means(units, costs, wanted).items()
    }


class Forecasts:
    """A fitted forecaster, and the mean costs that a policy weighs its forecasts against."""

    def __init__(self, learning: PolicyData, forecaster: Lookup | Router, first: str | None, name: str = "") -> None:
        self.forecaster, self.first, self.name = forecaster, first, name
        self.costs = _mean_costs(learning.units, learning.outcomes.completed().measures[COST], learning.cells)
        self.reads = {model: forecaster.reads(model) for model in self.costs}
        self._last: tuple[PolicyData, tuple[Floats, Floats, Floats]] | None = None

    def on(self, data: PolicyData) -> tuple[Floats, Floats, Floats]:
        """Each unit's forecasts, the costs that are still to pay, and what its signals cost."""
        if self._last is None or self._last[0] is not data:
            signals = data.signals[self.first] if isinstance(self.forecaster, Router) else data.units
            success = predict(self.forecaster, data.units, signals, data.actions)
            costs = per_unit(self.costs, data.units, data.actions) * (np.array(data.actions) != self.first)
            available = np.where(np.isnan(data.evaluator.success), np.nan, success)
            self._last = data, (available, costs, data.signal_cost(data.units, self.reads))
        return self._last[1]

    def at_the_stakes(self, data: PolicyData) -> "BestForecast":
        return BestForecast(self, data.goal.wrong, data.goal.abstain, data.goal.cost_weight)

    def cost_sweep(self, learning: PolicyData) -> list["BestForecast"]:
        """At rising prices of cost in accuracy: quantiles of those at which a question takes a cheaper action."""
        success, costs, _ = self.on(learning)
        switches = []
        for costly, cheap in permutations(range(success.shape[1]), 2):
            gain, extra = success[:, costly] - success[:, cheap], costs[:, costly] - costs[:, cheap]
            worth_it = (gain > 1e-9) & (extra > 0)
            switches.append(gain[worth_it] / extra[worth_it])
        prices = np.concatenate(switches)
        quantiles = np.quantile(prices, np.linspace(0, 1, _PRICES), method="lower") if len(prices) else prices
        # Just past each price, so that the question that set it does switch.
        weights = sorted({0.0, *(significant(price * 1.001, 5) for price in quantiles)})
        return [BestForecast(self, 0.0, None, weight) for weight in weights]


@dataclass(frozen=True)
class BestForecast(Candidate):
    forecasts: Forecasts
    wrong: float
    abstain: float | None
    cost_weight: float

    def evaluate(self, data: PolicyData) -> Result:
        success, costs, signal_cost = self.forecasts.on(data)
        chosen = choose(success, self.cost_weight * costs, wrong=self.wrong, abstain=self.abstain)
        chosen[chosen < ABSTAINED] = 0  # a model that the fit never saw keeps the baseline
        return data.evaluate(chosen, first=self.forecasts.first, signal_cost=signal_cost)

    def policy(self, base: Policy) -> Policy:
        fitted = self.forecasts
        stakes = {"wrong": self.wrong, "abstain": self.abstain, "cost_weight": self.cost_weight}
        rule = {"always": None, "first": fitted.first, "costs": fitted.costs, "forecaster": fitted.forecaster}
        return base.model_copy(update=stakes | rule)

    def describe(self, data: PolicyData, result: Result) -> str:
        names = {at: action for action, at in menu(data.actions).items()}
        chosen, first, forecaster = self.evaluate(data).chosen, self.forecasts.first, self.forecasts.forecaster
        if isinstance(forecaster, Lookup):
            return _lookup_in_words(data.units, chosen, names)
        signals = list(dict.fromkeys(name for reads in self.forecasts.reads.values() for name in reads))
        values = data.signals[first][signals[0]]
        if len(signals) == 1 and pd.api.types.is_numeric_dtype(values) and np.isfinite(values).any():
            order = np.argsort(values.to_numpy(), kind="stable")[: values.count()]
            ordered, bands = values.to_numpy()[order], chosen[order]
            starts = np.flatnonzero(np.diff(bands)) + 1
            if 0 < len(starts) < _MAX_BANDS and (ordered[starts - 1] < ordered[starts]).all():
                cuts = [wording.roundest(ordered[at - 1], ordered[at]) for at in starts]
                actions = [names[at] for at in bands[np.r_[0, starts]]]
                return wording.bands(first, signals[0], cuts, actions, data.shares(result))
        shares = wording.listed(
            [f'"{name}" for {wording.percent(share)}' for name, share in data.shares(result).items()]
        )
        route = "Route" if first is None else f"{wording.start(first)}, then route"
        known = ["its model"] * (len(forecaster.curves) > 1)
        known += ["its dataset"] * any(each.signal == DATASET for each in forecaster.inputs.values())
        return f"{route} each question on {wording.listed(known + signals)}. That takes {shares} of questions."


def _lookup_in_words(units: pd.DataFrame, chosen: Ints, names: Mapping[int, str]) -> str:
    cells: dict[str, list[str]] = {}
    for model, dataset, at in units[CELL].assign(chosen=chosen).drop_duplicates().itertuples(index=False):
        cells.setdefault(names[at], []).append(" on ".join(part for part in (model, dataset) if part != ANY))
    table = "; ".join(
        f'"{action}" for {", ".join(each[:_CELLS_NAMED])}'
        + (f" and {len(each) - _CELLS_NAMED} more" if len(each) > _CELLS_NAMED else "")
        for action, each in cells.items()
    )
    return f"Look the action up: {table}."


@dataclass(frozen=True)
class ForecastFamily:
    """Of the forecasters that `forecasters` fits, the one that does best on the same units goes forward."""

    verdict: str
    forecasters: Callable[[PolicyData], Sequence[Forecasts]]
    share: float = 1.0
    choose_on: str | None = None  # a study's split to choose on instead
    fit_share: float = FIT_SHARE

    @property
    def label(self) -> str:
        return self.verdict

    def fit(self, data: PolicyData, *, sweep: bool) -> list[Sweep]:
        options = [each.cost_sweep(data) if sweep else [each.at_the_stakes(data)] for each in self.forecasters(data)]
        if len(options) > 1:
            part = data.where((data.units["split"] == self.choose_on).to_numpy()) if self.choose_on else data
            options = [max(options, key=lambda candidates: _promise(part, candidates))]
        return [Sweep(candidates, self.share) for candidates in options]


def _promise(data: PolicyData, candidates: Sequence[Candidate]) -> tuple[bool, bool, float]:
    """The best that any of them does by the goal. Half of a tolerance is left for the guarantee to use."""
    best = max(data.mean(each.evaluate(data).accuracy) for each in fixed_actions(data)) if data.goal.within else 0.0

    def merit(result: Result) -> tuple[bool, bool, float]:
        if not data.goal.within:
            return data.fast_enough(result), True, data.mean(data.utility(result))
        near = data.mean(result.accuracy) >= best - data.goal.within / 2
        return data.fast_enough(result), near, -data.mean(result.cost) if near else data.mean(result.accuracy)

    return max(merit(each.evaluate(data)) for each in candidates)


def lookup_family() -> ForecastFamily:
    def forecasters(data: PolicyData) -> list[Forecasts]:
        return [Forecasts(data, fit_lookup(data.outcomes.completed(), data.cells), data.always_first)]

    return ForecastFamily("lookup", forecasters, MINOR_SHARE)


def router_family(whole: PolicyData, share: float) -> ForecastFamily:
    """A spline router for each call that may come first."""
    blank = {name for frame in whole.signals.values() for name in frame.columns[frame.isna().any()]}

    def forecasters(data: PolicyData) -> list[Forecasts]:
        routers = {first: fit_spline_router(data.outcomes, frame, blank) for first, frame in data.signals.items()}
        return [Forecasts(data, router, first) for first, router in routers.items() if router]

    return ForecastFamily("router", forecasters, share)
