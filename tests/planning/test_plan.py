"""A plan is checked against what the collect stage then really sends."""

import datetime
import json
import shutil

import pytest
import yaml

from collecting import PRICE, REPO, Sums, right_answer
from loopback import Fail, Loopback, Say
from stepworth.core.errors import InputError
from stepworth.report.terminal.plan import plan_text
from stepworth.study.planning.dry_run import BYTES_PER_TOKEN, BYTES_PER_TURN
from stepworth.study.planning.plan import make_plan
from studies import FIXED

pytestmark = pytest.mark.slow

PARAMS = yaml.safe_load((FIXED / "params.yaml").read_text())


def plan(study):
    return make_plan(study.save(), disagreement=0.25)


def said(found):
    return " ".join(plan_text(found).split())


def well_formed(call):
    fields = dict.fromkeys(("probability", "keep", "retry", "calculator", "delegate"), 1)
    reply = {"answer": right_answer(call), "expression": "1", "action": "keep", **fields}
    return Say(json.dumps(reply), output_tokens=12)


def test_the_plan_is_what_is_then_sent_and_shrinks_as_it_is_recorded(tmp_path):
    with Loopback(well_formed) as server:
        study = Sums(tmp_path, 12, {"base_url": server.url, "price": PRICE, "cap_usd": 5}, retries=2)
        actions = {name: PARAMS["actions"][name] for name in ("retry", "calculator")}
        study.params |= {"actions": actions, "signals": PARAMS["signals"]}
        before = plan(study)
        assert not (tmp_path / ".stepworth").exists()
        study.prepare().run(*study.collect("first"))
        first, part = server.count, plan(study).models["model"]
        study.run(*study.collect())

    assert (before.trials, before.calls) == (12 * 5, server.count)
    sent = sum(len(text) + BYTES_PER_TURN for call in server.calls for text in call.texts)
    assert before.models["model"].input_tokens == pytest.approx(sent / BYTES_PER_TOKEN, rel=0.01)
    assert (part.recorded_calls, part.calls) == (first, server.count - first)
    # Once something is recorded, the endpoint's own token counts replace the assumed ones.
    billed = sum(Say().tokens(call)[0] for call in server.calls[first:])
    assert part.input_tokens == pytest.approx(billed, rel=0.02)

    after = plan(study)
    assert (after.calls, after.usd) == (0, 0) and "nothing is left" in said(after)
    spent = sum(Say().tokens(call)[0] + 12 * 5 for call in server.calls) / 1e6
    assert after.models["model"].bill.spent_usd == pytest.approx(spent)

    shutil.rmtree(tmp_path / ".stepworth")  # as in a fresh clone
    study.params["collect"]["replicates"]["heldout"] = 3
    more = plan(study).models["model"]
    assert (more.calls, more.output_tokens) == (12 * 3, 12 * 3 * 12)
    assert more.bill.usd == pytest.approx((more.input_tokens + 5 * more.output_tokens) / 1e6, rel=0.002)
    with (tmp_path / "prompts/p_ik.j2").open("a") as file:
        file.write("Be honest.")
    assert plan(study).calls == 12 * 3 + 12
    study.model["model"] = "another"
    assert plan(study).models["model"].recorded_calls == 0


def test_calls_saved_before_a_stop_count_as_recorded(tmp_path):
    with Loopback(lambda call: well_formed(call) if call.number < 7 else Fail(401)) as server:
        study = Sums(tmp_path, 10, {"base_url": server.url}).prepare()
        study.run(*study.collect(), code=1)
    shutil.rmtree(tmp_path / "data/generations")  # a kill leaves them in the journal alone
    assert plan(study).calls == 20 - 7


def test_what_would_stop_a_paid_run_is_said_first(tmp_path):
    study = Sums(tmp_path, 10, {"model": "unheard-of", "key_variable": "UNSET_KEY"})
    found = plan(study)
    assert found.usd is None
    for words in ("no known price", "until it has a `cap_usd`", "needs UNSET_KEY", "too few to detect"):
        assert words in said(found)
    study.model |= {"price": PRICE, "cap_usd": 0.001}
    assert "likely to stop at its cap" in said(plan(study))


def test_a_prompt_over_the_input_cap_is_named_before_any_call(tmp_path):
    study = Sums(tmp_path, 10, {"base_url": "http://localhost:1/v1"})
    assert "max_input_tokens" not in said(plan(study))
    with (tmp_path / "questions.csv").open("a") as file:
        file.write(f"Add up {'17 and ' * 9000},3\n")
    found = plan(study)
    (tokens,) = found.models["model"].over_input_cap.values()
    assert 19_000 < tokens < 21_000 and "over collect.max_input_tokens (16,384)" in said(found)
    assert "'Add up 17 and" in said(found)


def test_a_reasoning_models_bill_is_foreseen_and_then_learnt(tmp_path):
    def reasoning(call):
        if call.max_tokens < 900:
            return Say("", finish="length", reasoning_tokens=call.max_tokens)
        return Say(well_formed(call).text, output_tokens=912, reasoning_tokens=900)

    with Loopback(reasoning) as server:
        study = Sums(tmp_path, 12, {"base_url": server.url, "price": PRICE, "cap_usd": 5}, retries=3)
        assert "taken not to reason. If it does, expect about $0.9" in said(plan(study))
        study.model["extra_body"] = {"reasoning_effort": "low"}
        before = plan(study).models["model"]
        assert (before.output_tokens, before.output_tokens_at_cap) == (48 * 4020, 48 * 32_020)
        del study.model["extra_body"]
        study.prepare().run(*study.collect("first"))
        part = plan(study).models["model"].bill
        study.run(*study.collect())
    assert plan(study).models["model"].bill.spent_usd - part.spent_usd == pytest.approx(part.usd, rel=0.1)


def test_a_plan_runs_none_of_the_studys_code(tmp_path):
    study, ran = Sums(tmp_path, 10, {"base_url": "http://localhost:1/v1"}), tmp_path / "ran"
    (tmp_path / "mine.py").write_text(f"open({str(ran)!r}, 'w').close()\nTool = Signal = grade = None\n")
    study.params["actions"]["calculator"] = {"kind": "python", "code": "mine.py:Tool"}
    study.params["signals"] = {"custom": {"hunch": {"kind": "python", "code": "mine.py:Signal"}}}
    study.params["grader"] = {"kind": "python", "function": "mine.py:grade"}
    assert "leaves out the calls made by calculator, hunch" in said(plan(study))
    (tmp_path / "prompts/answer.j2").write_text(f"{{{{ cycler.__init__.__globals__.os.mkdir({str(ran)!r}) }}}}")
    with pytest.raises(InputError, match=r"answer\.j2"):
        plan(study)
    assert not ran.exists()


def test_a_judges_calls_are_in_the_bill(tmp_path):
    study = Sums(tmp_path, 10, {"base_url": "http://localhost:1/v1"}, retries=2)
    study.params["models"]["grader"] = study.model | {"protocol": "judge", "price": PRICE, "cap_usd": 1}
    study.params["grader"] = {"kind": "judge", "model": "grader"}
    found = plan(study)
    assert found.models["grader"].calls == found.trials == 30 and found.usd > 0


def test_a_date_that_would_crash_dvc_is_named(tmp_path):
    study = Sums(tmp_path, 10, {"price": PRICE | {"date": datetime.date(2026, 1, 15)}})
    with pytest.raises(InputError, match=r'models.model.price.date: .* Write "2026-01-15"'):
        plan(study)


def test_the_papers_counts_need_no_dataset_weights_or_keys(cli, tmp_path):
    bare = {"STEPWORTH_MIRROR": "", "STEPWORTH_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    found = json.loads(cli("plan", "--json", cwd=REPO / "studies/paper", env=bare).stdout)
    assert (found["questions"], found["trials"], found["hosted_units"]) == (1000, 53_000, 27_300)
    assert sum(bool(model["bill"]) for model in found["models"].values()) == 7
    assert found["usd"] > 0


def test_bad_input(cli, tmp_path):
    assert "stepworth init" in cli("plan", tmp_path, code=2).stderr
    assert "such as 25" in cli("plan", "--disagreement", "0.25", code=2).stderr
