import gzip
import json
import os
import re
import shutil

import pytest
from rocrate.rocrate import ROCrate

from stepworth.archive.audit.study import audit
from stepworth.core.hashing import sha256_file
from stepworth.study.collect.records import Recording
from studies import LARGE, REFERENCE, SMALL, edit, run

MIRROR = os.environ.get("STEPWORTH_MIRROR")
NET = "effects.pooled.pooled.calculator.net.value"
LEARNING, HELDOUT = f"data/generations/learning/{LARGE}", f"data/generations/heldout/{LARGE}"


def opened(file, mode):
    return (gzip.open if file.suffix == ".gz" else open)(file, mode)


def flip(file, after=b""):
    """Change one byte: the first digit after `after`, or else the last byte."""
    with opened(file, "rb") as old:
        content = bytearray(old.read())
    digit = re.compile(rb"\d").search(content, content.index(after) + len(after)) if after else None
    at = digit.start() if digit else -1
    content[at] ^= 2 if content[at] == ord("1") else 1  # JSON has no leading zero
    with opened(file, "wb") as new:
        new.write(content)


def faults(study, **options):
    return audit(study, **options).faults


def test_the_reference_study_is_clean_and_says_what_it_could_not_check(study, tmp_path):
    output = run(study, "stepworth", "audit", HF_HOME=tmp_path, STEPWORTH_CACHE=tmp_path)
    assert "No faults." in output
    assert "finqa-test is not downloaded" in output
    assert f"{REFERENCE['models'][SMALL]['repo']} are not downloaded" in output


def test_one_changed_byte_in_each_kind_of_artifact_is_caught_and_located(study):
    artifacts = [
        ("data/sources.lock.json", b'"git_blob"', "sources.finqa-train.copies", "metrics/effects.json"),
        ("data/tasks.jsonl", b'"reference"', "line 1, reference", "metrics/effects.json"),
        ("data/curation/summary.json", b'"read"', "datasets.finqa.read", "PROVENANCE.md"),
        (f"data/models/{SMALL}.json", b'"model.safetensors"', "files.model.safetensors", "metrics/effects.json"),
        ("containers/analysis/lock.json", b'"root_sha256"', "root_sha256", "metrics/effects.json"),
        ("containers/transformers/requirements.txt", b"torch==", "line", "metrics/effects.json"),
        ("src/stepworth/study/grading/numeric.py", b"RELATIVE_TOLERANCE", "line", "metrics/effects.json"),
        ("stages/effects.py", b"", "line", "metrics/effects.json"),
        ("prompts/examples.yaml", b"Freight", "line", "metrics/effects.json"),
        ("params.yaml", b"signal_call", "cost.signal_call", "metrics/policies.json"),
        (f"{HELDOUT}/generations-*.jsonl.gz", b'"text"', "line 1, completion.text", "metrics/effects.json"),
        (f"{HELDOUT}/trials.jsonl.gz", b'"answer"', "line 1, answer", "metrics/effects.json"),
        (f"{HELDOUT}/runs.jsonl", b'"started"', "setting.started", "PROVENANCE.md"),
        (f"{LEARNING}/signals.jsonl.gz", b'"p_true_option":{', "p_true_option", "metrics/probes.json"),
        (f"{LEARNING}/states/*.npy", b"", "", "metrics/probes.json"),
        ("build/heldout/outcomes.csv", f"heldout,{SMALL},".encode(), "its bytes", "metrics/effects.json"),
        ("build/predictions/routers/fits.json", b"", "its bytes", "metrics/policies.json"),
        ("data/prediction-lock.json", b'"cost"', "plan.cost", "PROVENANCE.md"),
        ("metrics/effects.json", b'"repairs"', ".repairs", "metrics/effects.json"),
        ("policy.json", b"", "line", "policy.json"),
        ("PROVENANCE.md", b"## Sources", "line", "PROVENANCE.md"),
        ("docs/results.md", b"## What each", "line", "docs/results.md"),
        ("report/index.html", b"<body", "its bytes", "report/index.html"),
        ("data/receipts/effects.json", b'"version"', "", "metrics/effects.json"),
        ("data/report-receipts/report.json", b'"version"', "", "report/index.html"),
        ("data/runs/curate.json", b'"receipt_sha256"', "receipt_sha256", "metrics/effects.json"),
    ]
    missed = {}
    # Several at a time, since an audit takes seconds and one fault must not hide another.
    for batch in (artifacts[start::4] for start in range(4)):
        files = [min(study.glob(pattern)) for pattern, *_ in batch]
        originals = [file.read_bytes() for file in files]
        for file, (_, after, _, _) in zip(files, batch, strict=True):
            flip(file, after)
        found = faults(study)
        for file, original, (_, _, field, result) in zip(files, originals, batch, strict=True):
            own = [fault for fault in found if fault.file == file.relative_to(study).as_posix()]
            if not any(field in fault.field and result in fault.affects for fault in own):
                missed[file] = own
            file.write_bytes(original)
    assert not missed, missed
    assert not faults(study)


def test_a_missing_and_an_added_file_are_faults(study):
    (study / "metrics/inference.json").unlink()
    (study / "prompts/extra.j2").touch()
    (study / "src/stepworth/analysis/effects/never_imported.py").touch()
    assert {fault.file for fault in faults(study)} == {"metrics/inference.json", "prompts/extra.j2"}


@pytest.mark.docker
def test_a_blessed_metric_is_caught_and_a_forged_receipt_needs_recompute(study):
    metric = study / "metrics/effects.json"
    honest = sha256_file(metric)
    flip(metric, b'"repairs": 0.')
    run(study, "dvc", "commit", "--force", "dvc.yaml")
    assert re.search(r"FAULT metrics/effects.json: \S+repairs", run(study, "stepworth", "audit", code=1))

    swaps = {honest: sha256_file(metric)}
    pages = [f"report-receipts/{page}" for page in ("provenance", "results", "report")]
    for receipt in ("receipts/effects", "receipts/summary", *pages):
        file = study / f"data/{receipt}.json"
        before, text = sha256_file(file), file.read_text()
        for old, new in swaps.items():
            text = text.replace(old, new)
        file.write_text(text)
        swaps[before] = sha256_file(file)
    run(study, "dvc", "commit", "--force", "dvc.yaml")
    run(study, "stepworth", "audit")
    output = run(study, "stepworth", "audit", "--recompute", code=1, STEPWORTH_RUNTIME="auto")
    assert re.findall(r"FAULT (\S+): \S+repairs: it is not what effects computes", output) == ["metrics/effects.json"]
    assert output.count("FAULT") == 1 and "recomputed files" in output and "on the host" not in output


def rewrite(file, change):
    with opened(file, "rt") as old:
        records = [json.loads(line) for line in old]
    change(records)
    with opened(file, "wt") as new:
        new.writelines(json.dumps(record) + "\n" for record in records)


def other_split(records, at):
    own = records[at]
    return next(each for each in records if each["split"] != own["split"] and each["dataset"] == own["dataset"])


def test_the_protocol_is_checked_apart_from_any_hash(study):
    """In one audit, since each takes seconds. A problem that is named twice is planted in two recordings."""
    tasks, contract = "data/tasks.jsonl", f"data/generations/contract/{LARGE}"
    small_learning, small_heldout = (folder.replace(LARGE, SMALL) for folder in (LEARNING, HELDOUT))
    planted = [
        (tasks, "", lambda r: r[0].update(group=other_split(r, 0)["group"]), "is in both"),
        (tasks, "", lambda r: r[1].update(sketch="0" * 40 + other_split(r, 1)["sketch"][40:]), "near-duplicate"),
        (HELDOUT, "/trials.*", lambda r: r.pop(), "were scheduled, but"),
        (small_heldout, "/trials.*", lambda r: r[0].update(answer="31337"), "the model did not give it"),
        (
            "data/generations",
            "/contract/*/generations-*",
            lambda r: r[0].update(seed=r[1]["seed"]),
            "two generations have the seed",
        ),
        (LEARNING, "/signals.*", lambda r: r[0].update(first_answer_sha256="0"), "not the hash of the first answer"),
        (small_learning, "/signals.*", lambda r: r[0]["signals"].update(r[1]["signals"]), "about another answer"),
        (HELDOUT, "/runs.*", lambda r: r[0].update(device="a GPU"), "was edited"),
        (small_heldout, "/runs.*", lambda r: r[0]["setting"].update(container=False), "was edited"),
        (contract, "/runs.*", lambda r: r[0]["setting"]["witnessed"]["plan"].update(cost="0"), "was edited"),
    ]
    for place, name, change, _ in planted:
        rewrite(min(study.glob(place + name)), change)
    found = faults(study)
    for place, _, _, problem in planted:
        assert any(fault.file.startswith(place) and problem in fault.problem for fault in found), (place, problem)

    rewrite(study / tasks, lambda r: r[2].update(sketch="cut"))
    assert any("not a sketch" in fault.problem for fault in faults(study))


def test_trace_goes_from_a_number_to_its_sources_and_from_an_id_to_its_output(study, tmp_path):
    name = f"effects.{SMALL}.tatqa.calculator.net.value"
    value = json.loads((study / "metrics/effects.json").read_text())[SMALL]["tatqa"]["calculator"]["net"]["value"]
    tasks = REFERENCE["curate"]["per_dataset"]["heldout"]
    trials = f"{tasks * REFERENCE['collect']['replicates']['heldout']:,}"
    tree = run(study, "stepworth", "trace", name)
    assert tree.startswith(f"{name} = {value}")
    for part in (
        "timing: prospective",
        "params inference",
        "stage grade_heldout",
        f"{trials} calculator trials",
        f"{tasks} tasks",
    ):
        assert part in tree
    assert (
        "source tatqa-dev" in tree and "source finqa" not in tree and "device " in tree and "retry trials" not in tree
    )
    contract = run(study, "stepworth", "trace", f"contract.study.{LARGE}.defined_minus_undefined.value")
    assert all(
        part in contract
        for part in (f"{trials} calculator_undefined trials", f"{trials} calculator trials", f"{tasks} tasks")
    )
    assert f"model {SMALL}" not in contract
    assert run(study, "stepworth", "trace", "summary.net.retry").startswith("effects.pooled.pooled.retry.net = ")
    trial = re.search(rf"{SMALL}:\w+:calculator:\d", tree)[0]
    shown = run(study, "stepworth", "trace", trial, STEPWORTH_CACHE=tmp_path)
    assert re.search(rf"trial {trial}: (correct|wrong|unverifiable|failed)", shown)
    assert "output: " in shown and "shown by hash" in shown
    assert "Did you mean 'calculator'?" in run(
        study, "stepworth", "trace", NET.replace("calculator", "calculater"), code=2
    )


def test_provenance_says_what_preceded_the_lock(rebuilt):
    page = (rebuilt[0] / "PROVENANCE.md").read_text()
    assert f"The outcomes of delegate are the first answers of {LARGE}, so they too existed before the lock." in page
    assert "| prospective. |" in page and "retrospective" not in page
    assert "stepworth 0.2.0 in transformers 221022716917; stepworth 0.2.0 in transformers c3100fc3e134" in page


def test_reading_a_study_runs_none_of_its_code(study, tmp_path):
    mark = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    for file in ("own.py", "src/stepworth/__init__.py", "stages/grade.py", "stages/effects.py"):
        with (study / file).open("a") as code:
            code.write(mark)
    edit(study / "params.yaml", "grader: {kind: default}", "grader: {kind: python, function: 'own.py:grade'}")
    edit(study / "params.yaml", "retry: {kind: answer,", "retry: {kind: python, code: 'own.py:Retry',")
    task = json.loads((study / "data/tasks.jsonl").read_text().splitlines()[0])["id"]
    mirror = {"STEPWORTH_MIRROR": MIRROR} if MIRROR else {}
    assert re.search(r":retry:0: (correct|wrong|unverifiable|failed)", run(study, "stepworth", "trace", task, **mirror))
    run(study, "stepworth", "trace", NET)
    run(study, "stepworth", "diff")
    run(study, "stepworth", "audit", code=1)
    run(study, "stepworth", "export", str(tmp_path / "crate"), code=1)
    assert not (tmp_path / "ran").exists()


@pytest.mark.mirror
def test_trace_rebuilds_a_prompt_from_the_dataset(mirror, study):
    task = json.loads((study / "data/tasks.jsonl").read_text().splitlines()[0])["source_id"]
    assert "Question: " in run(study, "stepworth", "trace", task, STEPWORTH_MIRROR=mirror)


def test_an_export_is_a_crate_that_audits_clean_elsewhere(study, tmp_path):
    run(study, "stepworth", "export", str(tmp_path / "study.zip"))
    shutil.unpack_archive(tmp_path / "study.zip", tmp_path / "elsewhere")
    assert "No faults." in run(tmp_path / "elsewhere", "stepworth", "audit")
    crate = ROCrate(tmp_path / "elsewhere")
    assert crate.mainEntity.id == "dvc.yaml"
    assert crate.get("metrics/effects.json") in crate.get("#stage-effects")["result"]
    assert crate.get("metrics/effects.json")["sha256"] == sha256_file(study / "metrics/effects.json")

    said = next(Recording(study / HELDOUT).generations()).key[:40]
    assert ".jsonl.gz holds the value of SOME_API_KEY" in run(
        study, "stepworth", "export", str(tmp_path / "leak"), code=1, SOME_API_KEY=said
    )
    edit(study / "README.md", "stepworth", "sk-0123456789abcdef")
    refusal = run(study, "stepworth", "export", str(tmp_path / "leak"), code=1, SOME_API_KEY="sk-0123456789abcdef")
    assert "README.md holds the value of SOME_API_KEY" in refusal and not (tmp_path / "leak").exists()
