"""Two paths that the reference study does not take: long reasoning replies, and one question at a time.

Each is timed beside generate(), which is given the same calls and makes as many tokens for each.
"""

import argparse
import asyncio
import json
from collections.abc import Sequence
from functools import partial
from statistics import median
from unittest.mock import patch

from collect_baselines import load_stock, run_padded, run_plain, timed

from collect import ROOT, STUDY, WatchedEngine, learning_tasks
from stepworth import Runner
from stepworth.core.folder import read_params
from stepworth.engines.local.network import Network
from stepworth.engines.protocol import Message, Request, Sampling
from stepworth.engines.weights import fetch_weights
from stepworth.study.tasks.task import Task

SAMPLES = 4
REASON = "Think aloud, at length: explain every row of the table, work step by step, and then check your work."


def table(task: Task) -> str:
    return "\n".join(" | ".join(row) for row in task.table)


def long_replies(engine: WatchedEngine, tasks: Sequence[Task], tokens: int) -> float:
    sampling = Sampling(temperature=0.7, top_p=0.95, max_tokens=tokens)
    requests = [
        Request(
            scope=task.id,
            messages=(Message(role="user", content=f"{table(task)}\n{task.question}\n{REASON}"),),
            sampling=sampling,
            seed=SAMPLES * at + sample,
            max_input_tokens=16_384,
        )
        for at, task in enumerate(tasks)
        for sample in range(SAMPLES)
    ]

    async def ask_all() -> None:
        await asyncio.gather(*map(engine.generate, requests))

    return timed(lambda: asyncio.run(ask_all()))


def one_at_a_time(engine: WatchedEngine, tasks: Sequence[Task]) -> list[float]:
    """The reference study's policy, on this engine. The first question also pays for the prompts' opening."""
    with patch("stepworth.study.bundle_steps.open_engine", return_value=engine):
        runner = Runner.load(ROOT, model=next(iter(read_params(ROOT)["models"])))
    with runner:
        return [timed(partial(runner.ask, task.question, context=table(task), dataset=task.dataset)) for task in tasks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", choices=["long", "runner"])
    parser.add_argument("--model", default="smol360", help="an entry of `models` in benchmarks/study/params.yaml")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"])
    parser.add_argument("--questions", type=int, default=4)
    parser.add_argument("--reply-tokens", type=int, default=512, help="the cap on a long reply")
    parser.add_argument("--no-baseline", action="store_true")
    options = parser.parse_args()
    schedule, tasks = learning_tasks(options.model)
    weights = fetch_weights(STUDY, options.model, schedule.model)
    loaded = weights, options.dtype or schedule.model.dtype, "cpu"
    engine, tasks = WatchedEngine(Network.load(*loaded), options.questions), tasks[: options.questions]
    if options.path == "long":
        figures, baseline = {"ours_s": long_replies(engine, tasks, options.reply_tokens)}, run_padded
    else:
        seconds = one_at_a_time(engine, tasks)
        figures = {"ours_s": sum(seconds), "first_s": seconds[0], "later_median_s": median(seconds[1:])}
        baseline = run_plain
    if not options.no_baseline:
        figures["generate_s"] = timed(partial(baseline, load_stock(*loaded), engine.calls))
    counts = {"calls": len(engine.calls), "output_tokens": sum(done.output_tokens for _, done in engine.calls)}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()} | counts | {"on": engine.device}))


if __name__ == "__main__":
    main()
