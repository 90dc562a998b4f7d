"""A published finding, and the rule that says whether our metrics agree with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import copysign
from typing import Annotated, Literal

from pydantic import Field

from stepworth.analysis.outcomes.table import POOLED
from stepworth.analysis.stats.bootstrap import SAME_VALUE
from stepworth.core.records import Params
from stepworth.report import formats
from stepworth.report.metric import Metric, find_metric

Verdict = Literal["agrees", "differs", "cannot tell", "not testable here"]
Unit = Literal["POINTS", "PERCENT", "SCORE", "DECIMAL", "RATIO", "COUNT"]
# A behaviour that is shown this often is the only one, for the purpose of a test that needs it to vary.
NEARLY_ALWAYS = 0.9
# The name among the metrics of each model's share of stated choices that are its commonest.
COMMONEST_CHOICE = "commonest_choice"


@dataclass(frozen=True)
class Judged:
    ours: str
    verdict: Verdict


class _Finding(Params):
    claim: str
    published: str


class _Measured(_Finding):
    metric: str  # as `stepworth trace` takes it; `a|b` is both keys, and `*` every key but `pooled`
    unit: Unit
    needs: Literal["answers", "choices", "helpers"] | None = None  # without which the finding is not put to a test

    def cells(self, metrics: Mapping[str, Metric]) -> list[Metric]:
        file, *keys = self.metric.split(".")
        found = [metrics[file]] if file in metrics else []
        for key in keys:
            found = [
                part
                for each in found
                for name, part in each.items()
                if name in key.split("|") or (key == "*" and name != POOLED)
            ]
        return found

    def judge(self, metrics: Mapping[str, Metric]) -> Judged:
        cells = self.cells(metrics)
        if not cells:
            return Judged("Not measured", "cannot tell")
        ours = describe(cells, getattr(formats, self.unit))
        if all(cell.get("cannot_estimate").raw == SAME_VALUE for cell in cells):
            ours += " in every group"
        if obstacle := self._obstacle(cells, metrics):
            return Judged(f"{ours}; {obstacle}", "not testable here")
        return Judged(ours, self.verdict(cells))

    def _obstacle(self, cells: Sequence[Metric], metrics: Mapping[str, Metric]) -> str | None:
        """It rests on what the models and policies did, and never on which way the result fell."""

        def beside(cell: Metric, levels_up: int) -> Metric:
            return find_metric(metrics, ".".join(cell.path[:-levels_up]))

        if self.needs == "answers":  # the cell is SCOPE.contrasts.A_minus_B.SCORE
            policies = [beside(cell, 3)["policies"][name] for cell in cells for name in cell.path[-2].split("_minus_")]
            shares, obstacle = (
                [each["shares"].get("abstain").value or 0 for each in policies],
                "both nearly always abstain",
            )
        elif self.needs == "choices":
            shares = [share.raw for _, share in metrics[COMMONEST_CHOICE].items()]
            obstacle = "each model nearly always states one choice"
        elif self.needs == "helpers":
            shares = [1 - (beside(cell, 1)["used_a_helper"].value or 0) for cell in cells]
            obstacle = "the helpers are hardly ever used"
        else:
            return None
        return obstacle if all(share >= NEARLY_ALWAYS for share in shares) else None

    def verdict(self, cells: Sequence[Metric]) -> Verdict:
        raise NotImplementedError


class Effect(_Measured):
    """The study found an effect of about `value`, in every cell or in some. Its text may give the sign alone."""

    rule: Literal["effect"]
    value: float | Literal["positive", "negative"]
    cells_with_it: Literal["every", "some"] = "every"

    def verdict(self, cells: Sequence[Metric]) -> Verdict:
        each = [self._one(cell) for cell in cells]
        decisive: Verdict = "differs" if self.cells_with_it == "every" else "agrees"
        return decisive if decisive in each else each[0] if len(set(each)) == 1 else "cannot tell"

    def _one(self, cell: Metric) -> Verdict:
        if not cell.interval:
            return "cannot tell"
        if isinstance(self.value, str):
            sign, size = (1.0 if self.value == "positive" else -1.0), 0.0
        else:
            sign, size = copysign(1, self.value), abs(self.value)
        low, high = sorted(sign * end for end in cell.interval)
        return "agrees" if low > 0 else "differs" if high < size else "cannot tell"


class NoEffect(_Measured):
    """The study could not establish an effect. A wide interval around zero is no support for that.

    Several cells are bounds on one quantity.
    """

    rule: Literal["no effect"]
    within: float

    def verdict(self, cells: Sequence[Metric]) -> Verdict:
        intervals = [cell.interval for cell in cells]
        if all(ends and ends[0] > 0 for ends in intervals) or all(ends and ends[1] < 0 for ends in intervals):
            return "differs"
        return "agrees" if all(ends and max(map(abs, ends)) <= self.within for ends in intervals) else "cannot tell"


class Recomputed(_Measured):
    """The figure comes from the study's own trials, so it must round to the published one."""

    rule: Literal["recomputed"]
    value: float

    def verdict(self, cells: Sequence[Metric]) -> Verdict:
        style = getattr(formats, self.unit)
        same = all(cell.value is not None and style(cell.value) == style(self.value) for cell in cells)
        return "agrees" if same else "differs"


class Family(_Finding):
    """Some tests of a family were supported after Holm's correction."""

    rule: Literal["family"]
    metric: str

    def judge(self, metrics: Mapping[str, Metric]) -> Judged:
        file, key = self.metric.split(".")
        family = metrics[file][key]
        if "tests" not in family:
            return Judged("Not measured", "cannot tell")
        supported = family["supported"].raw
        return Judged(f"{supported} of {family['tests'].raw}", "agrees" if supported else "cannot tell")


class Untested(_Finding):
    rule: Literal["untested"]
    because: str

    def judge(self, metrics: Mapping[str, Metric]) -> Judged:
        return Judged(self.because, "not testable here")


Finding = Annotated[Effect | NoEffect | Recomputed | Family | Untested, Field(discriminator="rule")]


def describe(cells: Sequence[Metric], style: formats.Style) -> str:
    """One or two numbers with their intervals, or the range of more."""
    values = [cell.value for cell in cells if cell.value is not None]
    if len(values) == len(cells) == 2:
        return " and ".join(dict.fromkeys(describe([cell], style) for cell in cells))
    if len(values) > 1:
        return f"{style(min(values))} to {style(max(values))} in {len(values)} cells"
    cell = next((each for each in cells if each.value is not None), cells[0])
    shown = [style(value) for value in values]
    if cell.interval:
        shown.append("[{}, {}]".format(*map(style, cell.interval)))
    elif "cannot_estimate" in cell and not (shown and cell["cannot_estimate"].raw == SAME_VALUE):
        shown.append(f"({cell['cannot_estimate'].raw})")
    return " ".join(shown) or "\u2013"
