import shutil

import pytest

from studies import fresh_clone, run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "rebuilt" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
            item.add_marker(pytest.mark.xdist_group("reference study"))


@pytest.fixture(scope="session")
def rebuilt(tmp_path_factory):
    """A fresh clone of the reference study after `dvc repro` with no Docker, dataset, model or network."""
    folder = fresh_clone(tmp_path_factory.mktemp("reference"))
    nothing = tmp_path_factory.mktemp("empty")
    return folder, run(folder, "dvc", "repro", HF_HUB_OFFLINE=1, HF_HOME=nothing, STEPWORTH_CACHE=nothing)


@pytest.fixture
def study(rebuilt, tmp_path, monkeypatch):
    """With no weights in reach, whatever this machine has downloaded: an audit would hash them."""
    monkeypatch.delenv("STEPWORTH_MIRROR", raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no weights"))
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    return shutil.copytree(rebuilt[0], tmp_path / "study", symlinks=True)
