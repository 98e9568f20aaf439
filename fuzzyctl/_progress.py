"""How far a command has got, and the time left: bars on a terminal, and lines where the output is redirected."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import timedelta
from types import TracebackType
from typing import Self

from rich import progress
from rich.console import Console

from fuzzyctl._notices import announced

_FIRST_PAUSE = 2.0  # seconds before the first line. Each is half as long again as the last,
_LONGEST_PAUSE = 15.0  # up to this.
_LEAST_SHARE = 0.001  # from which the time left is estimated


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class StageTimer:
    """The stage that is running, its share that is done, and the time left at the pace so far."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._began = self._stage_began = self._plan_began = now()
        self._plan: dict[str, float] = {}
        self._done = 0.0
        self.name = ""
        self.share = 0.0

    def expect(self, weights: Mapping[str, float]) -> None:
        """The stages to come, each with about its share of the time."""
        self._plan = dict(weights)
        self._plan_began = self._now()
        self._done = 0.0

    def begin(self, name: str) -> None:
        """The stage before it is done."""
        self._done += self._plan.get(self.name, 0.0)
        self._stage_began = self._now()
        self.name = name
        self.share = 0.0

    def time_left(self) -> str:
        """Of the whole run if its stages are known, and else of this stage."""
        share = self.share
        began = self._stage_began
        if self._plan:
            share = min((self._done + share * self._plan.get(self.name, 0.0)) / sum(self._plan.values()), 1.0)
            began = self._plan_began
        if share < _LEAST_SHARE:
            return "estimating the time left"
        return f"about {_clock((self._now() - began) * (1 - share) / share)} left"

    def line(self) -> str:
        """All of that, for a log."""
        return f"{_clock(self._now() - self._began)} {self.name}: {self.share:.0%}, {self.time_left()}"


class ShownStages:
    """Within its block, a call with a stage's name gives the function that is told the share of it that is done."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._timer = StageTimer()
        self.expect = self._timer.expect
        label, left = (
            progress.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[left]}")
        )
        columns = label, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn(), left
        self._bars = progress.Progress(*columns, console=console, refresh_per_second=4)
        self._has_ended = threading.Event()
        self._silence = ExitStack()
        self._writer = threading.Thread(target=self._write_lines, daemon=True)

    def _write_lines(self) -> None:
        pause = _FIRST_PAUSE
        while not self._has_ended.wait(pause):
            self.show()
            pause = min(1.5 * pause, _LONGEST_PAUSE)

    def _complete(self) -> None:
        for task in self._bars.task_ids:
            self._bars.update(task, completed=1.0, left="")

    def __call__(self, name: str) -> Callable[[float], None]:
        self._complete()
        self._timer.begin(name)
        task = self._bars.add_task(name, total=1.0, left=self._timer.time_left())
        if self._console.is_terminal:
            self._bars.start()
        elif self._writer.ident is None:
            self._writer.start()

        def advance(share: float) -> None:
            self._timer.share = min(share, 0.99)
            self._bars.update(task, completed=self._timer.share, left=self._timer.time_left())

        return advance

    def show(self) -> None:
        """A log gets a line for the present stage, however brief that is. A terminal has its bar already."""
        if not self._console.is_terminal:
            self._console.print(self._timer.line(), soft_wrap=True)

    def __enter__(self) -> Self:
        self._silence.enter_context(announced(None))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._has_ended.set()
        self._silence.close()
        if error is None:
            self._complete()
        if self._writer.is_alive():
            self._writer.join()
        if self._bars.live.is_started:
            self._bars.stop()
