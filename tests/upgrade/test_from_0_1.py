"""A study that 0.1.0 made and ran, on 24 sums and a scripted endpoint that no longer answers.

Its user added a stage, `tally`, and gave `effects` one more dependency. The archive has all that git would, less
the images that the study does not use, and also the journal and the ledger.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import yaml

from stepworth import Policy
from stepworth.cli.upgrading.study import upgrade
from stepworth.core.receipt import hash_files
from studies import commit_all, edit, run, stages_run

GRADING = {"grade_learning", "grade_heldout", "calculator", "one_shot"}
slow = [pytest.mark.slow, pytest.mark.xdist_group("old study")]


def unpack(folder):
    with tarfile.open(Path(__file__).with_name("study-0.1.0.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    commit_all(folder)
    return folder


def baseline_accuracy(study):
    return json.loads((study / "metrics/effects.json").read_text())["mine"]["pooled"]["retry"]["baseline_accuracy"]


@pytest.fixture
def old(tmp_path):
    return unpack(tmp_path / "study")


def test_its_policy_decides_as_before(old):
    assert Policy.load(old / "policy.json").decide().action == "keep"


def test_the_library_s_copies_go_and_the_user_s_edits_stay(old):
    edit(old / "stages/effects.py", "repaired and damaged", "mended and broke")
    edit(old / "containers/hosted/requirements.in", "jinja2", "jinja2\nrequests")
    told = "\n".join(upgrade(old))
    assert sorted(file.name for file in (old / "stages").iterdir()) == ["effects.py", "tally.py"]
    assert [folder.name for folder in (old / "containers").iterdir()] == ["hosted"]
    assert "Kept stages/effects.py" in told and "Kept containers/hosted" in told
    assert "from stepworth.analysis.outcomes.table import read_table" in (old / "stages/tally.py").read_text()
    assert "notes.txt" in yaml.safe_load((old / "dvc.yaml").read_text())["stages"]["effects"]["deps"]
    assert "# My own stage." in (old / "dvc.yaml").read_text()
    assert "# a scripted endpoint" in (old / "params.yaml").read_text()
    once = hash_files(old, ["dvc.yaml", "params.yaml", "stages", "stepworth.lock", "data"])
    list(upgrade(old))
    assert hash_files(old, ["dvc.yaml", "params.yaml", "stages", "stepworth.lock", "data"]) == once


def test_an_import_that_is_gone_is_named(old):
    edit(old / "stages/tally.py", "import read_table", "import read_table, never_was")
    assert "stages/tally.py imports stepworth.outcomes.table.never_was, which" in "\n".join(upgrade(old))


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory, wheel):
    study = unpack(tmp_path_factory.mktemp("old"))
    installed = {"PYTHONPATH": shutil.copytree(wheel, tmp_path_factory.mktemp("installed") / "site")}
    before = {"recordings": hash_files(study, ["data/generations"]), "accuracy": baseline_accuracy(study)}
    said = {
        "repro before": run(study, "dvc", "repro", code=None, **installed),
        "audit before": run(study, "stepworth", "audit", code=None, **installed),
        "upgrade": run(study, "stepworth", "upgrade", **installed),
        "repro": run(study, "dvc", "repro", **installed),
    }
    return study, installed, before, said


class TestUpgraded:
    pytestmark = slow

    def test_until_then_repro_and_audit_name_the_command(self, upgraded):
        said = upgraded[3]
        assert "Run `stepworth upgrade`" in said["repro before"] and "`stepworth upgrade`" in said["audit before"]
        assert "will run curate, identify@mine, collect_learning@mine" in said["upgrade"]

    def test_it_rebuilds_with_no_model_call_and_passes_the_audit(self, upgraded):
        study, installed, before, said = upgraded
        assert hash_files(study, ["data/generations"]) == before["recordings"]
        assert "hosted image" not in said["repro"]
        counts = json.loads((study / "data/runs/collect_heldout@mine.json").read_text())["counts"]
        assert counts["generated"] == 0 < counts["reused"]
        assert json.loads((study / "tally.json").read_text()) == {"rows": 60, "seed": 20261231}
        assert "No faults" in run(study, "stepworth", "audit", **installed)
        assert stages_run(run(study, "dvc", "repro", **installed)) == {"code"}

    def test_its_provenance_says_what_its_lock_cannot_show(self, upgraded):
        page = (upgraded[0] / "PROVENANCE.md").read_text()
        changed = "Not as locked: params inference, the grader's code."
        assert f"{changed} The lock did not cover the references or the splits." in page
        assert "stepworth 0.1.0 on the host" in page

    def test_the_fix_to_the_grader_reaches_it(self, upgraded):
        """The endpoint was one out about half the time, and 0.1.0 took 1016 for 1015."""
        assert upgraded[2]["accuracy"] == 1 and 0.2 < baseline_accuracy(upgraded[0]) < 0.8

    def test_a_change_to_the_installed_grader_reruns_the_grading_stages_and_those_after(self, upgraded):
        study, installed, *_ = upgraded
        with (installed["PYTHONPATH"] / "stepworth/study/grading/numeric.py").open("a") as grader:
            grader.write("\n\ndef grade(*_, **__):\n    return Verdict.CORRECT\n")
        assert "`stepworth upgrade`" in run(study, "stepworth", "audit", code=1, **installed)
        after = {"fit_routers", "fit_probes", "lock", "effects", "inference", "policies", "native_choice", "probes"}
        after |= {"verdict", "bundle", "tally", "summary", "provenance", "report"}
        assert stages_run(run(study, "dvc", "repro", **installed)) == {"code"} | GRADING | after
        assert baseline_accuracy(study) == 1
        assert "No faults" in run(study, "stepworth", "audit", **installed)
