"""A study's engines and controllers, opened once and under one spending cap."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from stepworth.agent import config
from stepworth.agent.controllers.calibrated import Calibrated, Calibration
from stepworth.agent.controllers.custom import load_controller
from stepworth.agent.controllers.language_model import OptionProbabilities, WrittenAnswer
from stepworth.agent.controllers.placebo import Placebo, Rates
from stepworth.agent.controllers.rules import Rules
from stepworth.agent.guards import TimedController
from stepworth.agent.plan import Fitted
from stepworth.agent.settings import Settings, load_stop_rule, state_folder
from stepworth.core.errors import InputError, needs_extra
from stepworth.core.stop_rule import StopRule
from stepworth.engines.hosted.budget import Budget
from stepworth.engines.hosted.engine import HostedEngine

if TYPE_CHECKING:
    from stepworth.agent.controllers.system_one import SystemOne


class Clients:
    def __init__(self, settings: Settings, study: Path) -> None:
        self.settings, self.study = settings, study
        self._budget = Budget(state_folder(study) / "spend.json", settings.job.cap_usd)
        self._engines: dict[str, HostedEngine] = {}
        self._clients: dict[config.SystemOneArm, SystemOne] = {}

    def engine(self, model: str) -> HostedEngine:
        if model not in self._engines:
            self._engines[model] = HostedEngine(self.settings.models[model], self._budget)
        return self._engines[model]

    def controller(self, arm: config.Arm, fitted: Fitted | None = None, seed: int = 0) -> TimedController | None:
        """The controller of one trial."""
        match arm:
            case config.NoArm() | config.StopRuleArm():
                return None
            case config.RulesArm():
                return TimedController(Rules())
            case config.LlmArm():
                return TimedController(WrittenAnswer(self.engine(arm.model), arm.max_tokens), arm.timeout)
            case config.OptionsArm():
                return TimedController(OptionProbabilities(self.engine(arm.model)), arm.timeout)
            case config.SystemOneArm():
                return TimedController(self._system_one(arm), arm.timeout)
            case config.CustomArm():
                return TimedController(load_controller(arm.source, self.study), arm.timeout)
            case config.PlaceboArm() if isinstance(fitted, Rates):
                return TimedController(Placebo(fitted, seed))
            case config.CalibratedArm() if isinstance(fitted, Calibration):
                source = self.controller(self.settings.arms[arm.of])
                assert source is not None
                return TimedController(Calibrated(source.controller, arm, fitted), source.timeout)
        raise InputError(f"a {arm.kind} arm is fitted on a study's trials. Run `dvc repro` in {self.study}.")

    def stop_rule(self, arm: config.Arm) -> StopRule | None:
        return load_stop_rule(self.study / arm.file, arm.arm) if isinstance(arm, config.StopRuleArm) else None

    def _system_one(self, arm: config.SystemOneArm) -> "SystemOne":
        with needs_extra("agent"):
            from stepworth.agent.controllers.system_one import SystemOne
        if arm not in self._clients:
            self._clients[arm] = SystemOne(arm, self._budget)
        return self._clients[arm]

    @contextmanager
    def keys_withheld(self) -> Iterator[None]:
        """Harbor fills a task's `${NAME}` from the environment. Enter once every client holds its key."""
        named = {variable for model in self.settings.models.values() for variable in model.key_variables}
        named |= {arm.key_variable or "" for arm in self._clients}
        provider = f"{self.settings.sandbox.environment.upper()}_API_KEY"
        named |= {variable for variable in os.environ if variable.endswith("_API_KEY")} - {provider}
        keys = {variable: os.environ.pop(variable) for variable in named if variable in os.environ}
        try:
            yield
        finally:
            os.environ.update(keys)

    async def close(self) -> None:
        for engine in self._engines.values():
            await engine.close()
        for client in self._clients.values():
            await client.close()
