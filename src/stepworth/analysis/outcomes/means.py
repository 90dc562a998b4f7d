"""Weighted means of any per-unit quantity, by model and dataset, each with what its interval needs.

That is the same mean without each group in turn (the jackknife), or under each resampling of a dataset's groups
(the published bootstrap). Every model, action and policy sees the same ones, so any difference is paired.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from stepworth.analysis.outcomes.config import InferenceParams, Interval
from stepworth.analysis.outcomes.table import POOLED
from stepworth.analysis.outcomes.weights import weights
from stepworth.analysis.stats.bootstrap import MIN_GROUPS, Estimate, Floats, estimate, resampled_sums
from stepworth.analysis.stats.jackknife import jackknife_estimate, jackknife_spread, left_out_sums
from stepworth.core.errors import InputError
from stepworth.core.hashing import derive_seed

K = TypeVar("K")
Scope = tuple[str, str]  # a model and a dataset; either may be POOLED
EVERYTHING: Scope = (POOLED, POOLED)

# Past this many groups, bundles of whole groups stand for them. Bundles are as independent as
# groups, so the interval means the same, and the time stops growing with the log.
MAX_BUNDLES = 5_000
MIN_BUNDLES = 500
MAX_LEFT_OUT = 2_000_000  # bundles x models x quantities
MAX_REPLICAS = 50_000_000  # draws x models x quantities: about 3 GB while they are pooled


@dataclass(frozen=True)
class Mean:
    value: float
    replicas: Floats  # without each group, or under each draw: only `estimate` and `spread` can read them
    # How many equal groups would say as much. Under nested weights, for each dataset: the harmonic mean,
    # so that one thin dataset cannot hide behind a large one.
    groups: int
    interval: Interval = "percentile"
    dominated: bool = False  # there are enough groups, but a few have nearly all the weight

    def _with(self, other: "Mean", value: float, replicas: Floats) -> "Mean":
        return replace(min(self, other, key=lambda mean: mean.groups), value=value, replicas=replicas)

    def __sub__(self, other: "Mean") -> "Mean":
        return self._with(other, self.value - other.value, self.replicas - other.replicas)

    def __truediv__(self, other: "Mean") -> "Mean":
        value = self.value / other.value if other.value > 0 else np.nan
        return self._with(other, value, _ratio(self.replicas, other.replicas, np.nan))

    def spread(self) -> tuple[float, float]:
        """The standard error and its degrees of freedom."""
        if self.interval == "percentile":
            return float(np.nanstd(self.replicas)), max(self.groups - 1, 1)
        return jackknife_spread(self.value, self.replicas, self.groups)

    def estimate(self, confidence: float = 0.95) -> Estimate:
        if self.dominated and np.isfinite(self.value):
            reason = f"a few groups hold most of the tasks, so all count as {self.groups}, and it needs {MIN_GROUPS}"
            return Estimate(value=self.value, cannot_estimate=reason)
        method = estimate if self.interval == "percentile" else jackknife_estimate
        return method(self.value, self.replicas, groups=self.groups, confidence=confidence)

    def level(self) -> Estimate:
        """For a quantity such as an accuracy, where a test against zero means nothing."""
        return self.estimate().model_copy(update={"p": None})


@dataclass(frozen=True)
class _Sums:
    """Row 0 is the data and the rest are replicas. The last axis runs over the quantities."""

    total: Floats
    weight: Floats
    thinness: Floats  # weight / groups

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.total + other.total, self.weight + other.weight, self.thinness + other.thinness)

    def rescaled(self, weight: Floats) -> "_Sums":
        """The same means at a fixed weight, wherever there is data."""
        scale = _ratio(weight, self.weight, 0.0)
        return _Sums(self.total * scale, self.weight * scale, self.thinness * scale[0])

    def means(self, columns: Mapping[K, int], params: InferenceParams) -> dict[K, Mean]:
        means = _ratio(self.total, self.weight, np.nan)
        groups = present = _ratio(self.weight[0], self.thinness, 0.0)
        if params.interval == "jackknife" and params.weighting == "tasks" and len(means) > 1:
            each = self.weight[0] - self.weight[1:]
            groups = _ratio(self.weight[0] ** 2, np.square(each).sum(axis=0), 0.0)  # Kish's effective number
            present = np.count_nonzero(each > 1e-9 * self.weight[0], axis=0)
        counts = (groups + 1e-6).astype(int).tolist()
        return {
            name: Mean(
                float(means[0, at]),
                means[1:, at],
                counts[at],
                params.interval,
                counts[at] < MIN_GROUPS <= int(present[at] + 1e-6),
            )
            for name, at in columns.items()
        }


def scoped_means(
    units: pd.DataFrame,
    quantities: Mapping[K, ArrayLike],
    params: InferenceParams,
    *,
    draws: int | None = None,
    by_dataset: bool = True,
) -> Iterator[tuple[Scope, dict[K, Mean]]]:
    """Each model and dataset, then each pooled. A NaN leaves that unit out of that quantity.

    With `draws=0` there are values and no intervals.
    """
    names, values = _distinct(quantities)
    weight = np.where(np.isnan(values), 0.0, weights(units, params.weighting)[:, None])
    columns = np.hstack([np.nan_to_num(values) * weight, weight])
    draws = params.draws if draws is None else draws
    per_draw = units["model"].nunique() * len(names)
    bundle = None
    if params.interval == "jackknife" and draws:
        # One numbering for all datasets: a customer in two of them is still one group.
        bundle = pd.factorize(units["group"], sort=True)[0] % min(MAX_BUNDLES, max(100, MAX_LEFT_OUT // per_draw))
    elif draws * per_draw > MAX_REPLICAS:
        raise InputError(
            f"{draws:,} draws for {units['model'].nunique():,} models would not fit in memory. Lower the "
            f"draws to {MAX_REPLICAS // per_draw:,}, or analyse fewer models at once."
        )

    nested = params.weighting == "nested"
    by_model: dict[str, _Sums] = {}
    for dataset, rows in sorted(units.groupby("dataset").indices.items()):
        if bundle is None:
            rng = np.random.default_rng(derive_seed(params.seed, "bootstrap", str(dataset)))
            limit = max(MIN_BUNDLES, MAX_BUNDLES * len(rows) // len(units))
            cells = _resampled(units.iloc[rows], columns[rows], draws, limit, rng)
        else:
            sums, models = _by_bundle(units.iloc[rows], columns[rows], bundle[rows], bundle.max() + 1)
            cells = _cells(sums, left_out_sums(sums), models)
        for model, cell in cells.items():
            if by_dataset:
                yield (model, str(dataset)), cell.means(names, params)
            share = cell.rescaled(cell.weight[0]) if nested else cell
            by_model[model] = by_model[model] + share if model in by_model else share
        if by_dataset:
            yield (POOLED, str(dataset)), _pool(list(cells.values()), equally=nested).means(names, params)
    for model in sorted(by_model):
        yield (model, POOLED), by_model[model].means(names, params)
    yield EVERYTHING, _pool([by_model[model] for model in sorted(by_model)], equally=nested).means(names, params)


def model_means(
    units: pd.DataFrame,
    quantities: Mapping[K, ArrayLike],
    params: InferenceParams,
    *,
    draws: int | None = None,
) -> dict[str, dict[K, Mean]]:
    """Each model over all its datasets, and then all models."""
    scopes = scoped_means(units, quantities, params, draws=draws, by_dataset=False)
    return {model: means for (model, _), means in scopes}


def _distinct(quantities: Mapping[K, ArrayLike]) -> tuple[dict[K, int], Floats]:
    """Each quantity's column, and the columns. Many are equal: a policy with no signals nets what it grosses."""
    found: dict[bytes, int] = {}
    columns = {
        name: found.setdefault(np.asarray(each, dtype=float).tobytes(), len(found)) for name, each in quantities.items()
    }
    return columns, np.column_stack([np.frombuffer(each) for each in found])


def _by_bundle(
    units: pd.DataFrame, columns: Floats, bundle: NDArray[np.intp], bundles: int
) -> tuple[Floats, list[str]]:
    """Sums by bundle, model and column, and the models."""
    model, models = pd.factorize(units["model"], sort=True)
    place = bundle * len(models) + model
    sums = np.column_stack([np.bincount(place, column, bundles * len(models)) for column in columns.T])
    return np.asarray(sums, np.float64).reshape(bundles, len(models), -1), list(map(str, models))


def _resampled(
    units: pd.DataFrame, columns: Floats, draws: int, limit: int, rng: np.random.Generator
) -> dict[str, _Sums]:
    group, group_names = pd.factorize(units["group"], sort=True)
    bundles = min(len(group_names), limit)
    bundle = group if bundles == len(group_names) else rng.permutation(len(group_names))[group] % limit
    sums, models = _by_bundle(units, columns, bundle, bundles)
    drawn = resampled_sums(sums.reshape(bundles, -1), draws, rng).reshape(draws, *sums.shape[1:])
    return _cells(sums, drawn, models)


def _cells(sums: Floats, replicas: Floats, models: list[str]) -> dict[str, _Sums]:
    cells: dict[str, _Sums] = {}
    whole, half = sums.sum(axis=0), sums.shape[2] // 2
    groups = np.maximum(np.count_nonzero(sums[:, :, half:], axis=0), 1)
    for at, name in enumerate(models):
        rows = np.vstack([whole[at], replicas[:, at]])
        cells[name] = _Sums(rows[:, :half], rows[:, half:], whole[at, half:] / groups[at])
    return cells


def _pool(models: list[_Sums], *, equally: bool) -> _Sums:
    first, *rest = (sums.rescaled(np.ones(1)) if equally else sums for sums in models)
    return sum(rest, first)


def _ratio(top: Floats, bottom: Floats, otherwise: float) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.full(bottom.shape, otherwise), where=bottom > 0))
