"""Tree attention on a CPU: a step's layout and tensors, as the kernel takes them."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from stepworth.engines.local import cpu_kernel
from stepworth.engines.local.cpu_arrays import BITS, Array, bits, share_threads
from stepworth.engines.local.layout import Piece, lay_out
from stepworth.engines.local.vectors import HAS_PAIRS


class CpuAttention:
    """Each span is a block, and so are each piece's own keys. There is no padding and no mask."""

    def __init__(self, pieces: Sequence[Piece], window: int | None) -> None:
        layout = lay_out(pieces, window)
        positions = np.concatenate([piece.positions for piece in pieces])
        rows = np.cumsum([0, *(len(piece.positions) for piece in pieces)])
        keys = np.searchsorted(layout.key_pieces, np.arange(len(pieces) + 1))
        blocks = list(zip(rows[:-1], rows[1:], keys[:-1], keys[1:], strict=True))
        slots, key_positions = [layout.slots], [layout.key_positions]
        for span in (*layout.spans[0], *layout.spans[1]):
            slots.append(np.arange(span.keys.start, span.keys.stop))
            # All its rows see all of a span, so its keys take one position that they all see.
            key_positions.append(np.full(len(slots[-1]), positions[span.rows].min()))
            blocks.append((span.rows.start, span.rows.stop, blocks[-1][3], blocks[-1][3] + len(slots[-1])))
        seen = np.stack([positions - (window or np.inf), positions + 1], axis=1)
        self._layout = (
            np.array(blocks),
            np.concatenate(slots),
            np.concatenate(key_positions, dtype=np.float32),
            seen.astype(np.float32),
        )
        self._threads = share_threads()

    def attend(self, query: torch.Tensor, stored: torch.Tensor, scale: float) -> torch.Tensor:
        """Takes key heads x group x rows x width, and gives rows x key heads x group x width."""
        query = query.permute(2, 0, 1, 3).contiguous()
        output = torch.empty_like(query)
        cpu_kernel.attend(*as_words(query, *stored), scale / math.log(2), *self._layout, bits(output), self._threads)
        return output


def as_words(query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> list[Array]:
    in_pairs = HAS_PAIRS and query.dtype == torch.bfloat16 and query.shape[-1] % 2 == 0
    word = torch.uint32 if in_pairs else BITS[query.dtype]
    return [query.view(word).numpy(), keys.view(word).numpy(), bits(values)]
