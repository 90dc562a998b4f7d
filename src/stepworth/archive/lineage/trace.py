"""From one number to the stages, trials, tasks, sources, models and devices behind it."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from stepworth.archive.lineage.graph import Graph
from stepworth.archive.lineage.outline import Outline
from stepworth.archive.lineage.summary import SUMMARY, headlines
from stepworth.archive.lineage.timing import GRADING, delegates, result_timings
from stepworth.core.decision import KEEP
from stepworth.core.errors import InputError
from stepworth.core.folder import read_params
from stepworth.core.hashing import sha256_file
from stepworth.core.receipt import Receipt, RunRecord, read_receipts, run_record_path
from stepworth.core.records import read_record, validate
from stepworth.engines.identity import Identity, identity_path
from stepworth.report.metric import find_metric, read_metrics
from stepworth.study.collect.records import RECORDINGS, Recording
from stepworth.study.params import ActionStudy
from stepworth.study.tasks.manifest import CURATION, Curation, read_manifest

IDS_SHOWN = 3
VALUE_WIDTH = 300
# It only puts the stages in order: nothing flows through it into a number.
LOCK_STAGE = "lock"


def trace_metric(study: Path, name: str, *, every_id: bool = False) -> Outline:
    """A number of the summary is followed from its place in the full results."""
    metrics, params = read_metrics(study.glob("metrics/*.json")), read_params(study)
    metric = find_metric(metrics, name)
    metric = headlines(metrics).get(metric.name.removeprefix(f"{SUMMARY}.").removesuffix("_ci"), metric)
    (stem, *path), value = metric.path, metric.raw
    file = f"metrics/{stem}.json"
    models = params.get("models", {})
    graph = Graph({n: each for n, each in read_receipts(study).items() if each.model in (None, *models)})
    if file not in graph.maker:
        raise InputError(f"no receipt lists {file}. Run `dvc repro`.")
    stage, tree = graph.maker[file], Outline(f"{metric.name} = {_short(value)}")
    sha256 = sha256_file(study / file)
    warning = "" if graph.receipts[stage].outputs[file] == sha256 else ": NOT what its stage wrote. Run the audit"
    tree.add(f"{file}, sha256 {sha256}{warning}")
    if GRADING in graph.ancestors[stage]:
        node = tree.add(f"timing: {result_timings(study, graph, models)[stem]}")
        for action, model in delegates(params["actions"]).items():
            if action in path or not params["actions"].keys() & path:
                node.add(f"the outcomes of {action} are {model}'s first answers, which precede the lock")
    _add_stage(tree, study, graph, stage, set())
    folders = [Path(each) for up in sorted(graph.ancestors[stage]) for each in graph.receipts[up].kept]
    recordings = [Recording(study / each) for each in folders if each.is_relative_to(RECORDINGS)]
    if recordings:
        _add_evidence(tree, study, params, recordings, _read_directly(graph, stage), set(path), every_id)
    return tree


def _short(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= VALUE_WIDTH else f"{text[:VALUE_WIDTH]}..."


def _add_stage(parent: Outline, study: Path, graph: Graph, name: str, shown: set[str]) -> None:
    shown.add(name)
    receipt = graph.receipts[name]
    node = parent.add(f"stage {name}: {' '.join(receipt.command)}, {_where(study, receipt)}")
    if len(shown) == 1:
        node.add(f"image {receipt.image.folder}, sha256 {receipt.image.root_sha256}")
        for section, value in receipt.params.items():
            node.add(f"params {section}: {_short(value)}")
        for path, sha256 in receipt.inputs.items():
            if not path.startswith((receipt.image.folder, f"{RECORDINGS}/")):
                node.add(f"input {path}, sha256 {sha256}")
    elif receipt.params:
        node.text += f"; params {', '.join(receipt.params)}"
    for each in sorted(graph.parents[name] - {LOCK_STAGE}):
        if each not in shown:
            _add_stage(node, study, graph, each, shown)


def _where(study: Path, receipt: Receipt) -> str:
    file = study / run_record_path(receipt)
    if not file.exists():
        return f"image {Path(receipt.image.folder).name}, not yet run here"
    run = read_record(file, RunRecord)
    return f"in {Path((run.ran_in or receipt.image).folder).name}" if run.container else "on the host"


def _read_directly(graph: Graph, stage: str) -> set[str]:
    """The phases whose trials reach the number."""
    phases = {each.parent.name for each in map(Path, graph.receipts[stage].kept) if each.is_relative_to(RECORDINGS)}
    return phases.union(*(_read_directly(graph, parent) for parent in graph.parents[stage] - {LOCK_STAGE}))


def _add_evidence(
    tree: Outline,
    study: Path,
    given: dict[str, Any],
    recordings: list[Recording],
    phases: set[str],
    named: set[str],
    every_id: bool,
) -> None:
    """Narrowed to the models, datasets and actions that the metric's path names."""

    def listed(ids: list[str]) -> str:
        return ", ".join(ids if every_id or len(ids) <= IDS_SHOWN else [*ids[:IDS_SHOWN], "..."])

    params, manifest = validate(given, ActionStudy, "params.yaml"), read_manifest(study)
    entries = {entry.id: entry for entry in manifest}
    datasets = named.intersection(entry.dataset for entry in manifest)
    models, asked = named.intersection(params.models), named.intersection(params.actions)
    # A phase that repeats an action on some tasks makes a result about those trials and the ones that they repeat.
    for schedule in params.schedules():
        if schedule.phase in phases and schedule.contract and schedule.generated_actions:
            datasets = {entry.dataset for entry in schedule.entries(manifest)}
            models, asked = {schedule.name}, {schedule.contract.action, *schedule.generated_actions}
    helping = {model for name, model in delegates(given["actions"]).items() if name in (asked or [name])}
    tasks: set[str] = set()
    for model in sorted(models | helping if models else params.models):
        own = [each for each in recordings if each.folder.name == model and each.folder.parent.name in phases]
        wanted = {KEEP} if models and model not in models else {KEEP, *asked} if asked else None
        trials = [
            trial
            for recording in own
            for trial in recording.trials()
            if (not wanted or trial.action in wanted) and (not datasets or entries[trial.task].dataset in datasets)
        ]
        tasks.update(trial.task for trial in trials)
        identity = read_record(study / identity_path(model), Identity)
        node = tree.add(f"model {model}: {identity.repo or identity.settings['model']} at {identity.revision}")
        node.add(f"identity sha256 {identity.sha256}, from {identity_path(model)}")
        for action, count in Counter(trial.action for trial in trials).items():
            node.add(f"{count:,} {action} trials: {listed([each.id for each in trials if each.action == action])}")
        for device, setting in {run.device: run.setting for each in own for run in each.runs()}.items():
            node.add(f"device {device}; image {setting.image}, sha256 {setting.root_sha256}")
    groups = len({entries[task].group for task in tasks})
    node = tree.add(f"{len(tasks)} tasks in {groups} groups: {listed(sorted(tasks))}")
    for name, source in read_record(study / CURATION, Curation).sources.items():
        if not datasets or source.url is None or name.partition("-")[0] in datasets:
            node.add(f"source {name} ({source.copy_name}), sha256 {source.sha256}")
