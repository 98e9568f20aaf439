"""The Tune button: `tune` in the scenario's loop or `tune_system` against a table, in a thread that can be stopped."""

import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Base64Bytes

from fuzzyctl._checks import choice
from fuzzyctl._jit import Array
from fuzzyctl.design import tune, tune_system
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.explore._models import Model, holds_its_system, law_of, rules_of, system_of, variables_of, with_system
from fuzzyctl.formats.validation import Table
from fuzzyctl.loop import Controller, Filtered, FuzzyController
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.scenario.saved import TableFile
from fuzzyctl.scenario.user_code import users_errors
from fuzzyctl.task.problem import Problem

MAX_TABLE_BYTES = 10_000_000
QUICK_BUDGET = 2000  #: candidates

_OF_RULES = ("sets", "rules", "weights")


class DataTable(Table):
    """A file that the user chose in the page."""

    name: str
    content: Base64Bytes


class TuningRequest(Table):
    """With a `table` the rules are fitted to that, and without one the controller is tuned in its loop."""

    free: tuple[str, ...] = ()
    is_quick: bool = False
    table: DataTable | None = None


class Outcome(NamedTuple):
    """The tuned model, a line of figures, and a line for each change."""

    model: Model
    summary: str
    changes: Sequence[str]


Search = Callable[[Progress], Outcome]


def freedoms_of(model: Model, problem: Problem | None) -> dict[str, Sequence[str]]:
    """What can be tuned in the "loop", and what against a "table"."""
    law = law_of(model)
    found: dict[str, Sequence[str]] = {}
    if problem and isinstance(law, FuzzyController):
        found["loop"] = ("gains", *_OF_RULES)
    elif problem and hasattr(law, "search_space"):
        found["loop"] = ("gains",)
    if system_of(model) and holds_its_system(model):
        found["table"] = _OF_RULES
    return found


def _columns(table: DataTable, names: Sequence[str]) -> Array:
    if len(table.content) > MAX_TABLE_BYTES:
        raise FuzzyctlError(f"the page takes a table of {MAX_TABLE_BYTES / 1e6:g} MB; use fuzzyctl tune --table.")
    suffix = Path(table.name).suffix
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, f"table{suffix if suffix[1:].isalnum() and len(suffix) < 10 else ''}")
        path.write_bytes(table.content)
        try:
            return TableFile(path).columns(names)
        except FuzzyctlError as error:
            raise FuzzyctlError(str(error).replace(str(path), table.name)) from None


def _on_table(model: Model, table: DataTable, free: Sequence[str], budget: int | None, seed: int) -> Search:
    system = system_of(model)
    assert system is not None

    def search(progress: Progress) -> Outcome:
        x, y = np.split(_columns(table, [own.name for own in variables_of(system)]), [len(system.inputs)], axis=1)
        found = tune_system(system, x, y, free=free, seed=seed, budget=budget, progress=progress, full_output=True)
        return Outcome(with_system(model, found.system), found.summary, found.changes)

    return search


def _in_loop(model: Controller, problem: Problem, free: Sequence[str], budget: int | None, seed: int) -> Search:
    law = model.unfiltered
    is_own = isinstance(law, FuzzyController)
    notches = len(model.command) if isinstance(model, Filtered) else 0
    has_reference_filter = isinstance(model, Filtered) and bool(model.reference)

    @users_errors()
    def search(progress: Progress) -> Outcome:
        found = tune(
            problem,
            law if isinstance(law, FuzzyController) else type(law),  # type: ignore[arg-type]
            problem.task,
            free=free,
            notches=notches,
            reference_filter=has_reference_filter,
            seed=seed,
            budget=budget,
            progress=progress,
            strict=False,  # The verdict on the result says what it misses.
        )
        afresh = [] if is_own else ["Its gains were searched afresh."]
        afresh += ["Its filters and feedforward were designed afresh."] if law is not model else []
        return Outcome(found.controller, repr(found).strip("<>").removeprefix("Tuned: "), [*afresh, *found.changes])

    return search


def search_for(model: Model, problem: Problem | None, request: TuningRequest, seed: int) -> Search:
    """What is asked for. Anything that is wrong with it, short of the table's content, is refused at once."""
    offered = freedoms_of(model, problem).get("table" if request.table else "loop")
    if offered is None:
        raise FuzzyctlError("choose a table of data to fit the rules to, or start again with --scenario.")
    if not (free := [choice("thing to tune,", name, offered) for name in request.free]):
        raise FuzzyctlError("tick at least one thing to tune.")
    if (system := system_of(model)) and not rules_of(system):
        raise FuzzyctlError("there are no rules yet; add some first.")
    budget = QUICK_BUDGET if request.is_quick else None
    if request.table:
        return _on_table(model, request.table, free, budget, seed)
    assert problem is not None and isinstance(model, Controller)
    return _in_loop(model, problem, free, budget, seed)


class _StoppedError(Exception):
    """Ends a search from within its `progress`."""


class Tuning:
    """One search under way. Once it is stopped, its thread ends at the next report of progress, and gives nothing."""

    def __init__(self, search: Search, turn: threading.Lock) -> None:
        self.state: Literal["running", "done", "failed", "stopped"] = "running"
        self.share = 0.0
        self.outcome: Outcome | None = None
        self.error = ""
        self._began = time.monotonic()
        self._is_stopped = threading.Event()
        threading.Thread(target=self._run, args=(search, turn), daemon=True).start()

    @property
    def seconds(self) -> float:
        """Since it began."""
        return time.monotonic() - self._began

    def stop(self) -> None:
        self._is_stopped.set()

    def _progress(self, share: float) -> None:
        if self._is_stopped.is_set():
            raise _StoppedError
        self.share = max(self.share, share)

    def _run(self, search: Search, turn: threading.Lock) -> None:
        try:
            with turn, np.errstate(all="ignore"):
                self._progress(0.0)
                self.outcome = search(self._progress)
            self.state = "done"
        except _StoppedError:
            self.state = "stopped"
        except Exception as error:  # The page waits for an end, whatever it is.
            if not isinstance(error, FuzzyctlError):
                traceback.print_exc()
            self.error = str(error) if isinstance(error, FuzzyctlError) else f"{type(error).__name__}: {error}"
            self.state = "failed"
