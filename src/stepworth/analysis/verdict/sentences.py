"""The verdict in plain sentences: first the rule and what it saves, then the evidence."""

from collections.abc import Callable

import numpy as np

from stepworth.analysis.stats.bootstrap import Estimate
from stepworth.analysis.verdict import wording
from stepworth.analysis.verdict.candidates import Fixed
from stepworth.analysis.verdict.comparison import THOUSAND, OpenQuestion, Recommendation, placebo_of
from stepworth.analysis.verdict.config import LATENCY_QUANTILE
from stepworth.core.decision import ABSTAIN, KEEP

_WITHIN_REACH = 20  # times the data: beside a verdict, a question that needs more is not worth raising
_WORTH_SAYING = 0.005  # of the bill: less would print as 0%


def shortfall(groups: int, needed: int, *, grouped: bool) -> str:
    what = "groups of questions" if grouped else "questions"
    return f"About {needed:,} {what}, {needed - groups:,} more than the {groups:,} here, should settle it. Fewer may."


def points(share: float) -> str:
    return f"{100 * share:g} point{'' if share == 0.01 else 's'}"


class Sentences:
    """`more` says how much data would settle the open question."""

    def __init__(self, found: Recommendation, more: str) -> None:
        self.found, self.more = found, more
        self.comparison, self.data, self.goal = found.comparison, found.comparison.data, found.comparison.data.goal
        self.score = "mean score" if self.data.outcomes.graded else "accuracy"
        self.tolerance = points(self.goal.within or 0.0)

    def all(self) -> dict[str, str]:
        winner = self.found.winner
        said = self._verdict(winner) if winner else self._not_enough(self.found.open_question)
        if share := self.found.heaviest_group:
            said["groups"] = (
                f"A few groups dominate: the largest holds {share:.1%} of the questions, and one like it could undo"
                " any guarantee. Nothing can be certified until there are many groups of that size."
            )
        if label := self.found.lost_to_placebo:
            said["router"] = f"A {label} came out ahead, but is not shown to beat taking its actions at random."
        for label in self.found.unfitted:
            said.setdefault(label, f"A {label} cannot be fitted to these questions and signals.")
        return said | self._latency(winner or "keep")

    def _verdict(self, winner: str) -> dict[str, str]:
        chosen = self.comparison.finalists[winner]
        said = {"advice": chosen.candidate.describe(self.data, chosen.result)}
        if self.goal.within:
            said["guarantee"] = self._guarantee(winner)
        elif self.goal.value and (saves := self._saves(winner)):
            said["saving"] = f"That {saves}."
        said["gain"] = self._gain(winner)
        if (abstains := self.data.shares(chosen.result).get(ABSTAIN)) and not self._is_one_action(winner):
            among = (self.comparison.level(winner, "accuracy").value or 0) / (1 - abstains)
            answers = wording.percent(1 - abstains)
            said["answered"] = f"It answers {answers} of them, and on those its {self.score} is {among:.1%}."
        if any(self.comparison.level(name, "cost").value for name in (winner, "keep")):
            said["cost"] = self._cost(winner)
        if chosen.placebo:
            lead = self._points(self.comparison.lead(winner, placebo_of(winner), "accuracy"))
            said["placebo"] = f"Against a placebo that takes the same actions at random, it gains {lead}."
        if not self.goal.within:
            for name, rival in self.comparison.finalists.items():
                simpler = name == "always" or (name == "lookup" and not self._is_one_action(name))
                worth_naming = winner == "keep" or rival.placebo or (chosen.placebo and simpler)
                if name not in (winner, "keep") and worth_naming:
                    said[name] = self._runner_up(name, winner)
        if (question := self.found.open_question) and question.growth <= _WITHIN_REACH:
            other = self._rival(question)
            if question.saving is None:
                said["open"] = f"The data cannot rule out a further {points(self.goal.margin)} from {other}"
            else:
                said["open"] = f"With more data, {other} might save about {question.saving:.0%}"
            said["open"] += f". {self.more}"
        return said

    def _is_one_action(self, name: str) -> bool:
        return len(self.data.shares(self.comparison.results[name])) == 1

    def _runner_up(self, name: str, winner: str) -> str:
        lead = self.comparison.lead(name, winner, "utility")
        if not self.data.fast_enough(self.comparison.results[name]):
            return f"{self._name(name, 'The')} is too slow for the latency limit."
        if (lead.value or 0) > 0:
            return f"{self._name(name, 'The')} would be {self._utility(lead)}, which is too unsure to act on."
        return f"In its place, {self._name(name)} would be {self._utility(lead)}."

    def _not_enough(self, question: OpenQuestion | None) -> dict[str, str]:
        assert question is not None
        rival, kept = self._rival(question), wording.answer_of(self.data.outcomes.baseline)
        if question.gain is None:
            stake = (
                f"At stake is a saving of about {question.saving:.0%} of the bill: {rival} may be within"
                f" {self.tolerance} of {self._references()}, but that cannot be guaranteed at {self._confidence()}."
            )
        elif self.goal.within:
            stake = (
                f"At stake is {self.score}: with {rival} it is {self._points(question.gain)}, so {kept} is not shown"
                f" to be within {self.tolerance} of the best."
            )
        else:
            stake = (
                f"Against keeping {kept}, {rival} is {self._utility(question.gain)}. It is not shown to pay,"
                f" but may be worth more than {points(self.goal.margin)} of {self.score}."
            )
        return {"advice": f"There is not enough data to choose. {self.more}", "gain": stake}

    def _guarantee(self, winner: str) -> str:
        candidate, saves = self.comparison.finalists[winner].candidate, self._saves(winner)
        if isinstance(candidate, Fixed) and candidate.action == self.found.references[-1]:
            nothing = "Nothing" if winner == "keep" else "It is the most accurate action, and nothing"
            return (
                f"{f'That {saves}. ' if saves else ''}{nothing} cheaper is shown to be within {self.tolerance} of it."
            )
        held = f"within {self.tolerance} of {self._references()}, at {self._confidence()}"
        return f"That {saves} and is {held}." if saves else f"That is {held}."

    def _saves(self, winner: str) -> str | None:
        against, action = costliest_reference(self.found)
        saving = self.comparison.saving(winner, against)
        if saving is None or (saving.value or 0) < _WORTH_SAYING:
            return None
        return f"saves {saving.value:.0%} of the bill" + ("" if against == "keep" else f' for "{action}"')

    def _gain(self, winner: str) -> str:
        data, comparison = self.data, self.comparison
        tasks = len(data.units[["dataset", "task"]].drop_duplicates())
        where = f"On {tasks:,} {'held-out ' if data.part_of else ''}questions"
        where += f" in {data.groups:,} groups" if data.groups != tasks else ""
        if self.found.fitted_groups and not data.part_of:
            where += ", each decided by a fit that did not see it"
        before = f"{comparison.level('keep', 'accuracy').value:.1%}"
        if winner == "keep":
            return f"{where}, its {self.score} is {before}."
        result, lead = comparison.results[winner], self._points(comparison.lead(winner, "keep", "accuracy"))
        change = (
            f"{where}, {self.score} goes from {before} to {comparison.level(winner, 'accuracy').value:.1%}: {lead}."
        )
        if np.array_equal(data.utility(result), result.accuracy):
            return change
        return f"{change} Net of all costs, it is {self._utility(comparison.lead(winner, 'keep', 'utility'))}."

    def _cost(self, winner: str) -> str:
        def cost(name: str) -> str:
            return self._money(self.comparison.level(name, "cost").value or 0)

        said = f"Per thousand questions it costs {cost(winner)}"
        if winner != "keep":
            said += f", against {cost('keep')} for {self._name('keep')}"
        if not (self.goal.value or self.goal.within):
            return f"{said}, in utility, where a right answer is worth 1."
        return f"{said}." if self.data.cost_unit else f"{said}, in the unit of the log's costs."

    def _latency(self, name: str) -> dict[str, str]:
        if not (limit := self.goal.max_latency):
            return {}
        own, before = (self.data.slow_latency(self.comparison.results[each]) or 0.0 for each in (name, "keep"))
        said = f"Its latency is {own:.3g} or less on {LATENCY_QUANTILE:.0%} of questions, "
        if own > limit:
            return {"latency": f"{said}which is over the limit of {limit:g}. Nothing faster is shown to be as good."}
        over = f" The baseline's, {before:.3g}, is over it." if before > limit else ""
        return {"latency": f"{said}within the limit of {limit:g}.{over}"}

    def _name(self, verdict: str, article: str = "the") -> str:
        finalist = self.comparison.finalists[verdict]
        if not isinstance(finalist.candidate, Fixed):
            return f"{article} {finalist.label}"
        return f'"{finalist.candidate.action if verdict == "keep" else finalist.label}"'

    def _rival(self, question: OpenQuestion) -> str:
        return f'"{question.label}"' if question.is_fixed else f"a {question.label}"

    def _references(self) -> str:
        return wording.listed(["the first answer" if each == KEEP else f'"{each}"' for each in self.found.references])

    def _confidence(self) -> str:
        return f"{100 * self.goal.confidence:g}% confidence"

    def _money(self, amount: float) -> str:
        size = abs(amount)
        if self.data.cost_unit == "tokens":
            return f"{size:,.0f} tokens"
        small = 1e-12 <= size < 0.1
        digits = np.format_float_positional(size, 2, fractional=False) if small else f"{size:,.2f}"
        return f"${digits}" if self.data.cost_unit == "usd" else digits

    def _points(self, lead: Estimate) -> str:
        def signed(share: float) -> str:
            return f"{round(round(100 * share, 9), 1) + 0.0:+.1f}"

        return f"{signed(lead.value or 0)} points{_interval(lead, signed)}"

    def _utility(self, lead: Estimate) -> str:
        """As better or worse, so that it cannot be read as a price."""
        value = self.goal.value

        def size(gain: float) -> str:
            return self._money(gain * value * THOUSAND) if value else f"{abs(gain):.3f}"

        def side(gain: float) -> str:
            return "worse" if gain < 0 else "better"

        gain, low, high = lead.value or 0.0, lead.ci_low, lead.ci_high
        if not gain and low is None:
            return "no different"
        interval = _interval(lead, lambda end: f"{size(end)} {side(end)}")
        if low is not None and high is not None and side(low) == side(high):
            interval = f" (95% interval {' to '.join(map(size, sorted((low, high), key=abs)))})"
        return f"{side(gain)} by {size(gain)} {'per thousand questions' if value else 'utility per question'}{interval}"


def costliest_reference(found: Recommendation) -> tuple[str, str]:
    """The finalist whose bill a saving is a share of, and its action."""
    comparison = found.comparison
    held_to = [
        (name, each.candidate.action)
        for name, each in comparison.finalists.items()
        if isinstance(each.candidate, Fixed) and (name == "keep" or each.candidate.action in found.references)
    ]
    return max(held_to, key=lambda each: comparison.level(each[0], "cost").value or 0.0)


def _interval(estimate: Estimate, show: Callable[[float], str]) -> str:
    if estimate.ci_low is None or estimate.ci_high is None:
        return f" (no interval: {estimate.cannot_estimate})"
    return f" (95% interval {show(estimate.ci_low)} to {show(estimate.ci_high)})"
