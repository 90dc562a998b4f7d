"""One cap, whatever becomes of the ledger or of the model's name."""

import gzip
import json
import shutil

import pytest

from collecting import Sums, right_answer
from loopback import Loopback, Say
from stepworth.engines.config import HostedModel
from stepworth.engines.hosted.budget import NANO, ledger_path, read_ledger
from stepworth.study.planning.spending import count_recorded_spend, spent_usd

pytestmark = pytest.mark.slow

CENT_A_CALL = {"input": 0, "output": 500}


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A study that has run into its cap of six cents."""
    with Loopback(lambda call: Say(f'{{"answer": {right_answer(call)}}}', output_tokens=20)) as server:
        study = Sums(
            tmp_path_factory.mktemp("study"), 10, {"base_url": server.url, "price": CENT_A_CALL, "cap_usd": 0.06}
        )
        assert "spending cap" in study.prepare().run(*study.collect("first"), code=1)
        assert server.count == 6
        yield study, server


@pytest.fixture
def copy(stopped, tmp_path):
    shutil.copytree(stopped[0].folder, tmp_path, dirs_exist_ok=True)
    return tmp_path, HostedModel(**stopped[0].model)


def on_ledger(folder, name, model):
    foreseen = spent_usd(folder, name, model)
    count_recorded_spend(folder, name, model)
    total = read_ledger(ledger_path(folder / ".stepworth/state", model.account)).total * NANO
    assert total == pytest.approx(foreseen)
    return total


def test_a_clean_checkout_pays_for_nothing_past_the_cap(stopped):
    study, server = stopped
    shutil.rmtree(study.folder / ".stepworth")
    assert "$0.0600 is spent" in study.run(*study.collect(), code=1)
    assert server.count == 6


@pytest.mark.parametrize("name", ["model", "renamed"])
@pytest.mark.parametrize("loss", ["nothing", "the folder", "the ledger's text"])
def test_spending_counts_once(copy, name, loss):
    folder, model = copy
    if loss == "the folder":
        shutil.rmtree(folder / ".stepworth")
    elif loss == "the ledger's text":
        ledger_path(folder / ".stepworth/state", model.account).write_text("")
    shutil.copytree(folder / "data/generations/first/model", folder / "data/generations/first/twin")
    assert on_ledger(folder, name, model) == on_ledger(folder, name, model) == pytest.approx(0.06)


def test_a_compressed_recording_counts(copy):
    folder, model = copy
    for shard in folder.glob("data/generations/*/*/generations-*.jsonl"):
        shard.with_suffix(".jsonl.gz").write_bytes(gzip.compress(shard.read_bytes()))
        shard.unlink()
    shutil.rmtree(folder / ".stepworth")
    assert on_ledger(folder, "model", model) == pytest.approx(0.06)


def test_the_cap_follows_the_model_and_not_its_settings(copy):
    folder, model = copy
    shutil.rmtree(folder / ".stepworth")
    assert on_ledger(folder, "model", model.model_copy(update={"extra_output_tokens": 9})) == pytest.approx(0.06)
    assert on_ledger(folder, "model", model.model_copy(update={"model": "another"})) == 0


@pytest.mark.parametrize("name", ["model", "renamed"])
def test_a_ledger_and_a_recording_of_version_0_1_count(copy, name):
    folder, model = copy
    for shard in folder.glob("data/generations/*/*/generations-*.jsonl"):
        shard.write_text(shard.read_text().replace(f'"account":"{model.account}",', ""))
    shutil.rmtree(folder / ".stepworth")
    assert spent_usd(folder, name, model) == pytest.approx(0.06)
    old = folder / ".stepworth/state/model/spend.json"
    old.parent.mkdir(parents=True)
    old.write_text(json.dumps({"format": 1, "billed": 7 * 10**7, "unconfirmed": 10**7, "in_flight": 10**7}).ljust(159))
    assert on_ledger(folder, name, model) == on_ledger(folder, name, model) == pytest.approx(0.09)
