"""Invented tasks and a scripted model, for tests of collection and of what follows it."""

import asyncio
import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

from stepworth.core.folder import read_params
from stepworth.core.stage import Setting
from stepworth.engines.protocol import Completion, Reply
from stepworth.study.collect.collector import Collector
from stepworth.study.collect.prompts import Prompts
from stepworth.study.collect.records import Recording
from stepworth.study.params import ActionStudy
from stepworth.study.tasks.manifest import Entry
from stepworth.study.tasks.task import Task

ROOT = Path(__file__).parent.parent
# Parameters and prompts that do not change with the reference study.
FIXED, PROMPTS = ROOT / "benchmarks/study", ROOT / "studies/paper/prompts"
REFERENCE = read_params(ROOT)
SMALL, LARGE = REFERENCE["models"]
SETTING = Setting(started="now", version="test", code_sha256="code", container=False, image="none", root_sha256="")


def task(number):
    return Task(
        dataset="toy", source_id=f"q{number}", question=f"What is {number} + 1?", gold=str(number + 1), bytes_sha256=""
    )


def entry(of=None, **fields):
    of = of or task(0)
    given = {"id": of.id, "dataset": "toy", "source_id": of.source_id, "group": of.source_id, "split": "train"}
    hashes = {"content_sha256": "", "bytes_sha256": "", "fields": {}, "sketch": ""}
    return Entry(**given | hashes | {"reference": of.gold} | fields)


def finqa_record(number, page=0, **qa):
    words = random.Random(f"{number} {page}").choices(range(10**6), k=40)
    low, high = 100 + number, 300 + 3 * number
    return {
        "pre_text": [" ".join(f"w{word}" for word in words[:20]), " ".join(f"w{word}" for word in words[20:])],
        "post_text": [],
        "table": [["", "2019", "2018"], ["sales", f"$ {high}", f"$ {low}"]],
        "id": f"CO{number}/2019/page_{page}.pdf-1",
        "qa": {
            "question": "what was the change in sales?",
            "program": f"subtract({high}, {low})",
            "exe_ans": high - low,
        }
        | qa,
    }


def study_params(**sections):
    """The full protocol, with one model named `m`."""
    params = read_params(FIXED)
    models = {"m": {"engine": "transformers", "repo": "scripted"}}
    actions = {name: params["actions"][name] for name in ("retry", "calculator")}
    costs = dict.fromkeys(["keep", *actions, *sections.get("actions", ())], 0.1)
    return ActionStudy.model_validate(
        params | {"models": models, "actions": actions, "cost": {"actions": costs}, "contract": None} | sections
    )


def obedient(request):
    """Replies in the form asked for, and is right only with the calculator."""
    asked = request.messages[-1].content
    if "calculator expression" in asked:
        return json.dumps({"expression": asked.partition("What is ")[2].partition("?")[0]})
    if asked.startswith("Result: "):
        return json.dumps({"answer": asked.split()[1]})
    everything = {"answer": 0, "probability": 0.8, "action": "retry"}
    return json.dumps(everything | {"keep": 0.1, "retry": 0.2, "calculator": 0.3, "delegate": 0.4})


class ScriptedEngine:
    device, tasks_at_once = "a script", 3

    def __init__(self, script=obedient):
        self.script, self.requests = script, []

    async def generate(self, request):
        self.requests.append(request)
        await asyncio.sleep(0)
        said = self.script(request)
        options = {"Yes": 0.75, "No": 0.25} if request.options else None
        usage = {"seconds": 0.5, "input_tokens": 10, "output_tokens": 2, "option_probabilities": options}
        return Reply(Completion(**{"finish": "stop", **usage, **(said if isinstance(said, dict) else {"text": said})}))

    def release(self, scope):
        pass

    async def close(self):
        pass


def collect(folder, params, tasks, engine, phase="learning", model="m", identity="scripted"):
    schedule = next(each for each in params.schedules() if (each.name, each.phase) == (model, phase))
    recording = Recording.of(phase, model, folder, compress=schedule.params.compress)
    Collector(
        schedule,
        Prompts(PROMPTS),
        identity_sha256=identity,
        open_engine=lambda: engine,
        recording=recording,
        state=folder / "state" / model,
        setting=SETTING,
    ).collect(tasks)
    return recording


def run(folder, *command, code=0, **variables):
    """A command as a user runs it, on the host unless told otherwise and with no mirror unless given one."""
    environment = {key: value for key, value in os.environ.items() if key != "STEPWORTH_MIRROR"}
    environment |= {"STEPWORTH_RUNTIME": "host", **{key: str(value) for key, value in variables.items()}}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == code or (code is None and done.returncode), output
    assert "Traceback" not in output, output
    return output


def commit_all(folder):
    run(folder, "git", "init", "--quiet")
    run(folder, "git", "config", "user.name", "Test")
    run(folder, "git", "config", "user.email", "test@example.org")
    run(folder, "git", "add", "--all")
    run(folder, "git", "commit", "--quiet", "--message", "A study")


def fresh_clone(folder):
    """What a clone would hold if the working tree were committed."""
    for name in run(ROOT, "git", "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).is_file() and not name.startswith("tests/"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    commit_all(folder)
    return folder


def edit(file, old, new):
    content = file.read_text()
    assert old in content
    file.write_text(content.replace(old, new, 1))


def stages_run(output):
    return set(re.findall(r"Running stage '([^']+)'", output))
