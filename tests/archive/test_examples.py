"""examples/, the README and the tutorial, run in a fresh clone."""

import re
import shutil
import socket

import pytest

from studies import ROOT, run


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    return [line.partition(" #")[0].strip() for block in blocks(page, "sh") for line in block.splitlines()]


def quoted(output, page):
    """For each `text` block of the page, whether it was printed, apart from where its lines break."""
    return [" ".join(block.split()) in " ".join(output.split()) for block in blocks(page, "text")]


def test_the_tutorial_has_only_commands_that_an_example_runs():
    scripts = "".join(file.read_text() for file in (ROOT / "examples").glob("*.sh"))
    scripts = scripts.replace('"$port"', "8000")
    ours = [line for line in commands("docs/tutorial.md") if line.startswith(("stepworth", "dvc", "cp", "python ex"))]
    assert len(ours) > 6 and [line for line in ours if line not in scripts] == []


def test_the_readme_s_commands(study):
    ours = [line for line in commands("README.md") if line.startswith("stepworth")]
    assert len(ours) > 3
    assert quoted(run(study, "sh", "-ec", "\n".join(ours)), "README.md") == [True]
    assert not run(study, "git", "status", "--porcelain")


def test_a_log_to_a_verdict(study):
    assert run(study, "python", "examples/make_log.py") == (ROOT / "examples/log.csv").read_text()
    assert quoted(run(study, "sh", "examples/log_to_verdict.sh"), "docs/tutorial.md")[:2] == [True, True]
    assert "large_calculator" in (study / "advice/report.html").read_text()


def test_a_sweep_and_its_diff(study):
    assert quoted(run(study, "sh", "examples/sweep.sh"), "docs/pipeline.md") == [True, True]


def test_an_audit(study):
    output = run(study, "sh", "examples/audit.sh")
    assert "No faults" in output and output.count("2,880 calculator trials") == 2


@pytest.mark.slow
def test_a_custom_action_is_measured_and_served(tmp_path):
    """On one thread: two would spend most of their time waiting for the core that the other tests have."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    assert 'Always use "lookup"' in run(tmp_path, "sh", "examples/custom_action.sh", OMP_NUM_THREADS=1)
    replayed = run(tmp_path, "stepworth", "audit", "--replay", "1", "--study", "helpdesk", OMP_NUM_THREADS=1)
    assert "1 of 1 generations match" in replayed
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    assert "Lyon from lookup" in run(tmp_path, "sh", "examples/serve.sh", PORT=port, OMP_NUM_THREADS=1)
