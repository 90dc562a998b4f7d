import pandas as pd
import pytest

from stepworth.core.records import validate
from stepworth.report.findings.judging import COMMONEST_CHOICE, Finding, Untested
from stepworth.report.findings.page import commonest_choices, read_findings
from stepworth.report.metric import Metric, read_metrics

AGREES, DIFFERS, UNSURE, UNTESTABLE = "agrees", "differs", "cannot tell", "not testable here"


def cell(low, high):
    return {"value": (low + high) / 2, "ci_low": low, "ci_high": high}


def judge(cells, **rule):
    given = {"claim": "", "published": "", "metric": "file.*.net", "unit": "POINTS"}
    raw = {f"m{at}": {"net": each} for at, each in enumerate(cells)} | {"pooled": {"net": cell(-9, 9)}}
    return validate(given | rule, Finding, "a test").judge({"file": Metric(("file",), raw)})


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("ends", "sized", "sign_only"),
    [
        ((0.01, 0.02), AGREES, AGREES),
        ((0, 0.2), UNSURE, UNSURE),
        ((-0.2, 0.2), UNSURE, UNSURE),
        ((-0.02, 0.05), DIFFERS, UNSURE),
        ((-0.2, -0.1), DIFFERS, DIFFERS),
    ],
)
def test_an_effect_needs_its_side_of_zero(sign, ends, sized, sign_only):
    cells = [cell(*sorted(sign * end for end in ends))]
    assert judge(cells, rule="effect", value=sign * 0.1).verdict == sized
    assert judge(cells, rule="effect", value="positive" if sign > 0 else "negative").verdict == sign_only


@pytest.mark.parametrize(
    ("cells", "every", "some"),
    [
        ([cell(1, 2), cell(1, 3)], AGREES, AGREES),
        ([cell(1, 2), cell(-2, -1)], DIFFERS, AGREES),
        ([cell(1, 2), {"value": 1}], UNSURE, AGREES),
        ([cell(-2, 2), cell(-2, -1)], DIFFERS, UNSURE),
        ([cell(-3, -2), cell(-2, -1)], DIFFERS, DIFFERS),
        ([], UNSURE, UNSURE),
    ],
)
def test_an_effect_in_every_cell_or_in_some(cells, every, some):
    assert judge(cells, rule="effect", value=1).verdict == every
    assert judge(cells, rule="effect", value=1, cells_with_it="some").verdict == some


@pytest.mark.parametrize(
    ("cells", "verdict"),
    [
        ([cell(-0.005, 0.01)], AGREES),
        ([cell(-0.005, 0.02)], UNSURE),
        ([cell(0.001, 0.005)], DIFFERS),
        ([cell(-0.3, -0.2), cell(0.2, 0.3)], UNSURE),
        ([{"value": 0, "cannot_estimate": "every group gives the same value"}], UNSURE),
    ],
)
def test_no_effect_needs_a_narrow_interval(cells, verdict):
    assert judge(cells, rule="no effect", within=0.01).verdict == verdict


def test_a_recomputed_figure_must_round_to_the_published_one():
    found = judge([{"value": 1.189, "ci_low": 1.025, "ci_high": 1.358}], rule="recomputed", value=1.19, unit="RATIO")
    assert (found.ours.replace("\u00d7", ""), found.verdict) == ("1.19 [1.02, 1.36]", AGREES)
    assert judge([{"value": 1.184}], rule="recomputed", value=1.19, unit="RATIO").verdict == DIFFERS


def test_every_finding_names_a_metric_that_the_reference_study_has(repo):
    metrics = read_metrics((repo / "metrics").glob("*.json"))
    findings = [each for own in read_findings(repo / "data/findings.toml").values() for each in own]
    measured = [each for each in findings if not isinstance(each, Untested)]

    def named(finding):
        return finding.judge(metrics).ours != "Not measured" if finding.rule == "family" else finding.cells(metrics)

    assert measured and not [each.metric for each in measured if not named(each)]


@pytest.mark.parametrize(("abstains", "verdict"), [((1, 0.9), UNTESTABLE), ((1, 0.6), AGREES), ((None, 1), AGREES)])
def test_a_contrast_of_policies_that_both_abstain_tests_nothing(abstains, verdict):
    policies = {name: {"shares": {"abstain": share}} for name, share in zip("ab", abstains, strict=True)}
    raw = {"policies": policies, "contrasts": {"a_minus_b": {"gross": cell(1, 2)}}}
    assert judge_file(raw, "file.contrasts.a_minus_b.gross", "answers") == verdict


@pytest.mark.parametrize(("used", "verdict"), [(0, UNTESTABLE), (0.5, AGREES)])
def test_a_helper_that_is_never_used_tests_nothing(used, verdict):
    assert judge_file({"used_a_helper": used, "net": cell(1, 2)}, "file.net", "helpers") == verdict


@pytest.mark.parametrize(("second", "verdict"), [(["retry", "retry"], UNTESTABLE), (["retry", "keep"], AGREES)])
def test_a_choice_that_never_varies_tests_nothing(second, verdict):
    stated = {
        "model": list("aabbb"),
        "split": [*["heldout"] * 4, "train"],
        "choice_x": ["keep", "keep", *second, "other"],
    }
    choices = {COMMONEST_CHOICE: commonest_choices(pd.DataFrame(stated))}
    assert judge_file({"net": cell(1, 2)}, "file.net", "choices", choices) == verdict


def judge_file(raw, metric, needs, others=()):
    given = {"claim": "", "published": "", "metric": metric, "unit": "SCORE", "rule": "effect", "value": 1}
    metrics = {"file": Metric(("file",), raw), **dict(others)}
    return validate(given | {"needs": needs}, Finding, "a test").judge(metrics).verdict


def test_bounds_that_meet_are_shown_once():
    rule = {"rule": "no effect", "within": 0.01}
    assert judge([cell(0.1, 0.3)] * 2, **rule).ours == "+20.0 [+10.0, +30.0]"
    assert judge([cell(0.1, 0.3), cell(0.2, 0.4)], **rule).ours == "+20.0 [+10.0, +30.0] and +30.0 [+20.0, +40.0]"
