"""The summary, `diff` and its sweep, on a small synthetic study with a known answer."""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from scipy import stats
from typer.testing import CliRunner

from receipts import receipt
from stepworth.analysis.effects.repairs import as_metrics, effects
from stepworth.analysis.outcomes.config import InferenceParams
from stepworth.analysis.outcomes.table import summarise
from stepworth.analysis.stats.jackknife import mean_estimate
from stepworth.archive.audit.differences import flatten
from stepworth.archive.lineage.paired import write_unit_values
from stepworth.archive.lineage.summary import summary
from stepworth.cli import differences
from stepworth.core.records import write_metrics, write_record
from stepworth.report.metric import read_metrics
from studies import commit_all, run

TASKS = 200
GAIN = "verdict.policies.always.gain"
# Signs that alternate within each pair of tasks, so that the change has no skew and its interval is Student's.
WOBBLE = np.tile([1.0, -1.0], TASKS // 2)


def write_results(study, cost, *, lenient=False, wobble=0.0, judged=TASKS):
    """A retry is right on 30 points more than the first answer, so it pays up to a cost of 0.3."""
    number = np.arange(TASKS)
    right = {"keep": number % 10 < 4, "retry": (number % 10 < 7) | (lenient & (number % 10 == 9))}
    table = pd.concat(
        pd.DataFrame({"task": [f"t{n:03}" for n in number], "action": action, "correct": correct})
        for action, correct in right.items()
    )
    outcomes, inference = summarise(table, "keep"), InferenceParams()
    gain = right["retry"] * 1.0 - right["keep"] - cost + wobble * (1 + WOBBLE)
    policy = "always" if gain.mean() > 0 else "keep"
    policies = {"keep": {"label": "keep"}, "always": {"label": "always retry", "gain": mean_estimate(gain)}}
    with chdir(study):
        verdict = {"verdict": policy, "policy": policy, "goal": "utility", "policies": policies}
        write_metrics(Path("metrics/verdict.json"), verdict)
        write_metrics(Path("metrics/effects.json"), as_metrics(effects(outcomes, inference)))
        gains = outcomes.units.assign(**{GAIN: gain})[:judged]
        write_unit_values(outcomes, [gains], inference, {"summary.verdict.gain": GAIN})
        params = {"cost": {"retry": cost}, "grader": {"kind": "lenient\x1b[2J" if lenient else "exact"}}
        write_record(Path("data/receipts/verdict.json"), receipt("verdict", params=params))


@pytest.fixture
def small(tmp_path):
    folder = tmp_path / "a study"
    folder.mkdir()
    (folder / "dvc.yaml").touch()
    write_results(folder, 0.1)
    commit_all(tmp_path)
    return folder


def diff(study, *arguments):
    differences.register(app := typer.Typer())
    done = CliRunner().invoke(app, ["diff", *arguments, "--study", str(study)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def test_it_opens_with_the_change_and_the_verdict(small):
    write_results(small, 0.4)
    assert diff(small).splitlines()[:4] == [
        "Inputs that changed: 1",
        "  params cost.retry: 0.1 -> 0.4",
        "The verdict CHANGED: always retry -> keep",
        "  gain: +0.2000 -> +0.0000, change -0.2000",
    ]
    write_results(small, 0.15)
    assert "The verdict is the same: always retry\n  gain: +0.2000 -> +0.1500, change -0.0500 [same on all" in diff(
        small
    )


def test_a_policys_change_has_the_paired_t_interval(small):
    write_results(small, 0.1, wobble=0.05)
    paired = json.loads(diff(small, "--json"))["metrics"][f"{GAIN}.value"]["paired"]
    expected = stats.ttest_1samp(0.05 * (1 + WOBBLE), 0).confidence_interval()
    assert (paired["ci_low"], paired["ci_high"]) == pytest.approx(tuple(expected), abs=2e-6)


def test_effects_are_paired_and_filtered_and_a_parameter_stays_text(small):
    write_results(small, 0.1, lenient=True)
    moved = json.loads(diff(small, "--json", "--filter", "pooled.pooled*net.value"))["metrics"]
    ((name, net),) = moved.items()
    assert name == "effects.pooled.pooled.retry.net.value"
    assert 0 < net["paired"]["ci_low"] < net["paired"]["value"] == 0.1
    text = diff(small, "--filter", "repairs")
    assert "retry.repairs" in text and "retry.net" not in text and "\x1b" not in text


def test_values_that_are_older_than_the_metrics_give_no_interval(small):
    older = (small / "metrics/paired/units.json").read_bytes()
    write_results(small, 0.1, lenient=True)
    (small / "metrics/paired/units.json").write_bytes(older)
    assert not any("paired" in each for each in json.loads(diff(small, "--json"))["metrics"].values())
    (small / "metrics/paired/units.json").unlink()
    assert "No paired intervals: one of the two has no metrics/paired/units.json." in diff(small)


def test_effects_are_paired_though_the_verdict_judged_no_task(small):
    write_results(small, 0.15, lenient=True, judged=0)
    moved = json.loads(diff(small, "--json"))["metrics"]
    assert moved["effects.pooled.pooled.retry.net.value"]["paired"]["value"] == 0.1
    assert "paired" not in moved[f"{GAIN}.value"]


def test_a_sweep_is_in_the_parameters_order_and_marks_the_flip(small):
    head = run(small, "git", "rev-parse", "HEAD").strip()
    for name, cost in {"dear": 0.5, "free": 0, "middling": 0.25}.items():
        write_results(small, cost)
        commit = run(small, "git", "stash", "create").strip()
        run(small, "git", "update-ref", f"refs/exps/{head[:2]}/{head[2:]}/{name}", commit)
    rows = json.loads(diff(small, "--sweep", "--json"))["rows"]
    assert [(row["revision"], row["result"]["value"], row["flips"]) for row in rows] == [
        ("free", 0.3, False),
        ("HEAD", 0.2, False),
        ("middling", 0.05, False),
        ("dear", 0, True),
    ]
    text = diff(small, "dear", "free", "middling", "--metric", GAIN)
    assert "flips between cost.retry = 0.25 and 0.5: always retry -> keep" in text
    dots = [line.index("●") for line in text.splitlines() if "●" in line]
    assert len(dots) == 3 and dots == sorted(set(dots), reverse=True)
    with pytest.raises(Exception, match="Did you mean 'always'"):
        diff(small, "--sweep", "--metric", "verdict.policies.alwais")


def test_many_changed_files_are_counted_by_folder(small):
    code = {f"src/m{number}.py": "1" for number in range(20)} | {"grader.py": "1"}
    write_record(small / "data/receipts/other.json", receipt("other", code=code))
    assert diff(small).splitlines()[:3] == ["Inputs that changed: 21", "  grader.py: added", "  src/: 20 files"]


def test_no_program_that_the_repository_names_is_run(small, tmp_path):
    for key in ("filter.mark.smudge", "core.fsmonitor", "diff.mark.textconv"):
        run(small, "git", "config", key, f"touch {tmp_path / 'ran'}; cat")
    (tmp_path / ".git/info/attributes").write_text("* filter=mark diff=mark\n")
    write_results(small, 0.2)
    assert "0.1 -> 0.2" in diff(small)
    assert not (tmp_path / "ran").exists()


def test_the_reference_studys_summary_fits_on_a_screen(repo):
    leaves = flatten(summary(read_metrics((repo / "metrics").glob("*.json"))))
    wanted = {"verdict.advice", "verdict.gain_ci", "net.calculator", "utility.router", "probe_error_smol3000.bundle"}
    assert wanted <= set(leaves)
    # A cost or a probe moves neither the effects nor the controller study. DVC adds a line of headings.
    assert sum(not name.startswith(("net.", "cost_ratio.", "pass_diff.")) for name in leaves) < 40
    assert max(map(len, leaves)) + 2 * max(len(str(value)) for value in leaves.values()) < 80
