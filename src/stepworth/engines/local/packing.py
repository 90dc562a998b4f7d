"""On a CPU, linear layers keep their weights in the blocked layout that oneDNN multiplies fastest.

torch's default product lays the weights out again on every call, which a step of a few dozen tokens cannot
amortise, and its library leaves AMD's widest instructions unused.
"""

import os
from collections.abc import Callable

import torch

# The layout is chosen for a product of about this many rows, and serves any number.
USUAL_ROWS = 256
# oneDNN and torch each keep a kernel for every number of rows, which adds up to hundreds of megabytes. A step's
# layers share a few dozen. Both read these when they first compile one.
KERNELS_KEPT = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "128"}
# Without one of these a CPU emulates the type, at half the speed of float32 or less.
INSTRUCTIONS = {torch.bfloat16: ("avx512_bf16", "amx_bf16", "bf16"), torch.float16: ("amx_fp16", "fp16_arith")}


class PackedLinear(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), USUAL_ROWS)
        self.bias, self.out_features = linear.bias, linear.out_features
        self.activation = "none"  # by oneDNN's name

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if not inputs.numel():
            return inputs.new_empty(*inputs.shape[:-1], self.out_features)
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, self.activation, [], "")


def cpu_multiplies(dtype: torch.dtype) -> bool:
    has = torch.cpu.get_capabilities()
    return dtype == torch.float32 or any(has.get(name) for name in INSTRUCTIONS[dtype])


def pack_linear_layers(model: torch.nn.Module) -> None:
    if not torch.backends.mkldnn.is_available():
        return
    for variable, value in KERNELS_KEPT.items():
        os.environ.setdefault(variable, value)
    packs = {
        torch.float32: True,
        torch.bfloat16: torch.ops.mkldnn._is_mkldnn_bf16_supported(),
        torch.float16: torch.ops.mkldnn._is_mkldnn_fp16_supported(),
    }
    replace_linear_layers(
        model, lambda linear: PackedLinear(linear) if linear.weight.is_cpu and packs[linear.weight.dtype] else linear
    )


def replace_linear_layers(model: torch.nn.Module, make: Callable[[torch.nn.Linear], torch.nn.Module]) -> None:
    """One layer at a time, so that the weights are never held twice."""
    for parent in [module for module in model.modules() if any(module.children())]:
        for name in [name for name, child in parent.named_children() if type(child) is torch.nn.Linear]:
            setattr(parent, name, make(getattr(parent, name)))
