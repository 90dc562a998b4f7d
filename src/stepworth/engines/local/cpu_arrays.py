"""What the CPU kernels share: torch's memory and threads."""

from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]

# With OpenMP numba shares torch's threads. Those of another pool would compete with them, as they spin between calls.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

BITS = {torch.bfloat16: torch.uint16, torch.float16: torch.int16, torch.float32: torch.float32}


def bits(tensor: torch.Tensor) -> Array:
    return tensor.view(BITS[tensor.dtype]).numpy()  # type: ignore[no-any-return]


def share_threads() -> int:
    """Gives numba as many threads as torch has, and says how many. numba counts them for each calling thread."""
    count: int = torch.get_num_threads()
    if numba.get_num_threads() != (usable := min(count, numba.config.NUMBA_NUM_THREADS)):
        numba.set_num_threads(usable)
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)  # numba resizes the pool as it starts
    return count


@numba.njit
def aligned_zeros(shape: tuple[int, int, int], like: Any) -> Array:
    """No vector straddles two lines of the cache."""
    size = shape[0] * shape[1] * shape[2]
    words = np.zeros(size + 16, type(like))
    start = -np.int64(words.ctypes.data) % 64 // 4
    return words[start : start + size].reshape(shape)
