"""How far a recording has come, in plain lines on stderr, since they pass through Docker and DVC."""

import time
from collections import Counter
from datetime import timedelta

from stepworth.core.terminal import tell

SECONDS_BETWEEN_LINES = 10


class Progress:
    """The rate is in calls that were generated."""

    def __init__(self, label: str, total: int) -> None:
        self._label, self._total = label, total
        self._open: Counter[str] = Counter()
        self._done = self._worked = self._calls = 0
        self._started = self._printed = time.monotonic()

    def generated(self, task: str) -> None:
        self._open[task] += 1

    def finished(self, task: str, tasks_at_once: int) -> None:
        self._done += 1
        self._worked += task in self._open
        self._calls += self._open.pop(task, 0)
        now = time.monotonic()
        if not self._worked or now - self._printed < SECONDS_BETWEEN_LINES:
            return
        self._printed, line = now, f"{self._label}: {self._done} of {self._total} tasks"
        # The first tasks wait for the model to load and for each other's contexts, and may be partly on record.
        if self._worked >= tasks_at_once:
            to_come = max(0, self._calls / self._worked * (self._total - self._done) - self._open.total())
            seconds = (now - self._started) / (self._calls + self._open.total()) * to_come
            line += f", ETA {timedelta(seconds=round(seconds))}"
        tell(line)
