"""The reference study, as a user with a clone runs it."""

import gzip
import json
import re
import shutil

import pytest

from stepworth.archive.runner.definition import load_stages
from stepworth.core.hashing import sha256_file
from studies import ROOT, edit, run, stages_run

FINQA = "finqa/test.partial.json.gz"


def test_a_fresh_clone_rebuilds_everything_after_the_recordings_and_stays_clean(rebuilt):
    folder, output = rebuilt
    recorded = re.compile(r"curate|operands|identify@.*|collect_.*")
    assert stages_run(output) == {each.name for each in load_stages(folder) if not recorded.fullmatch(each.name)}
    assert run(folder, "git", "status", "--porcelain") == ""
    assert "calculator" in output.rpartition("stages/report.py")[2]
    assert "Repairs" in (folder / "report/index.html").read_text()
    assert "up to date" in run(folder, "dvc", "status")


def test_an_edit_to_a_reader_the_analysis_or_the_report_leaves_the_collecting_stages_current(study):
    for module in ("core/tables/workbook.py", "analysis/effects/repairs.py", "report/page.py"):
        with (study / "src/stepworth" / module).open("a") as file:
            file.write("# A comment.\n")
    run(study, "dvc", "repro", "code")
    stale = set(json.loads(run(study, "dvc", "status", "--json")))
    assert {"effects", "report"} <= stale and not [name for name in stale if name.startswith(("collect", "identify"))]


def test_the_paper_study_has_the_same_stages():
    def outline(study):
        def short(paths):
            return {re.sub(r"^\.\./\.\./|containers/.*|(?<=[/@])(?:" + "|".join(models) + r")\b", "", p) for p in paths}

        stages = load_stages(study)
        models = sorted({stage.meta.model for stage in stages if stage.meta.model}, reverse=True)
        return {stage.name.partition("@")[0]: short(stage.deps) for stage in stages}

    root = outline(ROOT)
    for own in ("compare_controllers", "collect_contract", "contract", "results"):
        del root[own]
    root["curate"].remove("data/explored-sources.txt")
    root["summary"] -= {"metrics/contract.json", "metrics/controllers.json", "metrics/stop_rule.json"}
    assert outline(ROOT / "studies/paper") == root


def test_an_experiment_reruns_only_what_depends_on_it_and_turns_retrospective(study):
    output = run(study, "dvc", "exp", "run", "-S", "cost.actions.calculator=0.01", "--name", "cheap", HF_HUB_OFFLINE=1)
    pages = {"summary", "provenance", "results", "report"}
    assert stages_run(output) == {"lock", "policies", "probes", "verdict", "bundle", *pages}
    shown = run(study, "dvc", "metrics", "diff").splitlines()
    assert any("verdict.gain" in line for line in shown) and len(shown) <= 40 and max(map(len, shown)) <= 120
    (unlocked,) = (line for line in (study / "PROVENANCE.md").read_text().splitlines() if "params cost" in line)
    assert "retrospective" in unlocked and "policies" in unlocked and "effects" not in unlocked
    changes = run(study, "stepworth", "diff", "HEAD", "cheap")
    assert "params cost.actions.calculator: 0.25 -> 0.01" in changes and "effects." not in changes


def test_another_grader_generates_nothing_and_moves_effects_with_a_paired_interval(study):
    edit(study / "params.yaml", "grader: {kind: default}", "grader: {kind: exact}")
    assert not [name for name in stages_run(run(study, "dvc", "repro", "effects")) if name.startswith("collect")]
    assert "`dvc repro` was not run to the end" in run(study, "stepworth", "diff")
    run(study, "dvc", "repro", "--single-item", "summary")
    found = json.loads(run(study, "stepworth", "diff", "--json"))
    assert found["params"]["grader.kind"] == {"old": "default", "new": "exact"}
    moved = found["metrics"]["effects.pooled.pooled.calculator.accuracy"]
    assert moved["paired"]["value"] == pytest.approx(moved["new"] - moved["old"], abs=2e-6)
    assert moved["paired"]["ci_low"] < moved["paired"]["value"] < moved["paired"]["ci_high"]


def test_push_and_pull(study, tmp_path):
    run(study, "dvc", "remote", "add", "--default", "store", str(tmp_path / "remote"))
    run(study, "dvc", "push", "dvc.yaml")
    report = (study / "report/index.html").read_bytes()
    for folder in ("build", "report", ".dvc/cache"):
        shutil.rmtree(study / folder)
    run(study, "dvc", "pull", "dvc.yaml")
    assert (study / "report/index.html").read_bytes() == report


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replicates:", "replicate:", "unknown parameter 'replicate'. Did you mean 'replicates'?"),
        ("\nverdict:", "\nverdikt: 1\nverdict:", "unknown parameter 'verdikt'. Did you mean 'verdict'?"),
        ("SmolLM2-1.7B", "SmolLM2-999M", "could not get HuggingFaceTB/SmolLM2-999M-Instruct"),
    ],
)
def test_a_mistake_in_params_is_named_with_its_fix(study, old, new, message):
    edit(study / "params.yaml", old, new)
    assert message in run(study, "dvc", "repro", code=None, HF_HUB_OFFLINE=1)


@pytest.fixture
def own_mirror(mirror, tmp_path):
    return shutil.copytree(mirror, tmp_path / "mirror", copy_function=shutil.copyfile)


@pytest.mark.mirror
@pytest.mark.parametrize("fault", ["wrong hash", "truncated"])
def test_a_dataset_that_does_not_match_its_lock_is_refused(own_mirror, study, fault):
    if fault == "truncated":
        (own_mirror / FINQA).write_bytes((own_mirror / FINQA).read_bytes()[:1000])
        assert "no copy of finqa-test" in run(study, "stepworth", "audit", code=1, STEPWORTH_MIRROR=own_mirror)
    else:
        edit(study / "data/sources.lock.json", sha256_file(own_mirror / FINQA), "0" * 64)
    output = run(study, "dvc", "repro", "--force", "curate", code=None, STEPWORTH_MIRROR=own_mirror)
    assert "finqa-test" in output and "If the file is cut short or damaged, replace it" in output
    assert "data/tasks.jsonl" not in run(study, "git", "status", "--porcelain")


@pytest.mark.mirror
def test_a_new_field_in_every_record_changes_no_id_seed_or_split(own_mirror, study):
    file = own_mirror / FINQA
    before = sha256_file(file)
    records = [record | {"dataset_revision": "0f16e28"} for record in json.loads(gzip.decompress(file.read_bytes()))]
    file.write_bytes(gzip.compress(json.dumps(records[::-1]).encode()))
    edit(study / "data/sources.lock.json", before, sha256_file(file))
    output = run(study, "dvc", "repro", STEPWORTH_MIRROR=own_mirror)
    assert set(re.findall(r"(\d+) generated", output)) == {"0"}
    assert not re.search(r"metrics/|generations-|trials|prediction-lock", run(study, "git", "status", "--porcelain"))
    crosswalk = json.loads((study / "data/curation/crosswalk.json").read_text())
    assert crosswalk["counts"]["identical"] == crosswalk["counts"]["same_content"] > 0 and not crosswalk["records"]
    assert "finqa-test changed, and the content of the tasks did not" in (study / "PROVENANCE.md").read_text()
