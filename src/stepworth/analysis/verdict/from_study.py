"""The verdict on a study: its own splits and locked forecasters, at its recorded costs or those of a cost card."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from stepworth.analysis.chains.families import families
from stepworth.analysis.outcomes.config import InferenceParams
from stepworth.analysis.outcomes.table import align, summarise
from stepworth.analysis.routing.config import CostParams
from stepworth.analysis.routing.fits import Fit
from stepworth.analysis.routing.signals import SIGNALS, SignalUsage, recorded
from stepworth.analysis.stats.bootstrap import Floats
from stepworth.analysis.verdict.candidates import MINOR_SHARE, ForecastFamily, Forecasts
from stepworth.analysis.verdict.config import Goal, VerdictParams
from stepworth.analysis.verdict.data import COST, LATENCY, PolicyData
from stepworth.analysis.verdict.families import Family
from stepworth.analysis.verdict.splitting import Split
from stepworth.analysis.verdict.thresholds import ThresholdFamily
from stepworth.analysis.verdict.verdict import Advice, judge
from stepworth.core.decision import KEEP
from stepworth.core.errors import InputError


def advise_study(
    trials: pd.DataFrame,
    signals: pd.DataFrame,
    signal_costs: pd.DataFrame,
    fits: Mapping[str, Fit],
    *,
    cost: CostParams,
    params: VerdictParams,
    inference: InferenceParams,
    evidence: Mapping[str, str],
) -> Advice:
    """`trials` holds every split. Of the routers, the best on the learning tasks, net of its signals, goes forward."""
    params.check(cost)
    stakes: dict[str, object] = {}
    if goal := params.goal():
        unit: str | None = _recorded_unit(trials, signal_costs, goal)
        usage, price = str(unit), 1.0
        trials = trials.assign(**{COST: trials[usage], LATENCY: trials["seconds"]})
        unpriced = "Costs are the recorded tokens, since not every model has a price."
        notes = {"stakes": "Costs are the recorded dollars." if unit == "usd" else unpriced}
    else:
        card, actions = cost.cards[params.card], list(trials["action"].unique())
        goal = Goal(wrong=card.wrong, abstain=card.abstain, margin=params.margin)
        unit, usage, price = None, "calls", cost.signal_call * card.multiplier
        assigned = dict(zip(actions, cost.of(actions), strict=True))
        trials = trials.assign(**{COST: trials["action"].map(assigned) * card.multiplier})
        stakes = {"card": params.card, **card.model_dump(exclude_none=True)}
        abstaining = "abstaining is not allowed" if card.abstain is None else f"abstaining {card.abstain:g}"
        notes = {
            "stakes": f'This is for the cost card "{params.card}": a wrong answer is worth {card.wrong:g},'
            f" {abstaining}, and the assigned costs are multiplied by {card.multiplier:g}."
        }

    def signal_cost(units: pd.DataFrame, reads: Mapping[str, Sequence[str]]) -> Floats:
        return SignalUsage(units, signal_costs).total(reads, usage) * price

    outcomes = summarise(trials, KEEP, [COST, LATENCY] if goal.max_latency else [COST])
    values = align(outcomes.units, signals, SIGNALS).drop(columns=outcomes.units.columns, errors="ignore")
    numbers = recorded(values).select_dtypes("number")
    data = PolicyData(outcomes, goal, inference, KEEP, {KEEP: values}, signal_cost, unit)
    routers = {name: fit for name, fit in fits.items() if name.startswith("router_")}
    if routers and not any(fit.forecaster for fit in routers.values()):
        notes = {"router": f"A router cannot be estimated: {next(iter(routers.values())).cannot_estimate}."} | notes

    tried: list[Family] = []
    if len(data.cells) > 1:
        tried.append(_locked("lookup", {"lookup": fits["lookup"]}, MINOR_SHARE, None))
    if goal.within and not numbers.empty:
        tried.append(ThresholdFamily(data.where(Split.of(data).learning)))
    if any(fit.forecaster for fit in routers.values()):
        # The published routers were fitted on the training tasks alone.
        tried.append(_locked("router", routers, 1.0, "validation" if "router_pooled" in routers else None))
    if params.steps > 1:
        of_first = outcomes.units[["model", "task"]].join(numbers).assign(action=KEEP)
        kinds = {str(name): "number" for name in numbers.columns}
        table = trials.merge(of_first, on=["model", "task", "action"], how="left", suffixes=("_of_trial", ""))
        tried += families(table, data, steps=params.steps, kinds=kinds, first_calls=[KEEP])
    advice = judge(data, tried, evidence, notes)
    return replace(advice, metrics=advice.metrics | {"stakes": advice.metrics["stakes"] | stakes})


def _locked(verdict: str, fits: Mapping[str, Fit], share: float, choose_on: str | None) -> Family:
    def forecasters(learning: PolicyData) -> list[Forecasts]:
        return [Forecasts(learning, fit.forecaster, KEEP, name) for name, fit in fits.items() if fit.forecaster]

    return ForecastFamily(verdict, forecasters, share, choose_on)


def _recorded_unit(trials: pd.DataFrame, signal_costs: pd.DataFrame, goal: Goal) -> str:
    """Dollars if every call has a price, and otherwise tokens."""
    calls = pd.concat([frame[["usd", "tokens"]] for frame in (trials, signal_costs) if len(frame)])
    if goal.max_latency and trials["seconds"].isna().any():
        raise InputError("params.yaml: verdict.max_latency: not every call's time was recorded. Remove it.")
    if calls["usd"].notna().all() and calls["usd"].sum() > 0:
        return "usd"
    if calls["tokens"].isna().any():
        raise InputError(
            "params.yaml: verdict: some calls have neither a price nor a count of tokens, so their cost is unknown."
            " Use an endpoint that reports usage, or assign costs under `cost` and name a `verdict.card`."
        )
    if goal.value and goal.value < (first := trials.loc[trials["action"] == KEEP, "tokens"].mean()):
        raise InputError(
            f"params.yaml: verdict.value: not every model has a price, so costs are tokens, and {goal.value:g} is less"
            f" than the {first:,.0f} of one answer. Give the value in tokens, price every model, or use `within`."
        )
    return "tokens"
