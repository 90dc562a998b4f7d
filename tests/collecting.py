"""Small studies that need no DVC and no container."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from stepworth.cli.scaffold.parameters import study_files
from stepworth.core.folder import STATE
from stepworth.core.stage import Setting
from stepworth.study.collect.collector import Collector
from stepworth.study.collect.journal import gather
from stepworth.study.collect.prompts import Prompts
from stepworth.study.collect.records import Recording
from stepworth.study.params import check_study
from stepworth.study.tasks.config import QuestionsParams
from studies import FIXED, PROMPTS, task

REPO = Path(__file__).parent.parent
PRICE = {"input": 1, "output": 5, "date": "2026-01-15"}
HOSTED = {"engine": "hosted", "model": "scripted", "base_url": "http://localhost:1/v1", "concurrency": 3}
_SETTING = {
    "started": "",
    "version": "",
    "code_sha256": "",
    "container": False,
    "image": "",
    "root_sha256": "",
}


def question(number):
    return f"What is {number} plus 1000000?"


def right_answer(call):
    asked = [text for text in call.texts if "plus 1000000" in text][-1]
    return int(asked.split("What is ")[1].split()[0]) + 1000000


class Sums:
    """Its stages are plain processes. Every question is held out, and `heldout` asks each `retries` times."""

    def __init__(self, folder, questions, model, *, retries=1):
        self.folder = Path(folder)
        shutil.copytree(PROMPTS, self.folder / "prompts")
        rows = [f"{question(number)},{number + 1000000}" for number in range(questions)]
        (self.folder / "questions.csv").write_text("\n".join(["question,answer", *rows]) + "\n")
        self.params = yaml.safe_load((FIXED / "params.yaml").read_text()) | {
            "seed": 1,
            "tasks": {"questions": {"file": "questions.csv"}},
            "curate": {"shares": {"train": 0, "validation": 0, "heldout": 1}},
            "models": {"model": {"engine": "hosted", "model": "scripted"} | model},
            "collect": {"max_output_tokens": 20, "replicates": {"learning": retries, "heldout": retries}},
            "actions": {"retry": {"kind": "answer"}},
            "signals": {},
            "grader": {},
            "inference": {},
            "contract": None,
        }
        self.model = self.params["models"]["model"]

    def save(self):
        (self.folder / "params.yaml").write_text(yaml.safe_dump(self.params, sort_keys=False))
        return self.folder

    def start(self, script, *arguments):
        """The stage runs until its standard input is closed."""
        variables = {"STEPWORTH_PARAMS": json.dumps(self.params), "STEPWORTH_SETTING": json.dumps(_SETTING)}
        command = [sys.executable, "-m", "stepworth.core.stage", REPO / "stages" / script, *arguments]
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | variables, **pipes)

    def run(self, script, *arguments, code=0):
        with self.start(script, *arguments) as process:
            said = process.stderr.read()
            assert process.wait() == code, said
        return said

    def prepare(self):
        self.run("curate.py")
        self.run("identify.py", "model")
        return self

    @staticmethod
    def collect(phase="heldout"):
        return "collect.py", "model", phase, "prompts"


def last(request):
    return request.messages[-1].content


class NewStudy:
    """The params and prompts that `init` writes, with one model named `m`, collected in this process."""

    def __init__(self, folder, grader="numeric"):
        self.folder = folder
        for name, content in study_files(QuestionsParams(file="questions.csv"), grader).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        self.params = yaml.safe_load((folder / "params.yaml").read_text())
        self.params["models"] = {"m": {"engine": "transformers", "repo": "scripted"}}
        self.prompts = Prompts(folder / "prompts")

    def check(self):
        return check_study(self.folder, self.params, self.folder / "prompts")

    def schedule(self, phase, model="m"):
        return next(each for each in self.check().schedules() if (each.name, each.phase) == (model, phase))

    def collect(self, engine, phase="learning", tasks=3, model="m", identity="scripted"):
        recording, state = Recording.of(phase, model, self.folder), self.folder / STATE
        gather(self.folder, model, self.params["models"], state)
        schedule, setting = self.schedule(phase, model), Setting(**_SETTING)
        collector = Collector(schedule, self.prompts, identity, lambda: engine, recording, state / model, setting)
        collector.collect([task(number) for number in range(tasks)] if isinstance(tasks, int) else tasks)
        return recording
