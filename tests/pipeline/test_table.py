"""The stage table, and the code that each stage is found to import."""

import shutil

import pytest

from stepworth.archive.runner.code import code_files, plug_ins
from stepworth.archive.runner.definition import load_stages
from stepworth.archive.runner.imports import imported_files
from stepworth.archive.runner.library import Library
from stepworth.archive.runner.pipeline import pipeline, read_study_lock
from stepworth.cli.upgrading.merge import merged_pipeline
from stepworth.core.errors import InputError
from stepworth.core.folder import read_params
from studies import ROOT, SMALL

STUDIES = [file.parent for file in (ROOT / "dvc.yaml", *sorted(ROOT.glob("studies/*/dvc.yaml")))]


@pytest.mark.parametrize("study", STUDIES, ids=["root", *(study.name for study in STUDIES[1:])])
def test_no_pipeline_of_ours_has_drifted_from_the_table(study, tmp_path):
    table = pipeline(study, read_params(study))
    assert read_study_lock(study) == table, "run `make pipelines`"
    assert (study / "dvc.yaml").read_text() == merged_pipeline(tmp_path, None, table), "run `make pipelines`"


@pytest.fixture(scope="module")
def code():
    params = read_params(ROOT)
    return {stage.name: set(code_files(stage, params)) for stage in load_stages(ROOT)}


@pytest.mark.parametrize(
    ("edited", "reached"),
    [
        ("core/tables/workbook.py", "curate"),
        ("analysis/", "effects"),
        ("report/", "report"),
        ("report/templates/page.css", "report"),
        ("report/sections/effects.py", "report"),
        ("study/grading/numeric.py", "grade_heldout"),
    ],
)
def test_an_edit_elsewhere_leaves_the_collecting_stages_current(code, edited, reached):
    users = {name for name, files in code.items() if any(f.startswith(f"src/stepworth/{edited}") for f in files)}
    assert reached in users
    assert not [name for name in users if name.startswith(("collect", "identify"))]


def test_a_collecting_stage_depends_on_its_engine_and_its_image(code):
    assert {"src/stepworth/engines/local/engine.py", "containers/transformers/lock.json"} <= code[
        f"collect_first@{SMALL}"
    ]


def test_fitting_stages_are_given_no_heldout_label():
    fitting = [stage for stage in load_stages(ROOT) if stage.name.startswith("fit_")]
    assert len(fitting) == 2
    assert {dep for stage in fitting for dep in stage.deps} == {"build/learning/outcomes.csv", "build/signals"}


@pytest.mark.parametrize(
    ("source", "found", "left"),
    [
        ("def f():\n    from stepworth.core import decision", "core/decision.py", "core/records.py"),
        ("try:\n    pass\nexcept OSError:\n    import stepworth.core.decision", "core/decision.py", "policy.py"),
        ("from stepworth import calculate", "study/arithmetic/calculator.py", "policy.py"),
        ("import stepworth\nstepworth.Policy", "policy.py", "study/arithmetic/calculator.py"),
        ("import stepworth\nif TYPE_CHECKING:\n    import stepworth.core.decision as d", "__init__.py", "policy.py"),
        ("import mine.tools", "core/decision.py", "policy.py"),
    ],
)
def test_imports_are_followed_wherever_they_stand(tmp_path, source, found, left):
    package = Library.installed().package
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/tools.py").write_text("from stepworth.core.decision import choose")
    (tmp_path / "script.py").write_text(source)
    files = imported_files([tmp_path / "script.py"], package, tmp_path)
    assert package / found in files and package / left not in files


def test_a_script_that_is_not_python_is_named(tmp_path):
    (tmp_path / "script.py").write_text("x = 1\ndef (")
    with pytest.raises(InputError, match=r"script\.py, line 2"):
        imported_files([tmp_path / "script.py"], tmp_path / "none", tmp_path)


def test_plug_ins_and_their_files_are_found_in_the_params():
    params = {"actions": {"look": {"code": "tools.py:Look", "files": ["corpus"]}, "other": {"files": ["unused"]}}}
    assert list(plug_ins(params)) == [
        ("tools.py", "params.yaml: actions.look.code"),
        ("corpus", "params.yaml: actions.look.files"),
    ]


def test_a_study_with_its_own_repository_uses_the_installed_library_even_inside_a_checkout(tmp_path):
    shutil.copytree(ROOT / "src/stepworth/core", tmp_path / "src/stepworth")
    (tmp_path / "mine/.git").mkdir(parents=True)
    assert Library.of(tmp_path / "studies/other").package == tmp_path / "src/stepworth"
    assert Library.of(tmp_path / "mine") == Library.installed()
