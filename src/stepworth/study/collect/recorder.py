"""Answers requests from the record where it can and from the model where it must, and saves every reply."""

import asyncio
import errno
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

from stepworth.core import stage
from stepworth.core.errors import StepworthError
from stepworth.core.folder import STATE
from stepworth.core.hashing import sha256_bytes
from stepworth.core.records import read_record
from stepworth.core.stage import Setting
from stepworth.core.terminal import tell
from stepworth.engines.config import HostedModel, Model, ModelParams
from stepworth.engines.identity import Identity, identity_path
from stepworth.engines.opening import open_engine
from stepworth.engines.protocol import Engine, EngineError, PromptTooLong, Reply, Request
from stepworth.study.collect.conversation import Generate
from stepworth.study.collect.journal import Journal, unwritable
from stepworth.study.collect.progress import Progress
from stepworth.study.collect.records import Call, Generation, Recording, Run, Summary, generation_key, run_id
from stepworth.study.collect.states import states_bytes
from stepworth.study.planning.spending import count_recorded_spend

R = TypeVar("R")
Job = Callable[[Generate], Awaitable[R]]

CHECKPOINT_SECONDS = 120
MAX_FAILED_IN_A_ROW = 20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class Unfinished(StepworthError):
    """The infrastructure failed for some tasks. A rerun asks for the rest."""


def open_stage_engine(name: str, model: Model) -> Engine:
    stage.need_model()
    count_recorded_spend(Path(), name, model)
    return open_engine(model, weights=stage.weights(), state=Path(STATE))


class Recorder:
    """The engine is opened by the first request that is not on record, so a rerun loads no model."""

    def __init__(
        self,
        label: str,
        model: ModelParams,
        *,
        identity_sha256: str,
        open_engine: Callable[[], Engine],
        recording: Recording,
        state: Path,
        setting: Setting,
    ) -> None:
        self.label, self.identity_sha256, self.recording = label, identity_sha256, recording
        self.journal = Journal(state)
        self.counts: Counter[str] = Counter()
        self.refusal: Exception | None = None  # raised in place of any further call to the model
        self._open_engine, self._setting = open_engine, setting
        self._engine: Engine | None = None
        # Calls wait here and not inside the engine, so that a stop finds few of them beyond recall.
        self._slots = asyncio.Semaphore(model.concurrency) if isinstance(model, HostedModel) else nullcontext()
        self._stop: Exception | None = None
        self._progress = Progress(label, 0)

    @classmethod
    def of_stage(cls, name: str, recording: Recording) -> "Recorder":
        model: Model = stage.params(f"models.{name}", Model)
        return cls(
            f"{name}, {recording.folder.parent.name}",
            model,
            identity_sha256=read_record(identity_path(name), Identity).sha256,
            open_engine=lambda: open_stage_engine(name, model),
            recording=recording,
            state=Path(STATE, name),
            setting=stage.setting(),
        )

    def run(self, jobs: Mapping[str, Job[R]]) -> list[R]:
        """Record one job for each task id, and give their results in order."""
        results: dict[str, R] = {}

        async def work() -> Summary:
            await self.each(jobs, results.__setitem__)
            return Summary(identity_sha256=self.identity_sha256, tasks=len(jobs), scheduled=0, returned=0, failed=0)

        self.record(work)
        return [results[task] for task in jobs]

    def record(self, work: Callable[[], Awaitable[Summary]]) -> Summary:
        """Do the work and write its recording. A file is written only if its bytes change."""

        async def with_engine() -> Summary:
            try:
                return await work()
            finally:
                if self._engine:
                    await self._engine.close()

        with closing(self.journal):
            try:
                self.journal.absorb(self.recording)
                summary = asyncio.run(with_engine())
                self.journal.write(self.recording, finished=True)
                self.recording.finish(summary)
            except BaseException as error:
                if self.counts["generated"]:
                    with suppress(StepworthError):  # the journal has it all, and the first error says more
                        self.journal.write(self.recording, finished=False)
                if isinstance(error, OSError) and error.errno in _NO_ROOM:
                    raise unwritable(error.filename or "the study's folder", error) from None
                raise
        generated, reused = self.counts["generated"], self.counts["asked"] - self.counts["generated"]
        stage.count(generated=generated, reused=reused)
        trials = f"{summary.scheduled} trials; " if summary.scheduled else ""
        tell(f"{self.label}: {trials}{generated} generated, {reused} reused.")
        return summary

    async def each(self, jobs: Mapping[str, Job[R]], done: Callable[[str, R], None]) -> None:
        """Run the jobs, as many at once as the engine has room for. Raises unless all of them finish."""
        self._progress, saved = Progress(self.label, len(jobs)), time.monotonic()
        self.counts["asked"] = in_a_row = 0
        failures: list[EngineError] = []
        waiting, running = [*jobs][::-1], set[asyncio.Task[None]]()

        async def one(task: str) -> None:
            nonlocal in_a_row
            try:
                done(task, await jobs[task](self._generate))
            except EngineError as error:
                failures.append(error)
                in_a_row += 1
            except Exception as error:
                self._stop = self._stop or error
            else:
                in_a_row = 0
                self._progress.finished(task, self._tasks_at_once)
            finally:
                if self._engine:
                    self._engine.release(task)

        def going_on() -> bool:
            return bool(waiting) and self._stop is None and in_a_row < MAX_FAILED_IN_A_ROW

        try:
            while running or going_on():
                while going_on() and len(running) < self._tasks_at_once:
                    running.add(asyncio.create_task(one(waiting.pop())))
                # Until the engine is open, look again soon: it will have room for more than one task.
                patience = None if self._engine else 0.01
                _, running = await asyncio.wait(running, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
                if self.counts["generated"] and time.monotonic() - saved > CHECKPOINT_SECONDS:
                    try:
                        self.journal.write(self.recording, finished=False)
                    except StepworthError as error:
                        self._stop = self._stop or error
                    saved = time.monotonic()
        finally:
            for each in running:
                each.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        if self._stop:
            raise self._stop
        if failures:
            raise Unfinished(
                f"{len(failures) + len(waiting)} of {len(jobs)} tasks are unfinished, and nothing was scored "
                f"for them. Run `dvc repro` again to resume. The last failure: {failures[-1]}"
            )

    @property
    def _tasks_at_once(self) -> int:
        return self._engine.tasks_at_once if self._engine else 1

    async def _generate(self, request: Request, call: Call, about: str | None) -> Generation:
        key = generation_key(self.identity_sha256, request)
        try:
            if (found := self.journal.ask(key, call)) is None:
                async with self._slots, self.journal.claim(key):
                    # Another experiment may have paid for it meanwhile.
                    found = self.journal.ask(key, call) or await self._ask_model(key, request, call, about)
            request.check_input_cap(Reply(found.completion))
        except EngineError:
            raise
        except Exception as error:
            self._stop = self._stop or error
            raise
        self.counts["asked"] += 1
        return found

    async def _ask_model(self, key: str, request: Request, call: Call, about: str | None) -> Generation:
        if stop := self._stop or self.refusal:
            raise stop
        self.journal.check_room()
        self._engine = engine = self._engine or self._open_engine()
        try:
            reply = await engine.generate(request)
        except PromptTooLong as error:
            if error.reply is None:
                raise
            reply = error.reply  # it is paid for, so it is saved before the cap stops the run
        states = states_bytes(reply.states) if request.keep_states and reply.states is not None else None
        run = Run(id=run_id(self._setting, engine.device), device=engine.device, setting=self._setting)
        states_sha256 = sha256_bytes(states) if states else None
        generation = Generation.of(key, request, call, about, reply.completion, states_sha256, run.id)
        self.journal.add(generation, states, run)
        self.counts["generated"] += 1
        self._progress.generated(call.task)
        return generation
