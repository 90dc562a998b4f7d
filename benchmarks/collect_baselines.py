"""Other ways to serve the calls that our engine served. Each makes as many tokens for a call as ours did."""

import asyncio
import copy
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from unittest.mock import patch

import torch

from stepworth.engines.local.engine import LocalEngine
from stepworth.engines.local.network import Network
from stepworth.engines.local.packing import cpu_multiplies
from stepworth.engines.protocol import Completion, Request

Call = tuple[Request, Completion]
Clock = Callable[[], float]
PADDED_TOKENS = 160_000
GPU_PREFILL_TOKENS = 16_384


def load_stock(weights: Path, dtype: str, device: str) -> Network:
    """With none of our layers. A CPU that lacks the type gets float32, in which it is faster."""
    native = device != "cpu" or cpu_multiplies(getattr(torch, dtype))
    return Network.load(weights, dtype if native else "float32", device)


def grouped(calls: Sequence[Call], by: Callable[[Request], Hashable]) -> list[list[Call]]:
    groups = defaultdict(list)
    for call in calls:
        groups[by(call[0])].append(call)
    return list(groups.values())


def waves(calls: Sequence[Call]) -> list[list[Call]]:
    """A question's calls in the order of their turns. Those of one wave do not wait for each other."""

    def turns(request: Request) -> int:
        return len(request.messages) - request.shared_messages

    return grouped(sorted(calls, key=lambda call: turns(call[0])), turns)


def _decoding(request: Request, length: int) -> dict[str, object]:
    sampling = request.sampling
    sampled = {"temperature": sampling.temperature, "top_p": sampling.top_p, "top_k": 0} if sampling.temperature else {}
    return {"min_new_tokens": length, "max_new_tokens": length, "do_sample": bool(sampled), **sampled}


def timed(run: Callable[[], object], clock: Clock = time.perf_counter) -> float:
    started = clock()
    run()
    return clock() - started


def distinct_tokens(network: Network, calls: Sequence[Call]) -> int:
    """The size of the tree of all tokens that the model had to read. It never reads a reply's last."""
    read = sorted([*network.prompt_tokens(asked.messages), *(done.token_ids or ())[:-1]] for asked, done in calls)
    shared = (takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False)) for a, b in pairwise(read))
    return sum(map(len, read)) - sum(len(list(each)) for each in shared)


def prefill_rate(network: Network, calls: Sequence[Call], clock: Clock = time.perf_counter) -> float:
    """Tokens a second on the prompt of median length: the best of three passes. A GPU gets enough copies to fill it."""
    prompts = sorted((network.prompt_tokens(request.messages) for request, _ in calls), key=len)
    prompt = prompts[len(prompts) // 2]
    copies = 1 if network.model.device.type == "cpu" else max(1, GPU_PREFILL_TOKENS // len(prompt))

    def read() -> None:
        network.forward([prompt] * copies, [len(prompt) - 1], use_cache=False).logits.cpu()

    return copies * len(prompt) / min(timed(read, clock) for _ in range(3))


def run_engine(engine: LocalEngine, calls: Sequence[Call]) -> list[Call]:
    """Our engine without the collector, and its own replies. None of them stops early."""
    engine.network.stop_tokens = set()
    answered = []

    def capped(request: Request, done: Completion) -> Request:
        sampling = request.sampling.model_copy(update={"max_tokens": done.output_tokens})
        return request.model_copy(update={"sampling": sampling})

    async def question(own: Sequence[Call], room: asyncio.Semaphore) -> None:
        async with room:
            for wave in waves(own):
                replies = await asyncio.gather(*(engine.generate(capped(*call)) for call in wave))
                answered.extend((call[0], reply.completion) for call, reply in zip(wave, replies, strict=True))
            engine.release(own[0][0].scope)

    async def run() -> None:
        room = asyncio.Semaphore(engine.tasks_at_once)
        await asyncio.gather(*(question(own, room) for own in grouped(calls, lambda request: request.scope)))

    asyncio.run(run())
    return answered


def run_fallback(network: Network, calls: Sequence[Call]) -> None:
    """The plain batching that an architecture gets if the tree decoder does not know it."""
    with patch("stepworth.engines.local.engine.fits_tree", return_value=False):
        run_engine(LocalEngine(network, 1), calls)


def run_plain(network: Network, calls: Sequence[Call]) -> None:
    """One generate() a call."""
    for request, done in calls:
        prompt = torch.tensor([network.prompt_tokens(request.messages)], device=network.model.device)
        network.model.generate(prompt, **_decoding(request, done.output_tokens))


@torch.inference_mode()
def run_batched(network: Network, calls: Sequence[Call]) -> None:
    """A question's context is read once for each opening, and its KV cache is copied for each row of a batch."""
    model = network.model
    for related in grouped(calls, lambda request: (request.scope, request.messages[0])):
        prompts = {request.seed: network.prompt_tokens(request.messages) for request, _ in related}
        columns = zip(*(prompt[:-1] for prompt in prompts.values()), strict=False)
        context = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
        read = model(torch.tensor([context], device=model.device), use_cache=True, logits_to_keep=1)
        for batch in (alike for wave in waves(related) for alike in grouped(wave, lambda request: request.sampling)):
            tails = [prompts[request.seed][len(context) :] for request, _ in batch]
            gaps = [max(map(len, tails)) - len(tail) for tail in tails]
            rows = [context + [0] * gap + tail for gap, tail in zip(gaps, tails, strict=True)]
            seen = [[1] * len(context) + [0] * gap + [1] * len(tail) for gap, tail in zip(gaps, tails, strict=True)]
            cache = copy.deepcopy(read.cache)
            cache.batch_repeat_interleave(len(batch))
            model.generate(
                torch.tensor(rows, device=model.device),
                attention_mask=torch.tensor(seen, device=model.device),
                cache=cache,
                **_decoding(batch[0][0], max(done.output_tokens for _, done in batch)),
            )


def run_padded(network: Network, calls: Sequence[Call]) -> None:
    """Calls of any questions in one left-padded batch. It ignores that some must wait for others' replies."""
    model = network.model
    for alike in grouped(calls, lambda request: (request.sampling.temperature, request.sampling.top_p)):
        # Like lengths go together, so that little is padding and few rows wait for the longest reply.
        asked = [(network.prompt_tokens(request.messages), done.output_tokens) for request, done in alike]
        asked.sort(key=lambda pair: (pair[1] > 16, len(pair[0])))
        size = max(1, PADDED_TOKENS // max(len(prompt) for prompt, _ in asked))
        for batch in (asked[start : start + size] for start in range(0, len(asked), size)):
            gaps = [max(len(prompt) for prompt, _ in batch) - len(prompt) for prompt, _ in batch]
            rows = [[0] * gap + prompt for gap, (prompt, _) in zip(gaps, batch, strict=True)]
            seen = [[0] * gap + [1] * (len(rows[0]) - gap) for gap in gaps]
            model.generate(
                torch.tensor(rows, device=model.device),
                attention_mask=torch.tensor(seen, device=model.device),
                **_decoding(alike[0][0], max(length for _, length in batch)),
            )


async def run_server(address: str, model: str, calls: Sequence[Call], questions_at_once: int) -> tuple[float, int]:
    """The seconds, and the tokens that it made: fewer than ours if the server does not know `ignore_eos`."""
    from openai import AsyncOpenAI

    # No seed is sent: lengths are fixed anyway, and vLLM's CPU build fails on a seeded prompt that it splits.
    room = asyncio.Semaphore(questions_at_once)

    async def ask(request: Request, done: Completion) -> int:
        reply = await client.chat.completions.create(
            model=model,
            messages=[{"role": message.role, "content": message.content} for message in request.messages],
            temperature=request.sampling.temperature,
            top_p=request.sampling.top_p,
            max_tokens=done.output_tokens,
            extra_body={"ignore_eos": True},
        )
        return reply.usage.completion_tokens

    async def question(own: Sequence[Call]) -> int:
        async with room:
            return sum([sum(await asyncio.gather(*(ask(*call) for call in wave))) for wave in waves(own)])

    async with AsyncOpenAI(base_url=address, api_key="none", timeout=None, max_retries=0) as client:
        await client.chat.completions.create(model=model, messages=[{"role": "user", "content": "Hi"}], max_tokens=2)
        started = time.perf_counter()
        made = await asyncio.gather(*map(question, grouped(calls, lambda request: request.scope)))
        return time.perf_counter() - started, sum(made)
