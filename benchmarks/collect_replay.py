"""The recorded calls of the reference study, asked of any model: our engine against batched generate() and the floor.

It is meant for a GPU. Each call makes as many tokens as its recorded reply has, so the work is the same whatever
the weights, and `--random-weights` needs only a model's configuration and tokenizer.
"""

import argparse
import asyncio
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import transformers
from collect_baselines import (
    Call,
    distinct_tokens,
    grouped,
    load_stock,
    prefill_rate,
    run_batched,
    run_engine,
    run_padded,
    timed,
)

from stepworth.engines.local import tree_decoder
from stepworth.engines.local.engine import LocalEngine
from stepworth.engines.local.network import Network
from stepworth.engines.protocol import Completion, Request

STUDY = Path(__file__).parent.parent
RECORDED_MODEL = "smol1700"
# Random weights give every token about the same chance. This leaves a nucleus of a few, as trained weights do.
SHARPNESS = 6


def recorded_calls(context: str) -> list[Call]:
    """Of the learning phase, with the recorded replies in their later turns. It needs the datasets."""
    from collect import learning_tasks
    from stepworth.study.collect.prompts import Prompts
    from stepworth.study.collect.protocol import run_task
    from stepworth.study.collect.records import Recording

    schedule, tasks = learning_tasks(RECORDED_MODEL, STUDY)
    schedule = replace(schedule, params=schedule.params.model_copy(update={"context": context}))
    recorded = {each.call: each for each in Recording.of("learning", RECORDED_MODEL, STUDY).generations()}
    calls = []

    async def from_record(request, call, _about):
        calls.append((request, recorded[call].completion))
        return recorded[call]

    for task in tasks:
        asyncio.run(run_task(schedule, Prompts(STUDY / "prompts"), task, from_record))
    return calls


def read_calls(file: Path | None, context: str) -> list[Call]:
    if file and file.exists():
        pairs = map(json.loads, file.read_text().splitlines())
        return [(Request.model_validate(request), Completion.model_validate(done)) for request, done in pairs]
    calls = recorded_calls(context)
    if file:
        dumped = ([each.model_dump(mode="json", exclude_defaults=True) for each in call] for call in calls)
        file.write_text("".join(json.dumps(pair) + "\n" for pair in dumped))
    return calls


def random_network(model: str, dtype: str, device: str) -> Network:
    config = transformers.AutoConfig.from_pretrained(model)
    torch.manual_seed(0)
    with torch.device(device):
        made = transformers.AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    made.get_decoder().norm.weight.data *= SHARPNESS * getattr(config, "logits_scaling", 1)
    return Network(made, transformers.AutoTokenizer.from_pretrained(model))


def first_questions(calls: Sequence[Call], count: int) -> list[Call]:
    return [call for question in grouped(calls, lambda request: request.scope)[:count] for call in question]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a repository on huggingface.co, or a folder")
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--questions", type=int, default=120)
    parser.add_argument("--tasks-at-once", type=int, default=32)
    parser.add_argument("--context", choices=["full", "retrieved", "focused"], default="full")
    parser.add_argument("--calls", type=Path, help="a file to keep the calls in, for a machine without the datasets")
    parser.add_argument("--batched-questions", type=int, default=2, help="time this many and scale; 0 skips it")
    parser.add_argument("--padded-questions", type=int, default=16, help="likewise")
    options = parser.parse_args()
    calls = first_questions(read_calls(options.calls, options.context), options.questions)
    questions = len(grouped(calls, lambda request: request.scope))
    if options.random_weights:
        network = random_network(options.model, options.dtype, options.device)
        # Random weights repeat themselves, which would make our guesses at the next tokens too good.
        tree_decoder.FREE_ROWS[options.device] = 0
    else:
        network = load_stock(options.model, options.dtype, options.device)

    figures = {}
    run_padded(network, calls[:2])  # warms the device up
    for name, run in (("batched", run_batched), ("padded", run_padded)):
        if count := min(questions, getattr(options, f"{name}_questions")):
            figures[f"{name}_s"] = timed(partial(run, network, first_questions(calls, count))) * questions / count
    rate = prefill_rate(network, calls)
    if not options.random_weights:
        del network
        network = Network.load(options.model, options.dtype, options.device)
    if options.device == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    answered = run_engine(LocalEngine(network, options.tasks_at_once), calls)
    figures["ours_s"] = time.perf_counter() - started
    tokens = distinct_tokens(network, answered)
    figures["floor_s"] = tokens / rate
    if options.device == "cuda":
        figures["peak_gpu_gb"] = torch.cuda.max_memory_allocated() / 1e9
    counts = {
        "questions": questions,
        "calls": len(calls),
        "tokens": tokens,
        "output_tokens": sum(done.output_tokens for _, done in calls),
    }
    print(json.dumps({name: round(value, 2) for name, value in figures.items()} | counts | {"on": network.device_name}))


if __name__ == "__main__":
    main()
