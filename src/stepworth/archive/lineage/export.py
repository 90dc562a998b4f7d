"""A study as a Workflow Run RO-Crate: the files in its receipts, and what ran to make them."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from rocrate.model import ComputerLanguage, ContextEntity
from rocrate.rocrate import ROCrate

from stepworth import __version__
from stepworth.archive.audit.receipts import WITHHELD, Withheld
from stepworth.archive.lineage.graph import is_result
from stepworth.archive.runner.definition import Stage, load_stages
from stepworth.archive.runner.library import Library
from stepworth.core.errors import InputError, StepworthError
from stepworth.core.folder import read_params
from stepworth.core.hashing import sha256_file
from stepworth.core.receipt import INSTALLED, Receipt, RunRecord, named_files, read_receipts, run_record_path
from stepworth.core.records import read_lines, read_record, write_record
from stepworth.study.tasks.manifest import QUESTIONS

PROFILES = {
    "https://w3id.org/ro/wfrun/process/0.5": "Process Run Crate",
    "https://w3id.org/ro/wfrun/workflow/0.5": "Workflow Run Crate",
    "https://w3id.org/workflowhub/workflow-ro-crate/1.0": "Workflow RO-Crate",
}
STUDY_FILES = (
    *("dvc.yaml", "dvc.lock", "params.yaml", "README.md", "LICENSE"),
    *("stepworth.lock", "data/code", ".dvc/config", ".dvcignore", ".gitattributes"),
)
PROJECT_FILES = (
    "pyproject.toml",
    "Makefile",
    "requirements",
    "src/stepworth",
    "stages",
    "containers",
    "README.md",
    "LICENSE",
)
# With a user's own questions, these hold their text.
WITH_QUESTIONS = (str(QUESTIONS), "build/heldout/examples.csv", "report/index.html")
SHORTEST_KEY = 12


def export(study: Path, target: Path, licence: str) -> Path:
    """Writes a zip if `target` ends in .zip, and otherwise a folder. Returns the study's place inside it."""
    if target.exists():
        raise InputError(f"{target} exists. Name a new file or folder.")
    stages, params = load_stages(study), read_params(study)
    receipts = {name: each for name, each in read_receipts(study).items() if name in {s.name for s in stages}}
    files = {Path(os.path.normpath(file)) for file in _files(study, stages, receipts)}
    base = Path(os.path.commonpath([study, *files]))
    questions = params.get("tasks", {}).get("questions")
    withheld = [os.path.normpath(questions["file"]), *WITH_QUESTIONS] if questions else []
    files -= {Path(os.path.normpath(study / name)) for name in withheld}
    _refuse_private(study, sorted(files))

    crate = ROCrate(version="1.1")
    crate.name = f"stepworth study: {study.name}"
    crate.description = "The recordings, code, receipts and results of a study. Check it with `stepworth audit`."
    crate.license = {"@id": f"https://spdx.org/licenses/{licence}"}
    crate.add(ContextEntity(crate, f"https://spdx.org/licenses/{licence}", {"@type": "CreativeWork", "name": licence}))
    entities = {
        file: crate.add_file(file, file.relative_to(base), properties=_facts(file))
        for file in sorted(files - {study / "dvc.yaml"})
    }
    _describe_runs(crate, study, base, receipts, entities)
    with tempfile.TemporaryDirectory() as scratch:
        if withheld:
            write_record(Path(scratch, "withheld"), Withheld(files=tuple(withheld)))
            crate.add_file(Path(scratch, "withheld"), (study / WITHHELD).relative_to(base))
        crate.write_zip(target) if target.suffix == ".zip" else crate.write(target)
    return study.relative_to(base)


def _files(study: Path, stages: Sequence[Stage], receipts: Mapping[str, Receipt]) -> Iterator[Path]:
    paths = {*STUDY_FILES, *(str(run_record_path(receipt)) for receipt in receipts.values())}
    for stage in stages:
        paths |= {*stage.deps, *stage.kept, *stage.built, stage.receipt}
    library = Library.of(study)
    if library.in_repository:
        paths |= {os.path.relpath(library.shipped / name, study) for name in PROJECT_FILES}
    paths |= {name for receipt in receipts.values() for name in receipt.code if not name.startswith(INSTALLED)}
    yield from named_files(study, paths).values()


def _facts(file: Path) -> dict[str, str]:
    return {"name": file.name, "sha256": sha256_file(file), "contentSize": str(file.stat().st_size)}


def _refuse_private(study: Path, files: Sequence[Path]) -> None:
    private = {f"{Path.home()}/": "a path in your home folder", f"{study}/": "the study's path on this machine"}
    # A container's own home, which an image's recipe may name, says nothing about the user.
    private.pop("/root/", None)
    for name, value in os.environ.items():
        if (
            re.search("KEY|TOKEN|SECRET|PASSWORD", name)
            and len(value) >= SHORTEST_KEY
            and not Path(value).is_absolute()
        ):
            private[value] = f"the value of {name}"
    for file in files:
        content = b"".join(read_lines(file))
        for text, what in private.items():
            if len(text) > 2 and os.fsencode(text) in content:
                raise StepworthError(f"{os.path.relpath(file, study)} holds {what}. Remove it, rerun, and export.")


def _describe_runs(
    crate: ROCrate, study: Path, base: Path, receipts: Mapping[str, Receipt], entities: Mapping[Path, Any]
) -> None:
    def add(identifier: str, kind: str, **properties: object) -> Any:
        return crate.add(ContextEntity(crate, identifier, {"@type": kind, **properties}))

    def linked(paths: Sequence[str]) -> list[Any]:
        return [entities[file] for path in paths if (file := Path(os.path.normpath(study / path))) in entities]

    crate.metadata.extra_contexts.append("https://w3id.org/ro/terms/workflow-run/context")
    language = crate.add(
        ComputerLanguage(crate, "https://dvc.org/", {"name": "DVC", "url": {"@id": "https://dvc.org/"}})
    )
    file = study / "dvc.yaml"
    workflow = crate.add_workflow(file, file.relative_to(base), main=True, lang=language, properties=_facts(file))
    crate.root_dataset["conformsTo"] = [
        add(address, "CreativeWork", name=name, version=address.rpartition("/")[2])
        for address, name in PROFILES.items()
    ]
    tool = add("#stepworth", "SoftwareApplication", name="stepworth", softwareVersion=__version__)
    actions, times = [], []
    for name, receipt in receipts.items():
        action = add(f"#stage-{name}", "CreateAction", name=name, description=" ".join(receipt.command))
        image = Path(receipt.image.folder).name
        action["instrument"] = tool
        action["object"], action["result"] = linked([*receipt.code, *receipt.inputs]), linked(list(receipt.outputs))
        if (record := study / run_record_path(receipt)).exists():
            run = read_record(record, RunRecord)
            ended = (datetime.fromisoformat(run.started) + timedelta(seconds=round(run.seconds))).isoformat()
            action["startTime"], action["endTime"] = run.started, ended
            times += [run.started, ended]
            if run.container:
                digest = receipt.image.root_sha256
                action["containerImage"] = add(f"#image-{image}", "ContainerImage", name=image, sha256=digest)
        actions.append(action)
    whole = add(
        "#run", "CreateAction", name="dvc repro", **({"startTime": min(times), "endTime": max(times)} if times else {})
    )
    whole["instrument"], whole["object"] = workflow, linked(["params.yaml"])
    whole["result"] = linked([path for each in receipts.values() for path in each.outputs if is_result(path)])
    crate.root_dataset["mentions"] = [whole, *actions]
