"""Monte Carlo and grid sweeps, on local cores or a Dask cluster, that survive interruption."""

import itertools
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl import __version__
from fuzzyctl._checks import whole
from fuzzyctl._display import Displayed
from fuzzyctl._notices import announced
from fuzzyctl.analysis.fingerprint import fingerprint, own_code
from fuzzyctl.analysis.sweep_plan import WORST, CaseResult, Plan, Spec, Tally
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Trace
from fuzzyctl.loop.parallel import Progress, n_cores
from fuzzyctl.loop.simulation import ControllerLike
from fuzzyctl.task import Task
from fuzzyctl.task.problem import Problem, ProblemLike


@dataclass(frozen=True, repr=False)
class Sweep(Displayed):
    """The result of a sweep. `worst` lists the ten worst cases with all their parameters, failures first."""

    cases: int
    passed: int
    settled: int
    diverged: int
    mean_settling_time: float  #: of the cases that settled
    worst: list[dict[str, float]] = field(repr=False)
    plan: Plan = field(repr=False, compare=False)
    controller: Controller = field(repr=False, compare=False)

    @property
    def pass_rate(self) -> float:
        """The share of cases that met the specification."""
        return self.passed / self.cases

    @property
    def interval(self) -> tuple[float, float]:
        """The exact (Clopper-Pearson) 95% confidence interval of the pass rate."""
        from scipy.special import betaincinv

        good = self.passed
        bad = self.cases - self.passed
        low, high = betaincinv([good, good + 1], [bad + 1, bad], [0.025, 0.975]).tolist()
        return low if good else 0.0, high if bad else 1.0

    def _headline(self) -> str:
        return f"{self.passed:,} of {self.cases:,} cases pass"

    def _table(self) -> dict[str, object]:
        return self.summary() | {"worst": self.worst[0]}

    def summary(self) -> dict[str, object]:
        """The figures, as plain values."""
        names = ("cases", "passed", "pass_rate", "interval", "settled", "diverged", "mean_settling_time", "worst")
        left_out = [part.summary() for part in self.plan.reach.left_out]
        return {name: getattr(self, name) for name in names} | {"left_out": left_out}

    def replay(self, index: int) -> Trace:
        """Run one case again, by its index."""
        return self.plan.replay(self.controller, index)


def _packed(plan: Plan, controller: Controller) -> bytes:
    """For another process, with any class that only this one has, and a hash of the code as it is here."""
    return cloudpickle.dumps((plan, controller, own_code(), fingerprint(plan, controller)))


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> tuple[Plan, Controller]:
    plan, controller, version, expected = cloudpickle.loads(packed)
    if version != own_code():
        raise FuzzyctlError(f"a worker has fuzzyctl {own_code()}, not {version}; install the same, and restart it.")
    if fingerprint(plan, controller) != expected:
        raise FuzzyctlError(
            "a worker has other code for the plant or the controller than this process has. Give the workers the "
            "same files, and restart them and this process."
        )
    return plan, controller


def _run_packed(packed: bytes, chunk: int) -> Tally:
    """What another process runs."""
    plan, controller = _unpacked(packed)
    return plan.run(controller, chunk)


def _local(plan: Plan, controller: Controller, chunks: Sequence[int], jobs: int) -> Iterator[Tally]:
    """Threads for compiled work, and processes for the rest. If a process dies, what it had not finished runs again."""
    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    left = dict.fromkeys(chunks)
    deaths = 0
    threads = jobs <= 1 or plan.is_compiled(controller)
    run = partial(plan.run, controller) if threads else partial(_run_packed, _packed(plan, controller))
    while left:
        pool = Parallel(jobs, prefer="threads" if threads else "processes", return_as="generator_unordered")
        try:
            for result in pool(delayed(run)(chunk) for chunk in list(left)):
                del left[result["chunk"]]
                deaths = 0
                yield result
        except TerminatedWorkerError:
            if (deaths := deaths + 1) == 3:
                raise FuzzyctlError("the sweep's workers keep dying; check the memory, or use jobs=1.") from None


def _on_cluster(plan: Plan, controller: Controller, chunks: Sequence[int], address: str) -> Iterator[Tally]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise FuzzyctlError('a cluster needs Dask: install fuzzyctl with the extra "dask".') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FuzzyctlError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        # A nested function travels whole, so it also runs where this module is missing.
        def version() -> str:
            try:
                return import_module("fuzzyctl").__version__
            except ImportError:
                return "nowhere"

        for worker, found in client.run(version).items():
            if found != __version__:
                raise FuzzyctlError(f"the worker {worker} has fuzzyctl {found}, not {__version__}; install the same.")
        packed = _packed(plan, controller)
        futures = (client.submit(_run_packed, packed, chunk, pure=False) for chunk in chunks)
        running = as_completed(
            list(itertools.islice(futures, 4 * max(sum(client.nthreads().values()), 2))), loop=client.loop
        )
        for future in running:
            yield future.result()
            running.update(list(itertools.islice(futures, 1)))


@contextmanager
def _journal(
    path: Path | None, plan: Plan, controller: Controller
) -> Iterator[tuple[list[Tally], Callable[[Tally], None]]]:
    """The chunks done so far, and a function that records one more. A half-written last line is discarded."""
    if path is None:
        yield [], lambda result: None
        return
    head = json.dumps({"sweep": fingerprint(plan, controller)}).encode()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        data = path.read_bytes() if path.exists() else b""
        if not data.startswith(head + b"\n") and not head.startswith(data):
            raise FuzzyctlError(
                f"{path} is not a checkpoint of this sweep: the settings differ, or the code of the plant, the "
                "controller or fuzzyctl has changed. Delete it, or choose another file."
            )
        *lines, torn = data.split(b"\n")
        done = [json.loads(line) for line in lines[1:]]
        file = path.open("ab")
    except (OSError, json.JSONDecodeError) as error:
        raise FuzzyctlError(f"cannot use the checkpoint {path}: {error}. Delete it, or choose another file.") from None
    with file:
        file.truncate(len(data) - len(torn))

        def record(line: bytes) -> None:
            file.write(line + b"\n")
            file.flush()

        if not lines:
            record(head)
        yield done, lambda result: record(json.dumps(result).encode())


@announced("running a sweep")
def sweep(
    plant: ProblemLike,
    controller: ControllerLike,
    task: Task,
    *,
    spec: Spec | None = None,
    cases: int = 1000,
    uniform: Mapping[str, ArrayLike] | None = None,
    grid: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    dt: float | None = None,
) -> Sweep:
    """Run many random cases of a task, and count those that meet a specification. A diverging case is a failure.

    The result depends on the seed alone, not on `jobs` or `cluster`.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    controller : a `Controller`, or a linear python-control system that acts on the error
    task : the cases to draw from
    spec : by default a case need only settle
    cases : how many; with a grid, how many at each of its points
    uniform, grid : parameters to draw from (low, high), or to take from a list, in place of the task's own:
        "step", "gain", "load", "noise", "plant.FIELD" or "timing.FIELD"
    jobs : how many local cores; by default all
    cluster : the address of a Dask scheduler, whose workers have the same fuzzyctl
    checkpoint : a file that records each finished chunk. Run again with it, and the sweep resumes, unless any
        code that it runs has changed.
    dt : the sample time in seconds, needed only if plant and controller are both continuous

    Returns
    -------
    A `Sweep`, with the pass rate and the ten worst cases.

    Examples
    --------
    >>> import control
    >>> from fuzzyctl.controllers import PID
    >>> lag = control.tf(2, [5, 1])
    >>> pi = PID(2.0, 0.4, dt=0.1)
    >>> task = Task(steps=(1, 2), gain=(0.8, 1.2), duration=20)
    >>> sweep(lag, pi, task, spec=Spec(settling_time=10), cases=100, jobs=1).pass_rate
    1.0
    """
    problem, controller = Problem.with_controller(plant, controller, task, dt)
    problem.check(controller)
    plan = Plan(problem.plant, problem.task, problem.reach, spec or Spec(), uniform or {}, grid or {}, cases, seed)
    workers = n_cores() if jobs is None else whole("jobs", jobs)
    total = math.ceil(plan.n_cases / plan.chunk_size)
    counts = np.zeros(4, dtype=np.int64)
    times = np.zeros(total)
    worst = list[CaseResult]()
    with _journal(Path(checkpoint) if checkpoint else None, plan, controller) as (done, record):
        finished = {tally["chunk"] for tally in done}
        left = [chunk for chunk in range(total) if chunk not in finished]
        if cluster and left:
            fresh = _on_cluster(plan, controller, left, cluster)
        else:
            fresh = _local(plan, controller, left, min(workers, len(left)))
        for count, tally in enumerate(itertools.chain(done, fresh), 1):
            if count > len(done):
                record(tally)
            counts += tally["counts"]
            times[tally["chunk"]] = tally["total_time"]
            worst = sorted([*worst, *map(CaseResult._make, tally["worst"])], key=CaseResult.rank)[:WORST]
            if progress:
                progress(count / total)
    n, passed, settled, diverged = counts.tolist()
    rows = [
        plan.case(case.case) | {"passed": case.passed, "settling_time": case.settling_time, "overshoot": case.overshoot}
        for case in worst
    ]
    return Sweep(
        n, passed, settled, diverged, math.fsum(times) / settled if settled else math.inf, rows, plan, controller
    )
