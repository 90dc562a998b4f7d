"""A loaded model and its tokenizer, with taps on the blocks whose output is recorded."""

import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import safetensors
import torch
import transformers

from stepworth.core.errors import InputError
from stepworth.engines.local.attention import fits_tree
from stepworth.engines.local.chat_template import prompt_tokens
from stepworth.engines.local.packing import cpu_multiplies, replace_linear_layers
from stepworth.engines.protocol import STATE_BLOCKS, Message


@dataclass(frozen=True)
class Output:
    """For each position that was asked for."""

    logits: torch.Tensor  # positions x vocabulary, float32
    states: torch.Tensor  # positions x STATE_BLOCKS x width, float32
    cache: Any = None


class Network:
    def __init__(self, model: Any, tokenizer: Any, *, widened_from: torch.dtype | None = None) -> None:
        self.widened_from = widened_from
        self.model, self.tokenizer = model.eval().requires_grad_(False), tokenizer
        self.config = model.config.get_text_config()
        if getattr(self.config, "attn_logit_softcapping", None):
            # The default kernel leaves the cap out without a word.
            model.set_attn_implementation("eager")
        ends = model.generation_config.eos_token_id
        self.stop_tokens = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}
        blocks = model.get_decoder().layers
        self._tapped: dict[int, torch.Tensor] = {}
        for tap, block in enumerate(STATE_BLOCKS):
            blocks[max(block, -len(blocks))].register_forward_hook(partial(self._tap, tap))

    @classmethod
    def load(cls, weights: Path, dtype: str, device: str) -> "Network":
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("this model needs CUDA, and torch finds no GPU. Use `engine: transformers` for a CPU.")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            with _weights_that_can_be_freed() if device == "cpu" else nullcontext():
                model = transformers.AutoModelForCausalLM.from_pretrained(weights, dtype=getattr(torch, dtype))
            tokenizer = transformers.AutoTokenizer.from_pretrained(weights)
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"{weights} is not a causal language model in safetensors: {reason}") from None
        if not tokenizer.chat_template:
            raise InputError(f"{weights} has no chat template. Name an instruction-tuned model.")
        if device == "cpu" and not cpu_multiplies(model.dtype):
            # The weights keep their rounded values, so the results differ only by the rounding of activations.
            if model.dtype == torch.bfloat16 and fits_tree(model.config):
                from stepworth.engines.local.cpu_product import WideningLinear  # the CUDA image has no numba

                replace_linear_layers(model, WideningLinear)
            return cls(model.float(), tokenizer, widened_from=getattr(torch, dtype))
        return cls(model.to(device), tokenizer)

    @property
    def device_name(self) -> str:
        if self.model.device.type == "cuda":
            return str(torch.cuda.get_device_name(self.model.device))
        name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
        return f"{name} CPU, {torch.get_num_threads()} threads" + ", multiplying in float32" * bool(self.widened_from)

    def prompt_tokens(self, messages: Sequence[Message]) -> list[int]:
        return prompt_tokens(self.tokenizer, messages)

    def text(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def forward(self, tokens: Sequence[Sequence[int]], keep: Sequence[int], **arguments: Any) -> Output:
        """`tokens` are rows of one length. The output has the positions `keep` of each row in turn."""
        device = self.model.device
        wanted = torch.tensor(keep, dtype=torch.long, device=device)
        with torch.inference_mode():
            done = self.model(input_ids=torch.tensor(tokens, device=device), logits_to_keep=wanted, **arguments)
        states = torch.stack([self._tapped.pop(tap)[:, wanted] for tap in range(len(STATE_BLOCKS))], dim=2)
        states = states.to(self.widened_from or states.dtype)
        cache = done.cache if arguments.get("use_cache") else None
        return Output(done.logits.flatten(0, 1).float(), states.flatten(0, 1).float(), cache)

    def _tap(self, tap: int, _block: Any, _inputs: Any, output: Any) -> None:
        self._tapped[tap] = output[0] if isinstance(output, tuple) else output


@contextmanager
def _weights_that_can_be_freed() -> Iterator[None]:
    """So that each packed layer takes the place of the one that it was made from.

    transformers maps the files, which then stay in memory whole, and has no option to read them piece by piece.
    And memory that its loading threads allocate is not reused by this one.
    """

    def unmapped(file: str, **options: Any) -> Any:
        return safetensors.safe_open(file, **options | {"backend": "pread"})

    with patch("transformers.modeling_utils.safe_open", unmapped), patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"):
        yield
