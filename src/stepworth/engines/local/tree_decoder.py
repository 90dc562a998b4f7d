"""Advances every waiting branch of every question in one forward pass, computing each distinct token once."""

import time
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import torch

from stepworth.engines.local import attention
from stepworth.engines.local.attention import Step
from stepworth.engines.local.branch import Branch, Turn, advance
from stepworth.engines.local.cache import Cache
from stepworth.engines.local.guessing import Guesser
from stepworth.engines.local.layout import Piece
from stepworth.engines.local.network import Network, Output
from stepworth.engines.local.packing import pack_linear_layers
from stepworth.engines.local.tree import Path, Tree

# Long prompts are spread over steps, which bounds memory and lets decoding ride along with them.
STEP_TOKENS = {"cpu": 512, "cuda": 8192}
# A step of up to this many rows takes about as long as a step of one.
FREE_ROWS = {"cpu": 48, "cuda": 512}
IDLE_TRUNKS = 4


class SomeRows(torch.nn.Module):  # type: ignore[misc]
    """For the last block's MLP. No later token reads its output, so only the rows whose logits are wanted need it."""

    def __init__(self, layer: torch.nn.Module) -> None:
        super().__init__()
        self.layer, self.rows = layer, list[int]()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs = torch.zeros_like(inputs)
        outputs[:, self.rows] = self.layer(inputs[:, self.rows])
        return outputs


class TreeDecoder:
    def __init__(self, network: Network) -> None:
        self.network, self.cache, self.device = network, Cache(), network.model.device
        network.model.set_attn_implementation(attention.NAME)
        pack_linear_layers(network.model)
        if self.device.type == "cpu":
            from stepworth.engines.local.fusing import fuse  # the CUDA image has no numba

            fuse(network.model)
        last = network.model.get_decoder().layers[-1]
        self._last_mlp = last.mlp = SomeRows(last.mlp)
        self._trunks: dict[tuple[int, ...], Path] = {}
        self._trees: dict[str, dict[Path | None, Tree]] = {}
        self._paths: WeakKeyDictionary[Branch, Path] = WeakKeyDictionary()
        self._released: list[Tree] = []
        self._guesser = Guesser()

    def release(self, scope: str) -> None:
        self._released += self._trees.pop(scope, {}).values()

    def step(self, branches: Sequence[Branch]) -> None:
        paths = {branch: self._path(branch) for branch in branches}
        self._free_unused({path.tree for path in paths.values()})
        started = time.perf_counter()
        computed: dict[int, int] = {}  # the token in each slot that this step fills
        positions: dict[Branch, list[int]] = {}
        room = STEP_TOKENS[self.device.type]
        for branch, path in paths.items():
            positions[branch] = _follow(path, branch.tokens, room - len(computed), computed)
        guesses = {branch: list[int]() for branch, path in paths.items() if len(path.slots) == len(branch.tokens)}
        if guesses and (spare := (FREE_ROWS[self.device.type] - len(computed)) // len(computed)) > 0:
            for branch, guess in guesses.items():
                guess += self._guesser.guess(
                    branch.tokens, min(spare, branch.request.sampling.max_tokens - branch.made - 1)
                )
                for count in range(1, len(guess) + 1):
                    positions[branch] += _follow(paths[branch], branch.tokens + guess[:count], 1, computed)
        rows: dict[int, int] = {}
        turns = [
            Turn(branch, [rows.setdefault(slot, len(rows)) for slot in paths[branch].slots[-1 - len(guess) :]], guess)
            for branch, guess in guesses.items()
        ]
        output = self._forward([Piece(paths[branch], own) for branch, own in positions.items()], computed, list(rows))
        advance(turns, output)
        for branch in guesses:
            paths[branch].cut(len(branch.tokens) - 1)
            if branch.finish:
                self._guesser.remember(branch.tokens, branch.prompt_length)
        # A token that several branches share is charged to the one that asked first.
        per_token = (time.perf_counter() - started) / len(computed)
        for branch, own in positions.items():
            branch.seconds += per_token * len(own)

    def _forward(self, pieces: Sequence[Piece], tokens: Mapping[int, int], kept_slots: Sequence[int]) -> Output:
        step = Step(pieces, self.cache, self.device)
        rows = {slot: row for row, slot in enumerate(step.slots)}
        self._last_mlp.rows = kept = [rows[slot] for slot in kept_slots]
        return self.network.forward(
            [[tokens[slot] for slot in step.slots]],
            kept,
            position_ids=step.positions[None],
            use_cache=False,
            tree_step=step,
        )

    def _path(self, branch: Branch) -> Path:
        if branch not in self._paths:
            trunk = self._trunk(branch) if branch.shared else None
            trees = self._trees.setdefault(branch.request.scope, {})
            self._paths[branch] = Path(trees.setdefault(trunk, Tree(self.cache, trunk)))
        return self._paths[branch]

    def _trunk(self, branch: Branch) -> Path:
        tokens = tuple(branch.tokens[: branch.shared])
        trunk = self._trunks.pop(tokens, None) or Path(Tree(self.cache))
        started = time.perf_counter()
        while len(trunk.slots) < len(tokens):
            computed: dict[int, int] = {}
            self._forward([Piece(trunk, _follow(trunk, tokens, STEP_TOKENS[self.device.type], computed))], computed, [])
        branch.seconds += time.perf_counter() - started
        self._trunks[tokens] = trunk
        return trunk

    def _free_unused(self, busy: set[Tree]) -> None:
        """A scope can be released while one of its branches still runs, so its slots are freed here."""
        for tree in self._released:
            if tree not in busy:
                self.cache.free(tree.allocated)
        self._released = [tree for tree in self._released if tree in busy]
        if len(self._trunks) > IDLE_TRUNKS:
            used = {*(trunk for trees in self._trees.values() for trunk in trees), *(tree.trunk for tree in busy)}
            for tokens in [tokens for tokens, trunk in self._trunks.items() if trunk not in used][:-IDLE_TRUNKS]:
                self.cache.free(self._trunks.pop(tokens).tree.allocated)


def _follow(path: Path, tokens: Sequence[int], room: int, computed: dict[int, int]) -> list[int]:
    """The positions to compute, which are also noted in `computed`.

    The last token is among them even if an earlier step filled its slot, since its logits are needed.
    """
    positions, last = path.extend(tokens, room), len(tokens) - 1
    if len(path.slots) == len(tokens) and positions[-1:] != [last] and path.slots[last] not in computed:
        positions.append(last)
    for position in positions:
        computed[path.slots[position]] = tokens[position]
    return positions
