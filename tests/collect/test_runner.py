"""The Runner takes the steps that were measured, through the code that measured them."""

import asyncio
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from collecting import HOSTED, REPO, NewStudy, last
from stepworth.core.chain import Chain
from stepworth.core.errors import InputError
from stepworth.core.folder import read_params
from stepworth.core.forecasters import Router
from stepworth.core.records import write_record
from stepworth.core.vote import Vote
from stepworth.engines.identity import identify, identity_path
from stepworth.engines.protocol import EngineError, Reply
from stepworth.policy import Policy, Promise
from stepworth.study import bundle, bundle_steps
from stepworth.study.collect.conversation import Question
from stepworth.study.collect.records import Recording, generation_key, prompt_sha256
from stepworth.study.runner import Runner
from stepworth.study.tasks.config import TasksParams
from stepworth.study.tasks.fetching import local_copy
from stepworth.study.tasks.loading import load_tasks
from stepworth.study.tasks.manifest import read_manifest
from stepworth.study.tasks.sources import wanted_sources
from studies import LARGE, SMALL, ScriptedEngine, task

ACTIONS = ("keep", "check", "tool", "big")
TOOL = """
from pathlib import Path
from helper import shout

async def hint(talk):
    return await talk.answer(talk.opening(context=shout(Path(__file__).with_name("hint.txt").read_text())))
"""


def script(request):
    asked = last(request)
    if asked.startswith("How likely"):
        return json.dumps({"probability": 0.2 if "What is 1 " in request.messages[-3].content else 0.9})
    return json.dumps({"answer": "2" if asked.startswith("Check") else "3" if asked.startswith("ADD") else "1"})


def policy(**fields):
    costs = {"m": {"all": dict.fromkeys(ACTIONS, 0.1)}}
    unsure = {"intercept": -9, "weights": {"c": 18}}
    curves = {"keep": unsure} | {name: {"intercept": 2 * (name == "check"), "weights": {}} for name in ACTIONS[1:]}
    router = Router(inputs={"c": {"signal": "confidence", "center": 0, "scale": 1}}, curves={"m": curves})
    given = {"verdict": "router", "first": "keep", "wrong": 0, "cost_weight": 1, "forecaster": router}
    return Policy(actions=ACTIONS, costs=costs, **given | fields)


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("STEPWORTH_CACHE", str(tmp_path / "cache"))
    study = NewStudy(tmp_path / "study")
    monkeypatch.chdir(study.folder)
    for name, text in {"tools.py": TOOL, "helper.py": "shout = str.upper", "hint.txt": "add them"}.items():
        (study.folder / name).write_text(text)
    study.params["models"] = {"m": HOSTED, "large": HOSTED | {"model": "large", "protocol": "first_answer"}}
    study.params["signals"] = {"record": ["confidence", "agreement"]}
    study.params["actions"] = {
        "check": {"kind": "verify"},
        "tool": {"kind": "python", "code": "tools.py:hint", "files": ["hint.txt"]},
        "big": {"kind": "delegate", "model": "large"},
    }
    return study


@pytest.fixture
def load(study, tmp_path, monkeypatch):
    """A Runner from the bundle alone, away from its study, and the scripted engines that it opened."""

    def load(policy, script=script):
        for name, model in study.check().models.items():
            write_record(study.folder / identity_path(name), identify(model, None))
        policy.save(study.folder / "policy.json")
        files = [file.relative_to(study.folder) for file in study.folder.glob("*") if file.suffix in (".py", ".txt")]
        made = bundle.make_bundle(study.folder, study.params, study.folder / "prompts", files)
        (tmp_path / "served.json").write_text(made.text())
        monkeypatch.chdir(tmp_path)
        shutil.rmtree(study.folder)
        engines = {}

        monkeypatch.setattr(
            bundle_steps, "open_engine", lambda m, **_: engines.setdefault(m.model, ScriptedEngine(script))
        )
        return Runner.load("served.json"), engines

    return load


def test_it_sends_the_recorded_requests_and_only_those_that_the_policy_needs(study, load):
    recorded = {}
    for phase in ("first", "heldout"):
        recorded |= {g.key: g.call for g in study.collect(ScriptedEngine(script), phase, 2).generations()}
    runner, engines = load(policy())
    with runner:
        sure, unsure = (runner.ask(task(number).question) for number in range(2))
    sent = [recorded[generation_key("scripted", request)] for request in engines["scripted"].requests]
    assert [call.action for call in sent] == ["keep", "signal:confidence", "keep", "signal:confidence", "check"]
    assert [(each.answer, each.action, each.input_tokens) for each in (sure, unsure)] == [
        ("1", "keep", 20),
        ("2", "check", 30),
    ]
    assert unsure.calls[0].signals == {"confidence": 0.2} and unsure.usd is None and not engines["large"].requests


def test_the_example_in_the_docs_runs(load, tmp_path, capsys):
    load(policy())
    (tmp_path / "my-study").mkdir()
    (tmp_path / "served.json").rename(tmp_path / "my-study/bundle.json")
    blocks = re.findall(r"```python\n(.*?)```", (REPO / "docs/steps.md").read_text(), re.DOTALL)
    exec(next(block for block in blocks if "Runner" in block), {})
    assert capsys.readouterr().out == "1 keep ['keep'] None\n"


def test_every_action_runs_the_rest_and_changes_no_answer(load):
    runner, engines = load(policy())
    with runner:
        result = runner.ask("What is 5 + 1?", every_action=True)
    assert (result.action, result.answer, len(engines["large"].requests)) == ("keep", "1", 1)
    steps = [(call.action, call.answer, call.extra, len(call.completions)) for call in result.calls]
    assert steps == [("keep", "1", False, 1), ("check", "2", True, 1), ("tool", "3", True, 1), ("big", "1", True, 1)]


def test_a_chain_stops_at_agreement_and_pays_for_a_first_answer_that_a_step_needs(load):
    agreed = [{"agreement": {"count": 1, "among": ["check"]}}]
    links = [{"action": "check"}, {"action": "big", "exits": agreed}]
    runner, _ = load(policy(verdict="chain", first=None, rules={"m": Chain(links=links, otherwise="abstain")}))
    with runner:
        result = runner.ask("What is 5 + 1?")
    assert result.abstained and result.answer is None and [len(call.completions) for call in result.calls] == [2, 1]


def test_a_sample_of_a_vote_is_as_large_as_the_fixed_vote_that_it_was_judged_against(load):
    promise = Promise.model_construct(reference_samples=5)
    runner, _ = load(policy(verdict="vote", first=None, rules={"m": Vote(action="check", most=3, lead=2)}))
    runner.policy = runner.policy.model_copy(update={"promise": promise})
    with runner:
        calls = runner.ask("What is 5 + 1?", every_action=True).calls
    assert [call.extra for call in calls if call.action == "check"] == [False] * 2 + [True] * 3


@pytest.mark.parametrize("step", ["Check", "How likely"])
def test_a_later_failure_gives_the_best_answer_so_far_and_a_first_is_raised(load, step):
    def failing(request):
        if last(request).startswith(step) or "What is 7" in last(request):
            raise EngineError("the line is down")
        return script(request)

    with load(policy(), failing)[0] as runner:
        result = runner.ask("What is 1 + 1?")
        assert (result.answer, result.action) == ("1", "keep") and "the line is down" in result.failed
        with pytest.raises(EngineError):
            runner.ask("What is 7 + 1?")


def test_an_unreadable_later_reply_a_caller_who_left_and_a_deadline_keep_the_first_answer(load):
    runner, engines = load(policy(), lambda request: "" if last(request).startswith("Check") else script(request))
    engine, generate = engines["scripted"], engines["scripted"].generate

    async def hanging(request):
        await asyncio.sleep(60 * last(request).startswith("Check"))
        return await generate(request)

    with runner:
        results = [runner.ask("What is 1 + 1?"), runner.ask("What is 1 + 1?", cancelled=lambda: True)]
        assert len(engine.requests) == 3 + 2
        engine.generate = hanging
        results.append(runner.ask("What is 1 + 1?", timeout=0.3))
    assert [(each.answer, each.failed) for each in results] == [
        ("1", "check: its reply held no answer"),
        ("1", "the caller cancelled"),
        ("1", "check: it ran out of time"),
    ]


def test_it_serves_threads_and_event_loops_alike(load):
    runner, engines = load(policy())
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is 1 + 1?"}]

    async def inside():
        async with runner:
            return await runner.ask_async(chat)

    with ThreadPoolExecutor(3) as pool:
        results = [*pool.map(runner.ask, [chat] * 3), *(asyncio.run(runner.ask_async(chat)) for _ in range(2))]
    assert engines["scripted"].requests[0].messages[0].content.endswith("Be brief.")
    asyncio.run(runner.close())
    assert {each.answer for each in [*results, asyncio.run(inside())]} == {"2"}
    with pytest.raises(InputError, match="must end with the user"), runner:
        runner.ask(chat[:1])


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"model": "scripted",\n      "base', '"model": "other",\n      "base', "not the model that was measured"),
        ('"hint.txt": "', '"../hint.txt": "', "outside the bundle"),
    ],
)
def test_an_edited_bundle_is_refused(load, tmp_path, old, new, said):
    load(policy())
    file = tmp_path / "served.json"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=said):
        Runner.load(file)


@pytest.mark.slow
@pytest.mark.mirror
def test_on_the_reference_study_it_sends_what_was_recorded_and_reads_the_same_signals():
    params = read_params(REPO)
    made = bundle.make_bundle(REPO, params, REPO / "prompts", [])
    sources = wanted_sources(REPO, TasksParams(**params["tasks"]))
    heldout = {entry.id for entry in read_manifest(REPO) if entry.split == "heldout"}
    tasks = [each for each in load_tasks({n: local_copy(n, s) for n, s in sources.items()}) if each.id in heldout]

    class Replay(ScriptedEngine):
        def __init__(self, name):
            recordings = [Recording.of(phase, name, REPO) for phase in ("first", "heldout")]
            self.said = {(g.prompt_sha256, g.seed): g.completion for each in recordings for g in each.generations()}

        async def generate(self, request):
            return Reply(self.said[prompt_sha256(request), request.seed])

    def answers(name, phase):
        return {(t.task, t.action): t.answer for t in Recording.of(phase, name, REPO).trials() if t.replicate == 0}

    expected = answers(SMALL, "first") | answers(SMALL, "heldout")
    expected |= {(task, "delegate"): answer for (task, _), answer in answers(LARGE, "first").items()}
    steps = bundle_steps.BundleSteps(made, SMALL, Replay)
    with Runner(made.policy, steps, SMALL) as runner:
        results = {each.id: runner.ask(Question.of(each), dataset=each.dataset, every_action=True) for each in tasks}
    assert {(id, call.action): call.answer for id, each in results.items() for call in each.calls} == expected
    answered = [each for each in tasks if not results[each.id].failed]
    assert len(results) == 480 and answered
    for each in answered:
        decided = made.policy.decide(results[each.id].calls[0].signals, model=SMALL, dataset=each.dataset)
        assert results[each.id].action == decided.action

    questions = {each.id: Question.of(each) for each in tasks}
    for record in Recording.of("first", SMALL, REPO).signals():
        values = {name: value for signal in record.signals.values() for name, value in signal.values.items()}
        assert asyncio.run(steps.start(questions[record.task]).run("keep", 0, list(values))).signals == values
