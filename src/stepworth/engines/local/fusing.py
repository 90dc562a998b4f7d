"""One pass over a layer's activations on a CPU, where transformers makes five or more."""

import inspect
from functools import partial
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch

from stepworth.engines.local.cpu_arrays import Array, bits
from stepworth.engines.local.packing import PackedLinear
from stepworth.engines.local.vectors import narrow, widen

# Their norms, rotations and MLPs are Llama's, line for line.
LIKE_LLAMA = frozenset({"llama", "mistral", "qwen2", "qwen3", "smollm3", "granite"})


def fuse(model: Any) -> None:
    if model.config.model_type not in LIKE_LLAMA:
        return
    for module in model.modules():
        if hasattr(module, "variance_epsilon"):
            module.forward = partial(_norm, bits(module.weight.detach()), module.variance_epsilon)
        elif isinstance(getattr(module, "gate_proj", None), PackedLinear) and model.config.hidden_act == "silu":
            module.gate_proj.activation, module.act_fn = "swish", torch.nn.Identity()
        elif hasattr(module, "q_proj"):
            # Its rotation is a global, which any other model in this process shares. So it gets globals of its own.
            stock = inspect.unwrap(type(module).forward)
            names = stock.__globals__ | {"apply_rotary_pos_emb": _rotated}
            own = FunctionType(stock.__code__, names, None, stock.__defaults__, stock.__closure__)
            module.forward = partial(own, module)


def _norm(weight: Array, epsilon: float, inputs: torch.Tensor) -> torch.Tensor:
    rows = inputs.reshape(-1, len(weight)).contiguous()
    outputs = torch.empty_like(rows)
    _normalise(bits(rows), weight, epsilon, bits(outputs))
    return outputs.view(inputs.shape)


def _rotated(query: torch.Tensor, key: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> list[torch.Tensor]:
    """Each is 1 x heads x rows x width."""
    angles, both = [bits(each[0].contiguous()) for each in (cos, sin)], []
    for each in (query, key):
        rows = each[0].transpose(0, 1).contiguous()
        outputs = torch.empty_like(rows)
        _rotate(bits(rows), *angles, bits(outputs))
        both.append(outputs.transpose(0, 1)[None])
    return both


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def _normalise(rows: Array, weight: Array, epsilon: float, outputs: Array) -> None:
    for at in range(len(rows)):
        row, output, squares = rows[at], outputs[at], np.float32(0)
        for d in range(len(row)):
            squares += widen(row[d]) * widen(row[d])
        scale = np.float32(1 / np.sqrt(squares / len(row) + epsilon))
        for d in range(len(row)):
            output[d] = narrow(widen(row[d]) * scale * widen(weight[d]), output)


@numba.njit(cache=True)
def _rotate(rows: Array, cos: Array, sin: Array, outputs: Array) -> None:
    half = rows.shape[2] // 2
    for at in range(len(rows)):
        for head in range(rows.shape[1]):
            first, second, output = rows[at, head, :half], rows[at, head, half:], outputs[at, head]
            _turn(first, second, cos[at], sin[at], np.float32(-1), output[:half])
            _turn(second, first, cos[at], sin[at], np.float32(1), output[half:])


@numba.njit(forceinline=True)
def _turn(own: Array, other: Array, cos: Array, sin: Array, sign: Any, output: Array) -> None:
    for d in range(len(own)):
        output[d] = narrow(widen(own[d]) * widen(cos[d]) + sign * widen(other[d]) * widen(sin[d]), output)
