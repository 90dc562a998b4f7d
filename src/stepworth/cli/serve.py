"""`stepworth serve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from stepworth.core.errors import InputError, needs_extra


def _option(metavar: str, text: str, panel: str, **limits: float) -> object:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, min=limits.get("min"), max=limits.get("max"))


def serve(
    path: Annotated[
        Path,
        typer.Argument(metavar="[STUDY_OR_POLICY]", help="A study, its bundle, or what `advise --out` wrote."),
    ] = Path(),
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65_535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs STEPWORTH_SERVE_KEY.")] = "127.0.0.1",
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Which model, if the policy has several.")] = None,
    cap_usd: Annotated[float | None, _option("USD", "In place of each paid model's `cap_usd`.", "Limits")] = None,
    concurrency: Annotated[int, _option("N", "Requests at once. More get a 429.", "Limits", min=1)] = 64,
    max_body_bytes: Annotated[int, _option("N", "A larger request gets a 413.", "Limits", min=1)] = 2**20,
    timeout: Annotated[float, _option("SECONDS", "Then the best answer so far is returned.", "Limits")] = 600,
    log: Annotated[Path | None, _option("DIR", "Log each decision here.", "Log")] = None,
    log_questions: Annotated[
        bool, typer.Option("--log-questions", help="Log the questions' text too.", rich_help_panel="Log")
    ] = False,
    sample: Annotated[
        float, _option("SHARE", "Run every action on this share of requests, as in 0.05.", "Log", min=0, max=1)
    ] = 0,
) -> None:
    """Run a policy behind an OpenAI-compatible endpoint."""
    import asyncio

    from stepworth.study.endpoints import file_to_serve
    from stepworth.study.runner import Runner
    from stepworth.study.serving.log import DecisionLog

    with needs_extra("serve"):
        from stepworth.study.serving.server import KEY_VARIABLE, Server, Settings

    if log is None and (sample or log_questions):
        raise InputError(f"{'--sample' if sample else '--log-questions'} has no effect without --log DIR.")
    if log and log.is_file():
        raise InputError(f"--log {log} is a file. Name a folder.")
    for option, value in (("--cap-usd", cap_usd), ("--timeout", timeout)):
        if value is not None and not 0 < value < 1e9:
            raise InputError(f"{option} {value:g}: give a number above 0.")
    key = os.environ.get(KEY_VARIABLE, "").strip() or None
    settings = Settings(host, port, key, concurrency, max_body_bytes, timeout, sample)

    async def run() -> None:
        runner = Runner.load(file_to_serve(path), model=model, cap_usd=cap_usd)
        decisions = DecisionLog(log, runner, questions=log_questions) if log else None
        await Server(runner, settings, decisions).run_until_signalled()

    asyncio.run(run())


def register(app: typer.Typer) -> None:
    app.command()(serve)
