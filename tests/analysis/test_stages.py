"""The analysis stages, from files to metrics, on synthetic studies whose truth is known."""

import json
import runpy
import shutil
from functools import reduce

import numpy as np
import pandas as pd
import pytest

from stepworth import Policy
from stepworth.core.errors import InputError
from stepworth.core.hashing import files_under
from stepworth.report.page import write_study_report
from synthetic import DEFAULT_PARAMS, EVALUATION, FITTING, PUBLISHED, write_study

pytestmark = pytest.mark.slow

PARAMS = DEFAULT_PARAMS | {"inference": PUBLISHED | {"draws": 500}, "probe": {"draws": 500}}
ALL = (*FITTING, *EVALUATION)


@pytest.fixture(scope="module")
def run(repo):
    def run(folder, stages=ALL, **params):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            patch.setenv("STEPWORTH_PARAMS", json.dumps(PARAMS | params))
            for name in stages:
                runpy.run_path(str(repo / "stages" / f"{name}.py"))
        return {path.stem: json.loads(path.read_text()) for path in folder.glob("metrics/*.json")}

    return run


@pytest.fixture(scope="module")
def planted(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("planted")
    write_study(folder)
    return folder, run(folder)


@pytest.fixture
def copy(planted, tmp_path):
    return shutil.copytree(planted[0], tmp_path / "study")


def edit(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in files_under(folder)}


def leaves(tree):
    yield tree
    for key, value in tree.items():
        assert "." not in key
        assert not isinstance(value, list)
        if isinstance(value, dict):
            yield from leaves(value)


def check_intervals(metrics):
    for node in leaves(metrics):
        if "ci_low" in node:
            assert node["ci_low"] < node["ci_high"]
        elif "value" in node and len(node) > 1:
            assert node["cannot_estimate"]


def test_a_planted_signal_is_found(planted):
    metrics = planted[1]
    scores = metrics["policies"]["scores"]["grid"]["pooled"]
    for contrast in (
        "router_full_minus_lookup",
        "router_full_minus_placebo_full",
        "vector_minus_matched_scalar",
    ):
        assert scores["contrasts"][contrast]["gross"]["ci_low"] > 0
    gross = {name: policy["gross"]["value"] for name, policy in scores["policies"].items()}
    assert max(gross, key=gross.get) == "oracle_ceiling"
    assert scores["policies"]["router_full"]["net"]["value"] < gross["router_full"]
    assert scores["policies"]["router_tokens"]["net"]["value"] == gross["router_tokens"]

    probes = metrics["probes"]
    contrasts = probes["errors"]["pooled"]["contrasts"]
    assert contrasts["answer_states_minus_bundle"]["benefit_mse"]["ci_high"] < 0
    assert contrasts["prompt_states_minus_bundle"]["benefit_mse"]["ci_high"] > 0
    assert probes["fits"]["answer_states"]["selected"]["model0"]["calculator"]["block"] == -4
    assert probes["shuffled"]["bundle"]["correctness_brier"]["p"] == pytest.approx(1 / 33, abs=1e-6)
    assert "empty" in probes["fits"]["option_tokens"]["cannot_estimate"]
    assert metrics["verdict"]["verdict"] == "router"
    check_intervals(metrics)


def test_no_signal_is_not_found(tmp_path, run):
    write_study(tmp_path, planted=False)
    metrics = run(tmp_path, (*FITTING, "policies", "probes", "verdict"))
    for name, contrast in metrics["policies"]["scores"]["grid"]["pooled"]["contrasts"].items():
        if name.endswith(("_minus_lookup", "placebo_full", "placebo_tokens")):
            assert contrast["gross"].get("ci_low", 0) <= 0, name
    for name, contrast in metrics["probes"]["errors"]["pooled"]["contrasts"].items():
        if name.endswith("no_signal"):
            assert contrast["benefit_mse"]["ci_high"] > 0, name
    assert metrics["verdict"]["verdict"] != "router"


def test_heldout_labels_change_no_fitted_parameter(planted, copy, run):
    edit(copy / "build/heldout/outcomes.csv", lambda t: t.assign(correct=1 - t["correct"]))
    shutil.rmtree(copy / "build/predictions")
    metrics = run(copy, (*FITTING, "effects"))
    assert contents(copy / "build/predictions") == contents(planted[0] / "build/predictions")
    assert metrics["effects"] != planted[1]["effects"]


def test_heldout_signals_change_no_fitted_parameter(planted, copy, run):
    signals = pd.read_csv(copy / "build/signals/signals.csv")
    heldout = (signals["split"] == "heldout").to_numpy()
    signals.loc[heldout, ["confidence", "p_true"]] = 0.0
    signals.to_csv(copy / "build/signals/signals.csv", index=False)
    states = np.load(copy / "build/signals/states/model0.npy")
    states[heldout[: len(states)]] *= 5
    np.save(copy / "build/signals/states/model0.npy", states)
    run(copy, FITTING)
    new, old = (contents(folder / "build/predictions") for folder in (copy, planted[0]))
    changed = {str(path) for path in old if new[path] != old[path]}
    assert {"routers/router_full.csv", "probes/answer_states.csv"} <= changed
    assert not any(path.endswith("fits.json") for path in changed)


def test_one_models_constant_signal_gives_it_the_training_mean(copy, run):
    edit(copy / "build/signals/signals.csv", lambda t: t.assign(p_true=t["p_true"].mask(t["model"] == "model0", 0.9)))
    errors = run(copy, ("fit_probes", "probes"))["probes"]["errors"]
    assert errors["model0"]["probes"]["p_true"] == errors["model0"]["probes"]["no_signal"]
    assert errors["model1"]["probes"]["p_true"] != errors["model1"]["probes"]["no_signal"]


def test_costs_and_widths_are_real_parameters(planted, copy, run):
    cost = {"actions": {"keep": 0, "retry": 0.1, "calculator": 0.01}}
    metrics = run(copy, ("fit_probes", "probes", "policies"), cost=cost, probe={"widths": [2], "draws": 100})

    def share(metrics):
        return metrics["policies"]["scores"]["grid"]["pooled"]["policies"]["router_full"]["shares"]["calculator"]

    assert share(metrics) > share(planted[1]) + 0.05
    assert metrics["probes"]["fits"]["answer_states"]["selected"]["model1"]["keep"]["width"] == 2


def test_the_studys_policy_makes_the_locked_predictions_and_the_judged_choices(planted):
    folder, metrics = planted
    policy = Policy.load(folder / "policy.json")
    signals = pd.read_csv(folder / "build/signals/signals.csv").query("split == 'heldout'")
    decisions = [policy.decide(row, model=row["model"], dataset=row["dataset"]) for row in signals.to_dict("records")]
    forecasts = [[each.success[action] for action in policy.actions] for each in decisions]
    locked = pd.read_csv(folder / f"build/predictions/routers/{metrics['verdict']['router']}.csv")
    assert np.allclose(locked.iloc[:, 2:], forecasts, atol=1e-6)
    calculates = signals.assign(x=[each.action == "calculator" for each in decisions])
    share = calculates.groupby(["dataset", "group"])["x"].mean().groupby("dataset").mean().mean()
    assert share == pytest.approx(metrics["verdict"]["policies"]["router"]["shares"]["calculator"], abs=1e-6)
    assert "build/heldout/outcomes.csv" in policy.evidence


def test_a_delegate_run_for_one_model_is_fitted_and_chosen_for_it_alone(tmp_path, run):
    write_study(tmp_path, scale=0.2)
    for name in ("learning", "heldout"):
        edit(
            tmp_path / f"build/{name}/outcomes.csv",
            lambda t: pd.concat(
                [t, t.query("model == 'model1' and action == 'keep'").assign(action="delegate", correct=1)]
            ),
        )
    with pytest.raises(InputError, match=r"Set cost\.actions\.delegate"):
        run(tmp_path, ("fit_routers", "policies"))
    metrics = run(tmp_path, cost={"actions": {"keep": 0, "retry": 0.1, "calculator": 0.25, "delegate": 0.3}})
    scores = metrics["policies"]["scores"]["grid"]
    shares = [scores[model]["policies"]["router_full"]["shares"]["delegate"] for model in ("model0", "model1")]
    assert shares[0] == 0
    assert shares[1] > 0.5
    narrower = metrics["policies"]["scores"]["grid_published_actions"]["model1"]["policies"]
    assert "delegate" not in narrower["router_full"]["shares"]
    assert narrower["always_abstain"]["gross"]["value"] == pytest.approx(0.658, abs=5e-4)
    bounds = metrics["native_choice"]
    assert bounds["model0"]["balanced"]["lower"]["value"] < bounds["model0"]["balanced"]["upper"]["value"]
    assert bounds["model1"]["balanced"]["lower"] == bounds["model1"]["balanced"]["upper"]


def test_probes_are_set_side_by_side_only_over_the_same_models(planted, copy, run):
    assert planted[1]["probes"]["compared_on"] == "pooled"
    (copy / "build/signals/states/model0.npy").unlink()
    metrics = run(copy, ("fit_probes", "probes", "summary"))
    own = metrics["probes"]["errors"]["model1"]["probes"]
    assert "probe_error" not in metrics["summary"]
    plotted = pd.read_csv(copy / "metrics/plots/probes.csv", index_col="probe")["benefit_mae"]
    for name in ("bundle", "answer_states"):
        shown = [metrics["summary"]["probe_error_model1"][name], plotted[name]]
        assert shown == pytest.approx([own[name]["benefit_mae"]["value"]] * 2, abs=1e-4)
        assert metrics["probes"]["shuffled"][name]["benefit_mse"]["true"] == own[name]["benefit_mse"]["value"]
    write_study_report(copy)
    assert "these tables are of model1 alone" in (copy / "report/index.html").read_text()


OWN_STUDY = {"router": {}, "inference": {}}


def priced(folder):
    """A token costs a millionth of a dollar, and a token of a signal call a hundredth of that."""
    for name, price in {"learning/outcomes": 1e-6, "heldout/outcomes": 1e-6, "signals/costs": 1e-8}.items():
        edit(folder / f"build/{name}.csv", lambda t, price=price: t.assign(usd=price * t["tokens"]))


def test_a_users_study_gets_its_verdict_from_recorded_dollars_and_recorded_signals(copy, run):
    priced(copy)
    verdict = run(copy, ("fit_routers", "verdict"), **OWN_STUDY, verdict={"value": 0.02})["verdict"]
    assert (verdict["verdict"], verdict["cost_unit"]) == ("router", "usd")
    policies = verdict["policies"]
    assert [policies[name]["cost_per_thousand"]["value"] for name in ("keep", "always")] == [0.8, 2.4]
    policy = Policy.load(copy / "policy.json")
    assert "forecast_calculator" in policy.signals("model0")
    signal_calls = {"router_forecast": 1, "router_all_signals": 8}[verdict["router"]]
    spent = 0.8 + 0.004 * signal_calls + 1.6 * policies["router"]["shares"]["calculator"]
    spent += 0.8 * policies["router"]["shares"].get("retry", 0)
    assert policies["router"]["cost_per_thousand"]["value"] == pytest.approx(spent, abs=1e-4)


def test_without_prices_a_studys_costs_are_tokens(copy, run):
    verdict = run(copy, ("fit_routers", "verdict"), **OWN_STUDY, verdict={"within": 3})["verdict"]
    assert (verdict["cost_unit"], verdict["policies"]["keep"]["cost_per_thousand"]["value"]) == ("tokens", 800_000)
    assert verdict["reference"] == "calculator"
    assert verdict["groups"] == {"heldout": 427, "train": 183, "validation": 171}
    with pytest.raises(InputError, match="Give the value in tokens"):
        run(copy, ["verdict"], **OWN_STUDY, verdict={"value": 0.02})


def test_the_units_files_average_to_the_metrics(planted):
    folder, metrics = planted
    for name, column in {
        "policies": "policies.scores.grid.pooled.contrasts.router_full_minus_lookup.net",
        "probes": "probes.errors.pooled.probes.bundle.benefit_mae",
        "verdict": "verdict.policies.router.gain",
    }.items():
        units = pd.read_csv(folder / f"build/units/{name}.csv")
        mean = units.groupby(["model", "dataset", "group"])[column].mean().groupby(["model", "dataset"]).mean().mean()
        assert mean == pytest.approx(reduce(dict.get, column.split("."), metrics)["value"], abs=1e-5)


def no_right_answers(folder):
    for name in ("learning", "heldout"):
        edit(folder / f"build/{name}/outcomes.csv", lambda t: t.assign(correct=0))


def signals_off(folder):
    edit(folder / "build/signals/signals.csv", lambda t: t.assign(**dict.fromkeys(t.columns[5:], np.nan)))
    edit(folder / "build/signals/costs.csv", lambda t: t[:0])
    (folder / "build/signals/cards.json").write_text("{}")
    shutil.rmtree(folder / "build/signals/states")


def constant_signals(folder):
    edit(folder / "build/signals/signals.csv", lambda t: t.assign(**dict.fromkeys(t.columns[5:-1], 1)))
    np.save(folder / "build/signals/states/model0.npy", np.ones((100, 2, 3, 4), np.float32))


def two_groups_a_split(folder):
    for name in ("learning", "heldout"):
        edit(folder / f"build/{name}/outcomes.csv", lambda t: t.assign(group=t["split"] + t["dataset"]))


def no_training_split(folder):
    for name in ("learning/outcomes", "signals/signals"):
        edit(folder / f"build/{name}.csv", lambda t: t.replace({"split": {"train": "validation"}}))


def one_dataset_to_learn_from_and_a_users_own_action(folder):
    edit(folder / "build/learning/outcomes.csv", lambda t: t.query("dataset == 'tatqa' and task.str[-1] == '0'"))
    for name in ("learning", "heldout"):
        edit(
            folder / f"build/{name}/outcomes.csv", lambda t: t.query("action != 'retry'").replace("calculator", "vote")
        )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (no_right_answers, "one class"),
        (signals_off, "empty"),
        (constant_signals, "constant"),
        (two_groups_a_split, "too few"),
        (no_training_split, "too few"),
        (one_dataset_to_learn_from_and_a_users_own_action, "too few"),
    ],
)
def test_degenerate_data_gives_a_stated_cannot_estimate(tmp_path, run, spoil, reason):
    write_study(tmp_path, models=1, scale=0.1)
    spoil(tmp_path)
    metrics = run(tmp_path, cost={"actions": {"keep": 0, "retry": 0.1, "calculator": 0.25, "vote": 0.5}})
    assert reason in metrics["policies"]["fits"]["router_full"]["cannot_estimate"]
    assert reason in metrics["probes"]["fits"]["bundle"]["cannot_estimate"]
    check_intervals(metrics)
    assert Policy.load(tmp_path / "policy.json").decide(dataset="finqa").action
    write_study_report(tmp_path)
    assert "Cannot estimate router full" in (tmp_path / "report/index.html").read_text()


@pytest.mark.parametrize(
    ("stage", "params", "message"),
    [
        ("fit_routers", {"router": {"signals": ["confidense"]}}, "Did you mean 'confidence'"),
        ("fit_probes", {"probe": {"width": [2]}}, "Did you mean 'widths'"),
        ("fit_probes", {"probe": {"blocks": [-2]}}, "not recorded"),
        ("verdict", {"verdict": {"card": "low_stake"}}, "Did you mean 'low_stakes'"),
        ("verdict", {"verdict": {"within": 0.02}}, "For 2%, write 2"),
        ("verdict", {"verdict": {"within": 200}}, "within 200: give points of accuracy"),
        ("verdict", {"verdict": {"wrong": -1}}, "Add `value`"),
        ("verdict", {"verdict": {"card": "low_stakes", "within": 2}}, "Remove `card`"),
    ],
)
def test_a_wrong_parameter_names_its_fix(planted, run, stage, params, message):
    with pytest.raises(InputError, match=message):
        run(planted[0], [stage], **params)


def test_the_report_links_each_analysis_to_its_metrics(copy):
    write_study_report(copy)
    page = (copy / "report/index.html").read_text()
    for metric in (
        "policies.scores.grid.pooled.contrasts.router_full_minus_lookup.net.ci_low",
        "native_choice.pooled.balanced.lower.value",
        "probes.errors.pooled.probes.bundle.benefit_mae.value",
        "inference.model_contrasts.tests",
        "verdict.policies.router.gain.value",
    ):
        assert f'data-metric="{metric}"' in page
