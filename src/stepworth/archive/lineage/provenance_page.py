"""PROVENANCE.md. It holds nothing that varies between two rebuilds of one recording."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import jinja2

from stepworth.archive.lineage.graph import Graph
from stepworth.archive.lineage.timing import Timing, delegates, result_timings
from stepworth.core.receipt import read_receipts
from stepworth.core.records import read_record, validate
from stepworth.core.stage import Setting
from stepworth.engines.identity import Identity, identity_path
from stepworth.study.collect.config import (
    Actions,
    CalculatorAction,
    CollectParams,
    DelegateAction,
    EvaluateAction,
    Phase,
)
from stepworth.study.collect.records import Recording, Summary
from stepworth.study.grading.config import GraderParams
from stepworth.study.tasks.crosswalk import Crosswalk
from stepworth.study.tasks.manifest import CROSSWALK, CURATION, Curation, read_manifest

PUBLISHED = {
    "Questions": "1,000",
    "Local models": "5, of 9B to 32B parameters",
    "Precision": "bfloat16",
    "Context": "full",
    "Output cap": "512 tokens",
    "Replicates": "3 learning, 6 held-out",
    "Grader": "study",
    "Helper contract": "undefined",
    "Delegation": "not run",
    "Evaluating written work": "not run",
}


@dataclass(frozen=True)
class Work:
    """What one model did in one phase."""

    model: str
    phase: Phase
    summary: Summary
    devices: list[str]
    served: list[str]
    software: list[str]
    input_tokens: int
    output_tokens: int
    without_usage: int
    hours: float
    usd: float | None


def provenance_page(study: Path, params: Mapping[str, Any]) -> tuple[str, dict[str, Timing]]:
    names = sorted(params["models"])
    graph = Graph({name: each for name, each in read_receipts(study).items() if each.model in (None, *names)})
    models = {name: read_record(study / identity_path(name), Identity) for name in names}
    timings = result_timings(study, graph, names)
    by_timing = defaultdict[str, list[str]](list)
    for name, timing in timings.items():
        by_timing[str(timing)].append(name)
    images = defaultdict[tuple[str, str], set[str]](set)
    for name, receipt in graph.receipts.items():
        images[receipt.image.folder, receipt.image.root_sha256].add(name)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_as_text,
    )
    page = templates.get_template("provenance.md.j2").render(
        edges=sorted({(_family(p), _family(name)) for name in graph.order for p in graph.nearest_parents(name)}),
        stages=graph.receipts,
        curation=read_record(study / CURATION, Curation),
        crosswalk=read_record(study / CROSSWALK, Crosswalk) if (study / CROSSWALK).exists() else None,
        models=models,
        images=sorted(images.items()),
        work=[each for name in names for each in _work(study, name)],
        timings=sorted(by_timing.items(), key=lambda item: len(item[0])),
        departures=_departures(params, len(read_manifest(study)), models) if params["kind"] == "published" else [],
        delegates=delegates(params["actions"]),
    )
    return page, timings


def _departures(params: Mapping[str, Any], tasks: int, models: Mapping[str, Identity]) -> list[tuple[str, str, str]]:
    """Where this differs from the published action study: each subject, that study's choice and this one's."""
    collect = validate(params["collect"], CollectParams, "params.yaml: collect")
    actions = validate(params["actions"], Actions, "params.yaml: actions").values()
    local = [model for model in models.values() if model.repo]
    ours = {
        "Questions": f"{tasks:,}",
        "Local models": ", ".join(model.repo or "" for model in local) or "none",
        "Precision": ", ".join(sorted({model.settings["dtype"] for model in local})) or "the provider's",
        "Context": collect.context,
        "Output cap": f"{collect.max_output_tokens} tokens",
        "Replicates": f"{collect.replicates.learning} learning, {collect.replicates.heldout} held-out",
        "Grader": validate(params["grader"], GraderParams, "params.yaml: grader").kind,
        "Helper contract": ", ".join(sorted({a.helpers for a in actions if isinstance(a, CalculatorAction)})) or "none",
        "Delegation": "run" if any(isinstance(action, DelegateAction) for action in actions) else "not run",
        "Evaluating written work": "run" if any(isinstance(a, EvaluateAction) for a in actions) else "not run",
    }
    return [(subject, theirs, ours[subject]) for subject, theirs in PUBLISHED.items() if ours[subject] != theirs]


def _family(stage: str) -> str:
    return stage.partition("@")[0]


def _as_text(value: object) -> str:
    """A name from a user's file or a server cannot open a table cell, a link or a tag."""
    return f"{value:,}" if isinstance(value, int) else re.sub(r"([|<\[\]`])", r"\\\1", " ".join(str(value).split()))


def _software(setting: Setting) -> str:
    where = f"in {setting.image} {setting.root_sha256[:12]}" if setting.container else "on the host"
    return f"stepworth {setting.version} {where}"


def _work(study: Path, model: str) -> Iterator[Work]:
    for phase in get_args(Phase):
        recording = Recording.of(phase, model, study)
        rows = [
            (done.input_tokens, done.output_tokens, done.seconds, done.usd, done.served_model)
            for done in (generation.completion for generation in recording.generations())
        ]
        if rows:
            inputs, outputs, seconds, prices, served = zip(*rows, strict=True)
            yield Work(
                model,
                phase,
                recording.summary(),
                devices=sorted({run.device for run in recording.runs()}),
                served=sorted(set(filter(None, served))),
                software=sorted({_software(run.setting) for run in recording.runs()}),
                input_tokens=sum(filter(None, inputs)),
                output_tokens=sum(filter(None, outputs)),
                without_usage=sum(None in row[:2] for row in rows),
                hours=math.fsum(seconds) / 3600,
                usd=None if None in prices else math.fsum(prices),
            )
