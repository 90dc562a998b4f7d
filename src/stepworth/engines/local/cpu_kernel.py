"""Attention for a whole step in one call on a CPU: flash attention, compiled by numba.

Each lane of a vector is one query. Keys are read from their slots a few at a time, and a running softmax carries
each query from one block of keys to the next. Sums are float32 whatever the cache holds. Where a word is a pair of
bfloat16s, the softmax's weights are rounded to that type too, as a GPU's kernel rounds them.
"""

from typing import Any

import numba
import numpy as np

from stepworth.engines.local.cpu_arrays import Array, aligned_zeros
from stepworth.engines.local.vectors import (
    LANES,
    SUMS,
    add_products,
    constant,
    exp2,
    if_less,
    load,
    load_sums,
    narrow,
    paired,
    prefetch,
    spread,
    store,
    store_sums,
    widen,
)

# More queries share each copy of the keys, and fewer spread a small step over the threads.
FEW_QUERIES, MANY_QUERIES = 64, 256
WORDS_AT_ONCE = 2048  # of keys, and as many of values: they stay in the first-level cache
WIDEST_HEAD = 512
# From one key's copy to the next. A constant spares registers, and this one spreads them over the cache's sets.
STRIDE = WIDEST_HEAD + 16
HIDDEN = -1e30


@numba.njit(forceinline=True)
def _multiply(
    sums: Array, kept: Any, left: Array, count: int, step: int, right: Array, inner: int, inner_step: int
) -> None:
    """sums[i] = kept * sums[i] + the sum over k of left[i * step + k * inner_step] * right[k]."""
    for i in range(0, count, SUMS):
        running = load_sums(sums, i, kept)
        for k in range(inner):
            running = add_products(left, i * step + k * inner_step, step, (load(right, k),), running)
        store_sums(sums, i, running)


@numba.njit(forceinline=True)
def _soften(scores: Array, scale: Any, key_positions: Array, limits: Array, running: Array, in_pairs: bool) -> Any:
    """Turns scores into weights, and gives the factor by which the earlier ones shrink.

    A lane sees the positions strictly between its two `limits`. `running` is its top score and its total weight.
    """
    before = peak = load(running, 0)
    after, until, hidden = load(limits, 0), load(limits, 1), constant(HIDDEN)
    for key in range(len(key_positions)):
        position = spread(key_positions, key)
        score = if_less(position, until, if_less(after, position, load(scores, key) * scale, hidden), hidden)
        store(scores, key, score)
        peak = if_less(peak, score, score, peak)
    store(scores, len(key_positions), hidden)
    kept = exp2(before - peak)
    total = load(running, 1) * kept
    for key in range(0, len(key_positions), 2):
        first, second = exp2(load(scores, key) - peak), exp2(load(scores, key + 1) - peak)
        total = total + (first + second)
        if in_pairs:
            store(scores, key // 2, paired(first, second))
        else:
            store(scores, key, first)
            store(scores, key + 1, second)
    store(running, 0, peak)
    store(running, 1, total)
    return kept


@numba.njit(forceinline=True)
def _row(stored: Array, slots: Array, at: int, ahead: int) -> Array:
    """The one `ahead` of it is fetched from memory meanwhile."""
    later = slots[min(at + ahead, len(slots) - 1)]
    for byte in range(0, stored.strides[0], 64):
        prefetch(stored, later * stored.strides[0] + byte)
    return stored[np.uint64(slots[at])]  # type: ignore[no-any-return]


@numba.njit
def _copy(stored: Array, slots: Array, count: int, copies: Array) -> None:
    for at in range(count):
        row = _row(stored, slots, at, count)
        for d in range(len(row)):
            copies[at, d] = widen(row[d])


@numba.njit
def _copy_in_pairs(halves: Array, slots: Array, count: int, copies: Array) -> None:
    """Each word of a copy is one number of two keys."""
    for at in range(0, count, 2):
        first, second = _row(halves, slots, at, count), _row(halves, slots, min(at + 1, count - 1), count)
        for d in range(len(first)):
            copies[at // 2, d] = np.uint32(np.uint32(first[d]) | np.uint32(second[d]) << 16)


@numba.njit(error_model="numpy")
def _attend_some(
    query: Array,
    keys: Array,
    values: Array,
    scale: float,
    head: int,
    first: int,
    count: int,
    blocks: Array,
    slots: Array,
    key_positions: Array,
    seen: Array,
    output: Array,
) -> None:
    (group, words), width, vectors = query.shape[2:], values.shape[2], -(-count // LANES)
    padded, most = -(-width // SUMS) * SUMS, max(1, min(WORDS_AT_ONCE // words, 64) // SUMS) * SUMS
    word, zero, in_pairs = widen(query[0, 0, 0, 0]), np.float32(0), keys.itemsize > values.itemsize
    queries, sums = aligned_zeros((vectors, words, LANES), word), aligned_zeros((vectors, padded, LANES), zero)
    running, limits = aligned_zeros((vectors, 2, LANES), zero), aligned_zeros((vectors, 2, LANES), zero)
    copies, scores = aligned_zeros((2, most, STRIDE), word), aligned_zeros((1, most + 1, LANES), zero)
    for at in range(count):
        running[at // LANES, 0, at % LANES] = HIDDEN / 2
        own = query[(first + at) // group, head, (first + at) % group]
        for d in range(words):
            queries[at // LANES, d, at % LANES] = widen(own[d])
    for block in range(len(blocks)):
        start, stop = max(0, blocks[block, 0] * group - first), min(count, blocks[block, 1] * group - first)
        if start >= stop:
            continue
        limits[:] = 0
        for at in range(start, stop):
            row = (first + at) // group
            limits[at // LANES, 0, at % LANES], limits[at // LANES, 1, at % LANES] = seen[row, 0], seen[row, 1]
        for key in range(blocks[block, 2], blocks[block, 3], most):
            taken = min(most, blocks[block, 3] - key)
            _copy(keys[head], slots[key:], taken, copies[0])
            if in_pairs:
                _copy_in_pairs(values[head], slots[key:], taken, copies[1])
            else:
                _copy(values[head], slots[key:], taken, copies[1])
            positions, weights = key_positions[key : key + taken], (taken + 1) // 2 if in_pairs else taken
            for each in range(start // LANES, (stop - 1) // LANES + 1):
                _multiply(scores, constant(0), copies[0], taken, STRIDE, queries[each], words, 1)
                kept = _soften(scores, constant(scale), positions, limits[each], running[each], in_pairs)
                _multiply(sums[each], kept, copies[1], width, 1, scores, weights, STRIDE)
    for at in range(count):
        share = np.float32(1) / running[at // LANES, 1, at % LANES]
        result = output[(first + at) // group, head, (first + at) % group]
        for d in range(width):
            result[d] = narrow(sums[at // LANES, d, at % LANES] * share, result)


@numba.njit(cache=True, parallel=True)
def attend(
    query: Array,
    keys: Array,
    values: Array,
    scale: float,
    blocks: Array,
    slots: Array,
    key_positions: Array,
    seen: Array,
    output: Array,
    threads: int,
) -> None:
    """`query` and `output` are rows x key heads x group x width. `scale` makes a score a power of 2.

    `query` and `keys` may be in pairs. Each of `blocks` is the bounds of some rows, and of the keys that they may read
    among `slots` and `key_positions`. A row reads those whose positions lie strictly between its two in `seen`.
    """
    if values.shape[2] > WIDEST_HEAD:
        raise ValueError("its attention heads are too wide for the CPU kernel")
    queries = query.shape[0] * query.shape[2]
    at_once = MANY_QUERIES if queries * query.shape[1] >= 8 * MANY_QUERIES * threads else FEW_QUERIES
    parts = -(-queries // at_once)
    for task in numba.prange(query.shape[1] * parts):
        head, part = divmod(np.int64(task), parts)
        first, count = part * at_once, min(at_once, queries - part * at_once)
        _attend_some(query, keys, values, scale, head, first, count, blocks, slots, key_positions, seen, output)
