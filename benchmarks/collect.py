"""The full protocol on real questions: our engine, the baselines, and the floor.

The floor is every distinct token once, at the rate at which the stock model reads one of the prompts. The
packed floor is the same with our layout of the weights.
"""

import argparse
import asyncio
import gc
import json
import resource
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from collect_baselines import (
    Call,
    Clock,
    distinct_tokens,
    grouped,
    load_stock,
    prefill_rate,
    run_batched,
    run_fallback,
    run_plain,
    run_server,
    timed,
)

from stepworth.core.folder import read_params
from stepworth.core.stage import Setting
from stepworth.engines.config import TransformersModel
from stepworth.engines.local.engine import LocalEngine
from stepworth.engines.local.network import Network
from stepworth.engines.local.packing import pack_linear_layers
from stepworth.engines.protocol import Message, Reply, Request, Sampling
from stepworth.engines.weights import fetch_weights
from stepworth.study.collect.collector import Collector, tasks_of
from stepworth.study.collect.prompts import Prompts
from stepworth.study.collect.protocol import Schedule
from stepworth.study.collect.records import Recording
from stepworth.study.params import ActionStudy
from stepworth.study.tasks.fetching import fetch_sources
from stepworth.study.tasks.loading import load_tasks
from stepworth.study.tasks.manifest import read_manifest
from stepworth.study.tasks.task import Task

ROOT = Path(__file__).parent.parent
STUDY = ROOT / "benchmarks/study"
PROMPTS = ROOT / "studies/paper/prompts"
# Like each server, our engine answers this before it is timed.
GREETING = Request(
    scope="greeting",
    messages=(Message(role="user", content="Hi"),),
    sampling=Sampling(temperature=0, top_p=1, max_tokens=2),
    seed=0,
    max_input_tokens=1000,
)


class WatchedEngine(LocalEngine):
    def __init__(self, network: Network, tasks_at_once: int) -> None:
        super().__init__(network, tasks_at_once)
        self.calls: list[Call] = []

    async def generate(self, request: Request) -> Reply:
        reply = await super().generate(request)
        self.calls.append((request, reply.completion))
        return reply


def learning_tasks(name: str, study: Path = STUDY) -> tuple[Schedule, list[Task]]:
    """The datasets take turns, and training tasks come first."""
    params = ActionStudy.model_validate(read_params(study))
    schedule = next(each for each in params.schedules() if (each.name, each.phase) == (name, "learning"))
    learning = sorted(schedule.entries(read_manifest(study)), key=lambda entry: entry.split != "train")
    by_dataset = [[entry for entry in learning if entry.dataset == dataset] for dataset in params.tasks.datasets]
    entries = [entry for turn in zip(*by_dataset, strict=False) for entry in turn]
    return schedule, tasks_of(entries, load_tasks(fetch_sources(ROOT, params.tasks)))


def run_ours(schedule: Schedule, tasks: Sequence[Task], engine: WatchedEngine) -> None:
    """Through the collector, with its journal."""
    with TemporaryDirectory() as scratch:
        Collector(
            schedule,
            Prompts(PROMPTS),
            identity_sha256="benchmark",
            open_engine=lambda: engine,
            recording=Recording(Path(scratch, "recording")),
            state=Path(scratch),
            setting=Setting(started="", version="", code_sha256="", container=False, image="", root_sha256=""),
        ).collect(tasks)


def scaled(run: Callable[[Sequence[Call]], None], parts: Sequence[Sequence[Call]], count: int, clock: Clock) -> float:
    """From `count` of the parts, evenly spaced by prompt length, which is what their time mostly depends on."""
    ordered = sorted(parts, key=lambda part: (sum(done.input_tokens for _, done in part), part[0][0].seed))
    count = min(count or len(parts), len(parts))
    chosen = [call for at in range(count) for call in ordered[(2 * at + 1) * len(parts) // (2 * count)]]
    return timed(partial(run, chosen), clock) * len(parts) / count


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smol360", help="an entry of `models` in benchmarks/study/params.yaml")
    parser.add_argument("--repo", help="another model in that entry's place")
    parser.add_argument("--revision")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"])
    parser.add_argument("--engine", choices=["transformers", "transformers-cuda"])
    parser.add_argument("--tasks-at-once", type=int)
    parser.add_argument("--questions", type=int, default=6)
    parser.add_argument("--context", choices=["full", "focused", "retrieved"], default="full")
    parser.add_argument("--no-signals", action="store_true")
    parser.add_argument("--baselines", nargs="*", choices=["plain", "batched", "fallback"], default=["plain"])
    parser.add_argument("--plain-calls", type=int, default=4, help="time this many and scale; 0 times them all")
    parser.add_argument("--batched-questions", type=int, default=2, help="likewise, also for fallback")
    parser.add_argument("--cpu-seconds", action="store_true", help="for shared cores, with OMP_NUM_THREADS=1")
    parser.add_argument(
        "--server", nargs="+", default=[], metavar="URL", help="also time OpenAI-compatible servers that need no key"
    )
    parser.add_argument("--server-model", help="the server's name for the model; by default its repository")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    clock = time.process_time if options.cpu_seconds else time.perf_counter
    schedule, tasks = learning_tasks(options.model)
    # The pilot would stop a small model whose replies cannot be read, which take just as long to make.
    schedule = replace(schedule, params=schedule.params.model_copy(update={"context": options.context, "pilot": 0}))
    if options.no_signals:
        schedule = replace(schedule, signals=schedule.signals.model_copy(update={"record": ()}))
    entry = schedule.model.model_dump(exclude_unset=True, exclude={"revision"} if options.repo else None)
    given = {name: getattr(options, name) for name in ("repo", "revision", "dtype", "engine", "tasks_at_once")}
    model = TransformersModel.model_validate(entry | {name: value for name, value in given.items() if value})
    weights, device = fetch_weights(STUDY, options.model, model), "cuda" if model.gpus_to_load else "cpu"
    assert weights

    engine = WatchedEngine(Network.load(weights, model.dtype, device), model.tasks_at_once)
    asyncio.run(engine.generate(GREETING))
    engine.calls.clear()
    ours, calls = timed(partial(run_ours, schedule, tasks[: options.questions], engine), clock), engine.calls
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    del engine
    gc.collect()

    stock = load_stock(weights, model.dtype, device)
    tokens, questions = distinct_tokens(stock, calls), grouped(calls, lambda request: request.scope)
    counts = {"questions": len(questions), "calls": len(calls), "tokens": tokens}
    counts["output_tokens"] = sum(done.output_tokens for _, done in calls)
    figures = {"ours_s": ours, "floor_s": tokens / prefill_rate(stock, calls, clock)}
    baselines = {
        "plain": (run_plain, [[call] for call in calls], options.plain_calls),
        "batched": (run_batched, questions, options.batched_questions),
        "fallback": (run_fallback, questions, options.batched_questions),
    }
    for name in options.baselines:
        run, parts, count = baselines[name]
        figures[f"{name}_s"] = scaled(partial(run, stock), parts, count, clock)
    for at, address in enumerate(options.server, 1):
        print(f"Before the server: {figures}", file=sys.stderr)
        asking = run_server(address, options.server_model or model.repo, calls, model.tasks_at_once)
        name = "server" if at == 1 else f"server_{at}"
        figures[f"{name}_s"], counts[f"{name}_output_tokens"] = asyncio.run(asking)
    pack_linear_layers(stock.model)
    figures["packed_floor_s"] = tokens / prefill_rate(stock, calls, clock)
    figures["peak_gb"] = peak / 1e9
    about = {"dtype": model.dtype, "on": stock.device_name}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()} | counts | about))


if __name__ == "__main__":
    main()
