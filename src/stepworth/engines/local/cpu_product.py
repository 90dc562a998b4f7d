"""A linear layer for CPUs that cannot multiply bfloat16: the weights keep that type, and are widened in registers.

The results are those of the widened weights in float32, for half of the memory and half of the reading.
"""

import numba
import numpy as np
import torch

from stepworth.engines.local.cpu_arrays import Array, aligned_zeros, share_threads
from stepworth.engines.local.vectors import LANES, add_products, constant, load, prefetch, store, unpaired

# The sums of ROWS rows by COLUMNS columns fill twelve registers. A word of weights holds two columns, LANES apart.
ROWS, COLUMNS = 6, 2 * LANES
# A panel of DEPTH words, once widened, stays in the first-level cache, while TILES tiles of rows come from the second.
DEPTH, TILES = 2048 // LANES, 32


class WideningLinear(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.bias, self.in_features, self.out_features = linear.bias, linear.in_features, linear.out_features
        padding = (0, -self.in_features % DEPTH, 0, -self.out_features % COLUMNS)
        padded = torch.nn.functional.pad(linear.weight.detach(), padding)
        panels = padded.view(-1, 2, LANES, padded.shape[1] // DEPTH, DEPTH).permute(3, 0, 4, 2, 1).contiguous()
        self.panels = panels.flatten(3).view(torch.uint32).numpy()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.reshape(-1, self.in_features).float().contiguous()
        outputs = rows.new_zeros(-(-len(rows) // ROWS) * ROWS, self.panels.shape[1] * COLUMNS)
        _multiply(rows.numpy(), self.panels, outputs.numpy(), share_threads())
        outputs = outputs[: len(rows), : self.out_features].reshape(*inputs.shape[:-1], self.out_features)
        return outputs if self.bias is None else outputs + self.bias


@numba.njit(forceinline=True)
def _add_tile(tile: Array, weights: Array, depth: int, wide: Array, widens: bool, outputs: Array, at: int) -> None:
    """The first tile to use some weights widens them, and leaves them in `wide` for the others."""
    zero, across = constant(0), outputs.shape[1] // LANES
    sums = (zero, zero, zero, zero, zero, zero, zero, zero, zero, zero, zero, zero)
    for row in range(ROWS):
        prefetch(outputs, (at + row * across) * LANES * 4)
    if widens:
        for k in range(depth):
            prefetch(weights, (k + DEPTH) * LANES * 4)
            both = unpaired(load(weights, k))
            store(wide, 2 * k, both[0])
            store(wide, 2 * k + 1, both[1])
            sums = add_products(tile, k * ROWS, 1, both, sums)
    else:
        for k in range(depth):
            sums = add_products(tile, k * ROWS, 1, (load(wide, 2 * k), load(wide, 2 * k + 1)), sums)
    for each in range(2 * ROWS):
        vector = at + each // 2 * across + each % 2
        store(outputs, vector, load(outputs, vector) + sums[each])


@numba.njit
def _add_columns(rows: Array, panels: Array, first: int, last: int, outputs: Array) -> None:
    tiles, wide = aligned_zeros((TILES, DEPTH, ROWS), np.float32(0)), aligned_zeros((DEPTH, 2, LANES), np.float32(0))
    across = outputs.shape[1] // LANES
    for top in range(0, len(rows), TILES * ROWS):
        count = min(TILES * ROWS, len(rows) - top)
        for block in range(len(panels)):
            depth = min(DEPTH, rows.shape[1] - block * DEPTH)
            for row in range(count):
                for k in range(depth):
                    tiles[row // ROWS, k, row % ROWS] = rows[top + row, block * DEPTH + k]
            for panel in range(first, last):
                for tile in range(-(-count // ROWS)):
                    at = (top + tile * ROWS) * across + 2 * panel
                    _add_tile(tiles[tile], panels[block, panel], depth, wide, tile == 0, outputs, at)


@numba.njit(cache=True, parallel=True)
def _multiply(rows: Array, panels: Array, outputs: Array, threads: int) -> None:
    for part in numba.prange(threads):
        first, last = panels.shape[1] * np.int64(part) // threads, panels.shape[1] * (np.int64(part) + 1) // threads
        _add_columns(rows, panels, first, last, outputs)
