from types import SimpleNamespace

from stepworth.study.collect import progress


def test_the_time_left_is_told_once_a_whole_batch_has_finished(monkeypatch, capsys):
    """Two tasks are on record. Then four at once take 400 s, and each makes ten calls."""
    clock = SimpleNamespace(monotonic=lambda: clock.now, now=0)
    monkeypatch.setattr(progress, "time", clock)
    shown = progress.Progress("m", 14)
    for task in "ab":
        shown.finished(task, 1)
    for task, now in zip("cdef", (340, 360, 380, 400), strict=True):
        clock.now = now
        for _ in range(10):
            shown.generated(task)
        shown.finished(task, 4)
    assert capsys.readouterr().err.splitlines() == [
        "m: 3 of 14 tasks",
        "m: 4 of 14 tasks",
        "m: 5 of 14 tasks",
        "m: 6 of 14 tasks, ETA 0:13:20",
    ]
