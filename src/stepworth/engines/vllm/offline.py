"""vLLM's own scheduler, stepped from our event loop, so that a request joins the running batch at once."""

import asyncio
import itertools
import math
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from stepworth.core.errors import needs_extra
from stepworth.engines.config import VllmModel
from stepworth.engines.local.chat_template import tokens_sha256
from stepworth.engines.protocol import Completion, EngineError, EngineStopped, PromptTooLong, Request


@dataclass
class _Running:
    output: asyncio.Future[Any]
    seconds: float = 0.0


class Offline:
    def __init__(self, weights: Path, model: VllmModel) -> None:
        os.environ["VLLM_NO_USAGE_STATS"] = "1"
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # a process of its own could outlive a kill
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        with needs_extra("vllm"):
            import vllm
            from vllm.usage.usage_lib import UsageContext

        shares_gpu = model.inspect_gpu is not None and model.inspect_gpu < model.tensor_parallel_size
        arguments = vllm.EngineArgs(
            model=str(weights),
            dtype=model.dtype,
            generation_config="vllm",  # not the model's own sampling defaults
            enable_prefix_caching=True,
            max_model_len=model.max_model_len,
            tensor_parallel_size=model.tensor_parallel_size,
            gpu_memory_utilization=model.gpu_memory_utilization or (0.5 if shares_gpu else 0.9),
            enforce_eager=model.enforce_eager,
            disable_log_stats=True,
        )
        # Without a usage context vLLM batches 2,048 tokens and 128 sequences, whatever the GPU.
        # A spawned worker imports the main module again, and a stage's script would then run twice.
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            self._engine = vllm.LLMEngine.from_engine_args(arguments, usage_context=UsageContext.LLM_CLASS)
        except (RuntimeError, ValueError) as error:
            raise EngineStopped(
                f"vLLM could not load {model.repo}: {error}\n"
                "It needs an NVIDIA GPU with room for the model: see "
                "`max_model_len`, `gpu_memory_utilization`, `tensor_parallel_size` and `inspect_device`."
            ) from None
        finally:
            sys.modules["__main__"] = main
        self._vllm = vllm
        self._ids = itertools.count()
        self._running: dict[str, _Running] = {}
        self._stepping: asyncio.Task[None] | None = None
        self._dead: EngineStopped | None = None

    @property
    def device(self) -> str:
        from vllm.platforms import current_platform

        return f"{current_platform.get_device_name()} (vLLM {self._vllm.__version__})"

    async def complete(self, request: Request, prompt: list[int], options: list[int]) -> Completion:
        sampling, context = request.sampling, self._engine.model_config.max_model_len
        if len(prompt) + sampling.max_tokens > context:
            raise PromptTooLong(
                f"a prompt of {request.scope} has {len(prompt)} tokens, which with the answer's cap "
                f"is over the context of {context}. Raise `max_model_len` or shorten the context."
            )
        if self._dead:
            raise self._dead
        params = self._vllm.SamplingParams(
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            max_tokens=sampling.max_tokens,
            seed=request.seed,
            logprob_token_ids=options or None,
            output_kind=self._vllm.sampling_params.RequestOutputKind.FINAL_ONLY,
        )
        name = str(next(self._ids))
        (rendered,) = self._engine.renderer.render_cmpl([self._vllm.TokensPrompt(prompt_token_ids=prompt)])
        self._engine.add_request(name, rendered, params)
        running = self._running[name] = _Running(asyncio.get_running_loop().create_future())
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._step_until_idle())
        result = await running.output
        output = result.outputs[0]
        if output.finish_reason not in ("stop", "length"):
            raise EngineError(f"vLLM ended a request of {request.scope} with {output.finish_reason!r}.")
        weights = [math.exp(output.logprobs[0][token].logprob) for token in options]
        return Completion(
            text=output.text,
            finish=output.finish_reason,
            seconds=round(running.seconds, 4),
            input_tokens=len(prompt),
            output_tokens=len(output.token_ids),
            cached_tokens=result.num_cached_tokens,
            token_ids=tuple(output.token_ids),
            prompt_tokens_sha256=tokens_sha256(prompt),
            option_probabilities={
                option: weight / sum(weights) for option, weight in zip(request.options or (), weights, strict=True)
            }
            or None,
        )

    async def close(self) -> None:
        self._engine.engine_core.shutdown()

    async def _step_until_idle(self) -> None:
        while self._running:
            started = time.perf_counter()
            try:
                results = self._engine.step()
            except Exception as error:  # whatever it is, every request is waiting on this task
                self._dead = EngineStopped(f"vLLM stopped: {error!r}. Run again to go on from here.")
                for running in self._running.values():
                    if not running.output.done():
                        running.output.set_exception(self._dead)
                return
            share = (time.perf_counter() - started) / len(self._running)
            for running in self._running.values():
                running.seconds += share
            for result in results:
                if result.finished and not (output := self._running.pop(result.request_id).output).done():
                    output.set_result(result)
            await asyncio.sleep(0)
