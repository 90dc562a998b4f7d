"""From an entry of `models` to its engine."""

from functools import partial
from pathlib import Path

from stepworth.core.errors import needs_extra
from stepworth.engines.config import HostedModel, Model, TransformersModel, VllmModel
from stepworth.engines.identity import Identity, identify
from stepworth.engines.protocol import Engine


def open_engine(model: Model, *, weights: Path | None, state: Path, serving: bool = False) -> Engine:
    """`weights` is the verified snapshot. `state` is the study's folder of ledgers, which outlives kills."""
    if isinstance(model, HostedModel):
        from stepworth.engines.hosted.budget import Budget, ledger_path
        from stepworth.engines.hosted.engine import HostedEngine

        budget = Budget(ledger_path(state, model.account), model.cap_usd) if model.cap_usd else None
        return HostedEngine(model, budget, serving=serving)
    assert weights is not None
    if model.ray is None:
        return _load(model, weights)

    from stepworth.engines.cluster.engine import RayEngine

    expected = identify(model, weights) if model.ray.address else None
    gpus = model.gpus_to_load if model.ray.gpus is None else model.ray.gpus
    alone = model.model_copy(update={"ray": None})
    return RayEngine(partial(_load, alone, weights.absolute(), expected), model.ray, gpus=gpus)


def _load(model: TransformersModel | VllmModel, weights: Path, expected: Identity | None = None) -> Engine:
    if expected:
        from stepworth.engines.cluster.weights import same_weights

        weights = same_weights(model, weights, expected)
    if isinstance(model, VllmModel):
        from stepworth.engines.vllm.engine import VllmEngine

        return VllmEngine(weights, model)

    with needs_extra("local"):
        from stepworth.engines.local.engine import LocalEngine

    return LocalEngine.load(weights, model)
