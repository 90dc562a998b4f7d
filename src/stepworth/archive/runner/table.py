"""The stage table. Every dvc.yaml is written from it, by `stepworth init` and `stepworth upgrade`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["published", "questions", "controller", "custom"]
Condition = Callable[[Mapping[str, Any]], bool]


def _has(*sections: str) -> Condition:
    return lambda params: all(params.get(section) is not None for section in sections)


def _has_one_shot(params: Mapping[str, Any]) -> bool:
    return "cost" in params or any(model.get("protocol") == "one_shot" for model in params["models"].values())


@dataclass(frozen=True)
class Row:
    """Lists are split at spaces. `${key}` is the model's name, and `<prompts>` and the like are the study's paths."""

    name: str
    about: str
    run: str  # a script of stages/, and its arguments
    reads: str = ""
    params: str = ""
    writes: str = ""  # in git
    records: str = ""  # in git, and kept when the stage fails or runs again
    builds: str = ""  # not in git
    meta: Mapping[str, Any] = field(default_factory=dict)
    each_model: bool = False
    when: Condition | None = None  # of params.yaml
    # A fresh clone reruns the stage, though all that it writes is in git.
    stamp: bool = False


def _collect(phase: str, about: str, params: str, *, locked: bool = False, when: Condition | None = None) -> Row:
    return Row(
        f"collect_{phase}",
        about,
        f"collect.py ${{key}} {phase} <prompts>",
        reads="<prompts> data/tasks.jsonl data/curation data/models/${key}.json"
        + " data/generations/first/${key} build/stamps/lock" * locked,
        params=f"seed tasks models.${{key}} collect {params}",
        records=f"data/generations/{phase}/${{key}}",
        meta={"model": "${key}", "datasets": True} | ({"witness": "data/prediction-lock.json"} if locked else {}),
        each_model=True,
        when=when,
    )


def _judge(part: str, reads: str) -> Row:
    return Row(
        f"judge_{part}",
        f"A model's verdict on each distinct {part} answer.",
        f"judge.py {part} <prompts>",
        reads=f"<prompts> data/models/${{grader.model}}.json {reads}",
        params="seed tasks models actions collect grader",
        records=f"data/generations/judge_{part}/${{grader.model}}",
        meta={"model": "${grader.model}", "datasets": True},
        when=lambda params: params["grader"].get("kind") == "judge",
    )


_LEARNING, _HELDOUT = "build/learning/outcomes.csv", "build/heldout/outcomes.csv"
_TRIALS = "data/tasks.jsonl data/curation data/generations/first data/generations/heldout"
_LEARNING_TRIALS = "data/tasks.jsonl data/curation data/generations/learning"
_JUDGED = "data/generations/judge_heldout/${grader.model}"

ACTION_STUDY = (
    Row(
        "curate",
        "Select the tasks and split them by source group.",
        "curate.py",
        reads="<sources>",
        params="seed tasks curate",
        records="data/tasks.jsonl data/curation",
        meta={"datasets": True},
    ),
    Row(
        "operands",
        "The share of tasks whose context, as shown, holds every operand.",
        "operands.py",
        reads="data/tasks.jsonl",
        params="tasks collect",
        writes="metrics/operands.json",
        meta={"datasets": True},
        when=lambda params: bool(params["tasks"].get("datasets")),
    ),
    Row(
        "identify",
        "Lock the model to its revision and file hashes.",
        "identify.py ${key}",
        params="models.${key}",
        records="data/models/${key}.json",
        meta={"weights": "${key}"},
        each_model=True,
    ),
    _collect("learning", "Training and validation tasks, with every action and signal.", "actions signals"),
    _collect("first", "First answers and signals on held-out tasks.", "actions signals"),
    _judge("learning", _LEARNING_TRIALS),
    Row(
        "grade_learning",
        "The outcome table that policies are fitted on.",
        "grade.py learning",
        reads=f"{_LEARNING_TRIALS} data/generations/judge_learning/${{grader.model}}",
        params="models actions grader",
        builds="build/learning",
    ),
    Row(
        "signals",
        "Signals and hidden states of all tasks, free of labels.",
        "signals.py",
        reads="data/tasks.jsonl data/generations/learning data/generations/first",
        params="models actions signals",
        builds="build/signals",
    ),
    # The fitting stages are given no held-out label and no reference answer, so they cannot read one.
    Row(
        "fit_routers",
        "Fit lookups, routers and calibrations, and predict the held-out tasks.",
        "fit_routers.py",
        reads=f"{_LEARNING} build/signals",
        params="router",
        builds="build/predictions/routers",
    ),
    Row(
        "fit_probes",
        "Fit the probes, and predict the held-out tasks.",
        "fit_probes.py",
        reads=f"{_LEARNING} build/signals",
        params="probe inference.seed",
        builds="build/predictions/probes",
        when=_has("probe"),
    ),
    Row(
        "lock",
        "Hash the predictions and the analysis plan.",
        "lock.py",
        reads="build/predictions/routers build/predictions/probes data/tasks.jsonl data/receipts/grade_learning.json "
        "data/receipts/judge_learning.json",
        params="grader inference cost probe verdict",
        writes="data/prediction-lock.json",
        stamp=True,
    ),
    _collect("heldout", "Every action on held-out tasks, once the lock exists.", "actions", locked=True),
    _collect(
        "contract",
        "Held-out calculator trials under the other helper contract.",
        "actions contract",
        locked=True,
        when=_has("contract"),
    ),
    _judge("heldout", f"{_TRIALS} build/stamps/lock"),
    Row(
        "grade_heldout",
        "The held-out outcome table. It does not exist until the lock does.",
        "grade.py heldout",
        reads=f"{_TRIALS} {_JUDGED} build/stamps/lock",
        params="models actions grader",
        builds="build/heldout",
    ),
    Row(
        "effects",
        "What each action repaired and damaged.",
        "effects.py",
        reads=_HELDOUT,
        params="inference",
        writes="metrics/effects.json metrics/plots/effects.csv",
        stamp=True,
    ),
    Row(
        "inference",
        "Interactions, model contrasts and stability.",
        "inference.py",
        reads=f"{_LEARNING} {_HELDOUT}",
        params="inference",
        writes="metrics/inference.json metrics/plots/stability.csv",
        when=_has("cost"),
        stamp=True,
    ),
    Row(
        "calculator",
        "Where the calculator gains and loses.",
        "calculator.py",
        reads=f"{_TRIALS} {_JUDGED} {_HELDOUT}",
        params="models actions grader inference",
        writes="metrics/calculator.json",
        when=_has("cost"),
        stamp=True,
    ),
    Row(
        "contract",
        "The calculator with its helpers defined and undefined, under both numeric graders.",
        "contract.py",
        reads=f"{_TRIALS} data/generations/contract {_HELDOUT}",
        params="models actions contract inference",
        writes="metrics/contract.json",
        when=_has("contract"),
        stamp=True,
    ),
    Row(
        "one_shot",
        "The strict rescore of models whose protocol is one_shot.",
        "one_shot.py",
        reads=f"{_TRIALS} {_JUDGED} {_HELDOUT}",
        params="models grader inference",
        writes="metrics/one_shot.json",
        when=_has_one_shot,
        stamp=True,
    ),
    Row(
        "policies",
        "Every policy at every cost setting.",
        "policies.py",
        reads=f"{_HELDOUT} build/signals build/predictions/routers",
        params="cost inference",
        writes="metrics/policies.json metrics/plots/policies.csv metrics/plots/winners.csv "
        "metrics/plots/reliability.csv",
        when=_has("cost"),
        builds="build/units/policies.csv",
    ),
    Row(
        "native_choice",
        "An external controller against the model's own choice.",
        "native_choice.py",
        reads=f"{_HELDOUT} build/signals",
        params="inference",
        writes="metrics/native_choice.json",
        when=_has("cost"),
        stamp=True,
    ),
    Row(
        "probes",
        "What token statistics and hidden states add.",
        "probes.py",
        reads=f"{_HELDOUT} build/signals build/predictions/probes",
        params="cost probe inference",
        writes="metrics/probes.json metrics/plots/probes.csv",
        when=_has("probe"),
        builds="build/units/probes.csv",
    ),
    Row(
        "verdict",
        "The policy to use, net of what its signals cost.",
        "verdict.py",
        reads=f"{_LEARNING} {_HELDOUT} build/signals build/predictions/routers",
        params="cost verdict inference",
        writes="metrics/verdict.json metrics/plots/frontier.csv policy.json",
        builds="build/units/verdict.csv",
    ),
    Row(
        "bundle",
        "The policy with its prompts, actions and models, for the Runner.",
        "bundle.py <prompts>",
        reads="<prompts> policy.json data/models",
        params="seed models collect actions signals",
        writes="bundle.json",
        stamp=True,
    ),
    Row(
        "compare_controllers",
        "The controller study's table and intervals, from its 315 published trials.",
        "compare_controllers.py",
        reads="data/controller-trials",
        params="comparison",
        writes="metrics/controllers.json metrics/stop_rule.json metrics/plots/stop_rule.csv",
        when=_has("comparison"),
        stamp=True,
    ),
    Row(
        "summary",
        "The few results that DVC compares.",
        "summary.py",
        reads=f"<results> {_HELDOUT}",
        params="inference",
        writes="metrics/summary.json metrics/paired/units.json",
        stamp=True,
    ),
    Row(
        "provenance",
        "PROVENANCE.md, from the receipts.",
        "provenance.py",
        reads="data/receipts data/tasks.jsonl data/curation data/models data/generations data/prediction-lock.json",
        params="params.yaml",
        writes="PROVENANCE.md",
        builds="build/provenance",
    ),
    Row(
        "results",
        "Each finding of the two published studies beside ours.",
        "results.py",
        reads="data/findings.toml data/curation metrics build/signals build/provenance",
        params="curate models collect actions cost contract verdict",
        writes="docs/results.md",
        when=_has("comparison", "contract"),
        stamp=True,
    ),
    Row(
        "report",
        "One offline page, and the headline result.",
        "report.py",
        reads="metrics build/heldout build/provenance data/receipts",
        builds="report/index.html",
    ),
)

_KEYS = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "TYPESAFE_API_KEY"]
_IN_SANDBOXES = {"docker": True, "network": True, "env": [*_KEYS, "DAYTONA_API_KEY"]}
_SANDBOXES = "<containers>/harbor <containers>/sandbox ${sandbox.tasks}"
_AGENT = "models agent arms sandbox job"

CONTROLLER_STUDY = (
    Row(
        "calibrate",
        "Run every task with no controller.",
        "calibrate.py",
        reads=_SANDBOXES,
        params=f"{_AGENT} design",
        records="data/calibration",
        meta=_IN_SANDBOXES,
    ),
    Row(
        "split",
        "Sort the tasks into strata, and set some aside for development.",
        "split.py",
        reads="data/calibration",
        params="design",
        writes="data/split.json",
    ),
    Row(
        "develop",
        "Run the arms that the placebo and the calibrated controller are fitted to.",
        "develop.py",
        reads=f"{_SANDBOXES} data/calibration data/split.json",
        params=f"{_AGENT} design",
        records="data/development data/development-answers.json",
        meta=_IN_SANDBOXES,
    ),
    Row(
        "plan",
        "Fit on the development tasks, and lock the arms, the design and the analysis.",
        "plan.py",
        reads="data/calibration data/split.json data/development data/development-answers.json",
        params=f"{_AGENT} design comparison",
        writes="data/plan.json",
    ),
    Row(
        "evaluate",
        "Run every arm on the held-out tasks.",
        "evaluate.py",
        reads=f"{_SANDBOXES} data/plan.json",
        params=_AGENT,
        records="data/evaluation",
        meta=_IN_SANDBOXES,
    ),
    Row(
        "replay",
        "Show the baseline's held-out states to each controller, without acting.",
        "replay.py",
        reads="data/evaluation",
        params=f"{_AGENT} comparison.baseline",
        records="data/evaluation-answers.json",
        meta={"image": "harbor", "network": True, "env": _KEYS},
    ),
    Row(
        "compare",
        "Compare the arms, score the controllers offline, and cut the traces.",
        "compare.py",
        reads="data/plan.json data/evaluation data/evaluation-answers.json",
        params="about arms comparison",
        writes="metrics/controllers.json metrics/offline_scores.json metrics/stop_rule.json "
        "metrics/plots/stop_rule.csv",
    ),
    Row(
        "summary",
        "The few results that DVC compares.",
        "summary.py",
        reads="metrics/controllers.json",
        writes="metrics/summary.json",
    ),
    Row(
        "report",
        "Draw report/index.html.",
        "report.py",
        reads="data/receipts/compare.json metrics",
        builds="report/index.html",
    ),
)

TABLES: dict[Kind, tuple[Row, ...]] = {
    "published": ACTION_STUDY,
    "questions": ACTION_STUDY,
    "controller": CONTROLLER_STUDY,
    "custom": (),
}
# What `dvc metrics` shows. The full results are plain outputs beside it.
METRICS = "metrics/summary.json"
# These stages read every other receipt, so theirs are kept apart.
REPORTING = ("provenance", "results", "report")
# A study of a user's questions may leave these sections out.
OPTIONAL_SECTIONS = ("curate", "inference", "cost", "router", "probe")

PLOTS = {
    "effects": {"template": "bar_horizontal", "x": "net", "y": "cell", "title": "Repairs less damage"},
    "policies": {"template": "bar_horizontal", "x": "net", "y": "policy", "title": "Utility net of signals"},
    "frontier": {"template": "scatter", "x": "cost", "y": "accuracy", "title": "Cost against accuracy"},
    "reliability": {"template": "scatter", "x": "forecast", "y": "observed", "title": "Reliability"},
    "probes": {"template": "bar_horizontal", "x": "benefit_mae", "y": "probe", "title": "Error in benefit"},
    "stability": {"template": "scatter", "x": "learning", "y": "heldout", "title": "Net effect by split"},
    "stop_rule": {"template": "scatter", "x": "lost", "y": "saved", "title": "Stopping early"},
}
