import json
import re

import numpy as np
import pandas as pd
import pytest

from stepworth import Policy
from stepworth.analysis.verdict.config import Calls, Goal
from stepworth.analysis.verdict.from_log import advise
from stepworth.analysis.verdict.splitting import Split
from stepworth.analysis.verdict.wording import percent
from stepworth.core.errors import InputError
from stepworth.core.hashing import sha256_file
from stepworth.core.records import rounded
from synthetic import escalation_log, log_of

COSTS = {"keep": 0.0, "retry": 0.1}


def run(log, baseline="keep", signals=(), calls=None, **goal):
    return advise(log, baseline, signals, goal=Goal(**goal), calls=calls)


def retry_log(tasks, keep, retry, seed=0, **columns):
    rng = np.random.default_rng(seed)
    chances = {"keep": np.broadcast_to(keep, tasks), "retry": retry}
    return log_of(chances, rng, costs=COSTS, noise=rng.random(tasks), **columns)


def cost(advice, name):
    return advice.metrics["policies"][name]["cost_per_thousand"].value


def test_keep_when_the_gain_is_not_worth_the_cost():
    assert run(retry_log(2000, 0.6, 0.62), signals=["noise"]).metrics["verdict"] == "keep"


def test_always_when_it_is():
    advice = run(retry_log(2000, 0.5, 0.8), signals=["noise"])
    assert (advice.metrics["verdict"], advice.policy.decide().action) == ("always", "retry")
    gain = advice.metrics["policies"]["always"]["gain"]
    assert gain.ci_low < 0.3 - 0.1 < gain.ci_high
    assert cost(advice, "always") == pytest.approx(100)


def test_lookup_when_it_depends_on_the_dataset():
    dataset = np.tile(["sums", "prose"], 1000)
    advice = run(retry_log(2000, 0.5, np.where(dataset == "sums", 0.9, 0.3), dataset=dataset), signals=["noise"])
    assert advice.metrics["verdict"] == "lookup"
    assert [advice.policy.decide(dataset=name).action for name in ("sums", "prose")] == ["retry", "keep"]


def test_a_router_names_all_that_it_reads_its_nearest_simple_rival_and_how_it_does_where_it_answers():
    rng, dataset = np.random.default_rng(0), np.tile(["sums", "prose"], 2000)
    ease, other = rng.random((2, 4000))
    chances = {"keep": ease, "retry": np.where(dataset == "sums", 0.95, 0.1)}
    log = log_of(chances, rng, costs=COSTS, dataset=dataset, ease=ease, other=other)
    found = run(log, signals=["ease", "other"], wrong=-1, abstain=0).metrics
    said, router = found["sentences"], found["policies"]["router"]
    assert found["verdict"] == "router" and "each question on its dataset, ease and other." in said["advice"]
    assert f"the lookup would be worse by {router['versus']['lookup'].value:.3f} utility" in said["lookup"]
    # It abstains on the harder half of the prose. It is right on 75% of the other half, and on 95% of the sums.
    answered, right = map(float, re.fullmatch(r"It answers (\d+)% .* is (.*)%\.", said["answered"]).groups())
    assert (answered, right) == pytest.approx((75, (75 + 2 * 95) / 3), abs=3)


def test_a_share_is_not_rounded_to_none_or_all():
    assert list(map(percent, (0, 0.004, 0.006, 0.996, 1))) == ["0%", "under 1%", "1%", "over 99%", "100%"]


@pytest.fixture(scope="module")
def escalation():
    return escalation_log(3000, np.random.default_rng(0))


def test_router_when_a_signal_tells_and_the_first_call_is_always_paid(escalation):
    advice = run(escalation, "small", ["confidence"])
    assert advice.metrics["verdict"] == "router"
    assert [advice.policy.decide({"confidence": x}).action for x in (-2, 2)] == ["large", "small"]
    escalated = advice.metrics["policies"]["router"]["shares"]["large"]
    assert cost(advice, "router") == pytest.approx(20 + 200 * escalated)
    assert cost(advice, "always") == pytest.approx(220)


def test_not_enough_data_names_an_amount_that_is_enough():
    needed = []
    for tasks in (1, 12, 120):
        advice = run(retry_log(tasks, 0.5, 0.62))
        assert (advice.metrics["verdict"], advice.policy.decide().action) == ("not_enough_data", "keep")
        assert f"{advice.metrics['groups_needed'] - tasks:,} more" in advice.metrics["sentences"]["advice"]
        needed.append(advice.metrics["groups_needed"])
    assert needed[-1] == pytest.approx(0.49 * (2 * 1.96 / 0.05) ** 2, rel=0.2)  # an interval as wide as the margin
    assert run(retry_log(needed[-1], 0.5, 0.62)).metrics["verdict"] in ("keep", "always")


@pytest.mark.parametrize(("tasks", "verdict"), [(40, "not_enough_data"), (400, "keep")])
def test_an_action_that_never_changed_an_answer_is_ruled_out_only_by_many_groups(tasks, verdict):
    assert run(retry_log(tasks, 0.0, 0.0).assign(cost=0.0)).metrics["verdict"] == verdict


def test_a_tiny_log_is_told_what_a_wider_tolerance_would_take():
    tight, wide = (run(retry_log(12, 0.5, 0.62), within=within) for within in (0.02, 0.04))
    assert tight.sentences[0].endswith("With twice the tolerance, a quarter as many should.")
    assert wide.groups_needed == pytest.approx(tight.groups_needed / 4, rel=0.1)


def test_many_tasks_in_few_groups_are_not_enough():
    assert run(retry_log(2000, 0.2, 0.9, group=np.arange(2000) % 10)).metrics["verdict"] == "not_enough_data"


def test_a_noisy_action_that_nothing_beats_does_not_displace_a_proven_router():
    """The retry flips every answer for no net gain. A signal marks the few that it is sure to repair."""
    task = np.arange(400)
    flagged = (task % 20 == 0) * 1.0
    log = retry_log(400, task % 2, 1 - task % 2, flagged=flagged).assign(cost=lambda t: t["cost"] / 100)
    log.loc[(log["flagged"] == 0) & (log["action"] == "retry"), "cost"] = 0.04
    advice = run(log, signals=["flagged"])
    assert advice.metrics["policies"]["router"]["versus"]["always"].ci_low < 0
    assert advice.metrics["verdict"] == "router"


def test_a_costly_signal_turns_the_verdict(escalation):
    advice = run(escalation, "small", ["confidence"], Calls(signal_costs={"confidence": 0.2}))
    assert advice.metrics["verdict"] == "always"


def test_a_cheaper_action_goes_first_and_the_baseline_does_not_pay_for_it(escalation):
    log = escalation.assign(confidence=escalation["confidence"].where(escalation["action"] == "small"))
    advice = run(log, "large", ["confidence"])
    assert (advice.metrics["verdict"], advice.policy.first) == ("router", "small")
    assert (cost(advice, "keep"), cost(advice, "always")) == pytest.approx((200, 20))
    assert cost(advice, "router") == pytest.approx(20 + 200 * advice.metrics["policies"]["router"]["shares"]["large"])


@pytest.mark.parametrize(
    ("calls", "always", "wasted"), [(Calls(standalone=True), 200, 20), (Calls(first="none"), 200, 0)]
)
def test_calls_that_a_policy_does_not_need_are_not_charged(escalation, calls, always, wasted):
    advice = run(escalation, "small", ["confidence"], calls)
    share = advice.metrics["policies"]["router"]["shares"]["large"]
    assert cost(advice, "always") == pytest.approx(always)
    assert cost(advice, "router") == pytest.approx(20 * (1 - share) + (200 + wasted) * share)


def test_dollars_and_a_value_are_the_same_as_utilities(escalation):
    plain = run(escalation, "small", ["confidence"], wrong=-1)
    priced = run(escalation.assign(cost=escalation["cost"] / 8), "small", ["confidence"], wrong=-1, value=1 / 8)
    assert priced.metrics["policies"]["router"]["gain"].value == pytest.approx(
        plain.metrics["policies"]["router"]["gain"].value
    )
    assert "$" in priced.metrics["sentences"]["cost"]


def test_abstaining_wins_when_errors_cost_much():
    advice = run(retry_log(400, 0.3, 0.3), wrong=-4, abstain=0)
    assert (advice.metrics["verdict"], advice.policy.decide().action) == ("always", "abstain")


def test_a_signal_on_another_actions_row_or_replicate_cannot_leak():
    log = retry_log(2000, 0.5, 0.6)
    assert (
        run(log.assign(noise=log["noise"].where(log["action"] == "keep", log["correct"])), signals=["noise"]).metrics[
            "verdict"
        ]
        != "router"
    )
    later = retry_log(2000, 0.5, 0.6, seed=1).query("action == 'keep'")
    both = pd.concat([later.assign(replicate=2, noise=later["correct"]), log.assign(replicate=1)])
    assert run(both, signals=["noise"]).metrics["policies"] == run(log, signals=["noise"]).metrics["policies"]


@pytest.mark.parametrize("goal", [{}, {"within": 0.03}])
def test_row_order_changes_nothing(escalation, goal):
    logs = (escalation, escalation.sample(frac=1, random_state=0))
    one, two = (run(log, "small", ["confidence"], **goal) for log in logs)
    assert (rounded(one.metrics), one.policy) == (rounded(two.metrics), two.policy)


def test_no_question_is_decided_by_a_fit_that_saw_its_label(escalation):
    before = run(escalation, "small", ["confidence"])
    fold = Split.of(before.data).folds()[0]
    flipped = escalation["task"].isin(before.data.units["task"][fold])
    after = run(escalation.assign(correct=escalation["correct"] ^ flipped), "small", ["confidence"])
    one, two = (each.found.comparison.results["router"].chosen for each in (before, after))
    assert (one == two)[fold].all()
    assert (one != two)[~fold].any()


def test_the_labels_that_certify_change_no_candidate(escalation):
    before = run(escalation, "large", ["confidence"], within=0.03)
    fitted = np.logical_or.reduce([curve.fitted for curve in before.found.curves])
    flipped = escalation["task"].isin(before.data.units["task"][~fitted])
    after = run(escalation.assign(correct=escalation["correct"] ^ flipped), "large", ["confidence"], within=0.03)

    def choices(advice):
        return [each.evaluate(before.data).chosen for curve in advice.found.curves for each in curve.candidates]

    assert np.array_equal(choices(before), choices(after))


def test_a_group_never_spans_folds_and_each_dataset_is_in_proportion():
    group = np.arange(1200) // 3
    data = run(retry_log(1200, 0.5, 0.5, group=group, dataset=group < 40)).data
    split = Split.of(data)
    assert pd.Series(split.place).groupby(data.group).nunique().max() == 1
    assert pd.Series(split.folds()[0]).groupby(data.units["dataset"]).mean().tolist() == [0.2, 0.2]


@pytest.mark.parametrize(
    ("tasks", "small", "verdict"), [(6000, 0.9, "always"), (6000, 0.6, "keep"), (50, 1.0, "not_enough_data")]
)
def test_the_cheapest_within_a_few_points(tasks, small, verdict):
    rng = np.random.default_rng(0)
    log = log_of({"large": np.full(tasks, max(small, 0.9)), "small": small}, rng, costs={"small": 1, "large": 10})
    assert run(log, "large", within=0.04).metrics["verdict"] == verdict


def test_a_router_that_only_mixes_at_random_is_not_recommended_as_cheapest():
    log = escalation_log(8000, np.random.default_rng(1), informative=False)
    advice = run(log, "large", ["confidence"], within=0.2)
    assert advice.metrics["verdict"] == "keep"
    assert "at random" in advice.metrics["sentences"]["router"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"signals": ["nois"]}, "Did you mean 'noise'"),
        (lambda t: t, {"signals": ["correct"]}, "cannot be a signal"),
        (lambda t: t.assign(noise=np.nan), {"signals": ["noise"]}, "empty on every row of 'keep'"),
        (lambda t: t, {"calls": Calls(first="rerty")}, "Did you mean 'retry'"),
        (lambda t: t, {"calls": Calls(signal_costs={"noise": 1})}, "Add --signal noise"),
        (lambda t: t.drop(columns="cost"), {"within": 0.02}, "needs costs"),
        (lambda t: t.replace("retry", "abstain"), {}, "Rename it"),
    ],
)
def test_bad_input_names_its_fix(change, options, message):
    with pytest.raises(InputError, match=message):
        run(change(retry_log(50, 0.5, 0.5)), **options)


@pytest.mark.slow
def test_the_command_writes_a_policy_and_a_report(escalation, tmp_path, cli):
    escalation.to_csv(tmp_path / "log.csv", index=False)
    options = ["--baseline", "small", "--signal", "confidence", "--value", "1", "--draws", "400"]
    printed = cli("advise", "log.csv", *options, "--out", "advice", cwd=tmp_path).stdout
    assert printed.startswith("Verdict: router")
    assert "Per thousand questions it costs $" in printed
    assert Policy.load(tmp_path / "advice/policy.json").evidence == {"log.csv": sha256_file(tmp_path / "log.csv")}
    assert "verdict.policies.router.gain.value" in (tmp_path / "advice/report.html").read_text()
    assert "not both" in cli("advise", "log.csv", *options, "--within", "2", "--wrong", "-1", code=2).stderr


@pytest.mark.mirror
@pytest.mark.parametrize(
    ("name", "options", "verdict"),
    [
        ("tatqa_routes", "--baseline direct --column action=route", "lookup"),
        ("mmlu_two_models", "--baseline mixtral --action gpt4 --column group=subject", "always"),
    ],
)
def test_the_public_logs_get_a_verdict(mirror, cli, name, options, verdict):
    done = cli("advise", mirror / f"outcomes/{name}.csv", "--column", "task=question_id", *options.split(), "--json")
    assert json.loads(done.stdout)["verdict"] == verdict
