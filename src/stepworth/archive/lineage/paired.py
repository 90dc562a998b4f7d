"""Each held-out task's part in the results, kept in git so that two revisions can be compared task by task."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from stepworth.analysis.outcomes.config import InferenceParams
from stepworth.analysis.outcomes.means import EVERYTHING, scoped_means
from stepworth.analysis.outcomes.plots import plain_cells, settled
from stepworth.analysis.outcomes.table import UNIT, Outcomes, align
from stepworth.analysis.stats.bootstrap import Estimate, Floats
from stepworth.core.decision import KEEP
from stepworth.core.records import Record, read_record, write_text

UNIT_VALUES = Path("metrics/paired/units.json")
# Of policies and probes. Their other measures move much as these do, and would make the file several times as large.
_MEASURES = (".net", ".benefit_mae", ".correctness_mae")
_IDS = [*UNIT, "group"]


class UnitValues(Record):
    """Every list has one item a unit: a model and a task."""

    format: Literal[1] = 1
    inference: InferenceParams
    units: dict[str, list[str]]
    success: dict[str, list[float | None]]  # by action
    values: dict[str, list[float | None]]  # by the name of the metric that is their weighted mean


def write_unit_values(
    outcomes: Outcomes, tables: Iterable[pd.DataFrame], inference: InferenceParams, aliases: Mapping[str, str]
) -> None:
    """`tables` have a column for each metric. `aliases` gives further names to some."""
    columns = {
        str(name): column
        for table in tables
        if len(table)  # a verdict with too few questions judges none
        for name, column in align(outcomes.units, table, "build/units").drop(columns=_IDS, errors="ignore").items()
        if str(name).startswith("verdict.") or str(name).endswith(_MEASURES)
    }
    columns |= {alias: columns[name] for alias, name in aliases.items() if name in columns}
    sections = {"units": outcomes.units[_IDS], "success": outcomes.success, "values": pd.DataFrame(columns)}
    parts = [f'"format": 1,\n"inference": {inference.model_dump_json()}']
    for section, table in sections.items():
        named = zip(table.columns, plain_cells(settled(table).T), strict=True)
        lines = (f"{json.dumps(name)}: {json.dumps(each, separators=(',', ':'))}" for name, each in named)
        parts.append('"{}": {{\n{}\n}}'.format(section, ",\n".join(lines)))
    write_text(UNIT_VALUES, "{{\n{}\n}}\n".format(",\n".join(parts)))


def paired_changes(old: Path, new: Path) -> dict[str, Estimate] | str:
    """New less old by metric name, or the reason why the two studies cannot be paired."""
    if not all((study / UNIT_VALUES).exists() for study in (old, new)):
        return f"one of the two has no {UNIT_VALUES}"
    before, after = (read_record(study / UNIT_VALUES, UnitValues) for study in (old, new))
    if before.inference.weighting != after.inference.weighting:
        return "the two are weighted differently"
    one, other = pd.DataFrame(before.units), pd.DataFrame(after.units)
    shared = set(one["model"]) & set(other["model"])
    then, now = (units["model"].isin(shared).to_numpy() for units in (one, other))
    units = other[now].reset_index(drop=True)
    if not shared or not units.equals(one[then].reset_index(drop=True)):
        return "the two have different held-out tasks or models"
    all_models = bool(then.all() and now.all())

    def changes(first: Mapping[str, Floats], second: Mapping[str, Floats]) -> dict[str, Floats]:
        return {name: second[name][now] - first[name][then] for name in second if name in first}

    found: dict[str, Estimate] = {}
    if effects := changes(_effects(before), _effects(after)):
        for (model, dataset), means in scoped_means(units, effects, after.inference):
            if all_models or model in shared:
                found |= {f"effects.{model}.{dataset}.{name}": mean.estimate() for name, mean in means.items()}
    if all_models and (pooled := changes(_arrays(before.values), _arrays(after.values))):
        # Values are stored to six decimals, which would give a change that is the same for all a little spread.
        pooled = {
            name: np.full_like(each, each.mean()) if np.ptp(each) < 3e-6 else each for name, each in pooled.items()
        }
        means = dict(scoped_means(units, pooled, after.inference))[EVERYTHING]
        found |= {name: mean.estimate() for name, mean in means.items()}
    return found


def _arrays(columns: Mapping[str, list[float | None]]) -> dict[str, Floats]:
    return {name: np.array(column, dtype=float) for name, column in columns.items()}


def _effects(stored: UnitValues) -> dict[str, Floats]:
    actions, found = _arrays(stored.success), dict[str, Floats]()
    kept = actions.pop(KEEP)
    for action, success in actions.items():
        first = np.where(np.isnan(success), np.nan, kept)
        found |= {
            f"{action}.baseline_accuracy": first,
            f"{action}.accuracy": success,
            f"{action}.repairs": (1 - first) * success,
            f"{action}.damage": first * (1 - success),
            f"{action}.net": success - first,
        }
    return found
