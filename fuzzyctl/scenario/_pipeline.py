"""`compare` and `run`: the whole pipeline from Python."""

from collections.abc import Mapping

from fuzzyctl._checks import whole
from fuzzyctl._jit import one_thread
from fuzzyctl._notices import announced
from fuzzyctl.analysis.verdict import SweepSettings
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.validation import validated
from fuzzyctl.loop.simulation import PlantLike
from fuzzyctl.report.comparison import Units
from fuzzyctl.scenario._comparison import ComparisonResult, controller_file
from fuzzyctl.scenario._recipes import Contender, DesignSettings, default_recipes, recipe_of
from fuzzyctl.scenario._study import Study
from fuzzyctl.task import Task
from fuzzyctl.task.problem import Problem


def _study(
    problem: Problem, task: Task, seed: int, sweep: SweepSettings | None, n_cases: int, **design: object
) -> Study:
    channels = problem.channels
    return Study(
        problem=problem,
        asked=task,
        title="Comparison of controllers",
        units=Units(outputs=[""] * len(channels.outputs), inputs=[""] * len(channels.inputs)),
        design=validated(DesignSettings, {**design, "held_out": whole("n_cases", n_cases)}),
        sweep=sweep,
        seed=seed,
    )


def _check_names(controllers: object) -> None:
    if not isinstance(controllers, Mapping) or not controllers:
        raise FuzzyctlError('give the controllers by name, such as {"mine": controller, "pid": PID}.')
    files: dict[str, str] = {}
    for name in controllers:
        if not isinstance(name, str) or not name:
            raise FuzzyctlError(f"the name of a controller must be text, not {name!r}.")
        if (other := files.setdefault(controller_file(name).lower(), name)) != name:
            raise FuzzyctlError(f"{other!r} and {name!r} would be saved in the same file; give names that differ more.")


@announced("comparing controllers")
@one_thread()
def compare(
    plant: PlantLike,
    controllers: Mapping[str, Contender],
    task: Task,
    *,
    budget: int | None = None,
    n_cases: int = 400,
    notches: int = 0,
    reference_filter: bool = False,
    sweep: SweepSettings | None = None,
    seed: int = 0,
    dt: float | None = None,
) -> ComparisonResult:
    """Judge some controllers on the same cases of a task. The verdict is about the first.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    controllers : by name. A `Controller` or a linear python-control system is taken as it is. A class, such as `PID`,
        or a `SearchSpace` is tuned on the task first.
    budget, notches, reference_filter : as in `tune`, for each one that is tuned
    n_cases, sweep : as in `assess`
    seed : of the searches and of the held-out cases
    dt : the sample time in seconds, needed only if neither the plant nor any controller has one

    Returns
    -------
    A `ComparisonResult`, with `passed`, `verdict`, `controllers`, `table`, `plot()` and `save(folder)`.

    Examples
    --------
    >>> import control
    >>> from fuzzyctl.controllers import PID
    >>> laws = {"fast": PID(2.0, 0.4, dt=0.1), "slow": PID(1.0, 0.2, dt=0.1)}
    >>> result = compare(control.tf(2, [5, 1]), laws, Task(steps=(1, 2), duration=20, settling_time=8), n_cases=20)
    >>> result.table["passed"].to_dict()
    {'fast': True, 'slow': False}
    """
    _check_names(controllers)
    problem = Problem.of(plant, task, dt, controllers.values())
    study = _study(
        problem, task, seed, sweep, n_cases, budget=budget, notches=notches, reference_filter=reference_filter
    )
    recipes = {}
    for name, contender in controllers.items():
        with naming(name):
            recipes[name] = recipe_of(contender, problem)
    return study.run(recipes, judge_first=True)


@announced("running a scenario")
@one_thread()
def run(
    plant: PlantLike,
    task: Task,
    *,
    budget: int | None = None,
    n_cases: int = 400,
    notches: int = 0,
    reference_filter: bool = False,
    sweep: SweepSettings | None = None,
    seed: int = 0,
    dt: float | None = None,
) -> ComparisonResult:
    """Design a few fuzzy rules for a plant and compare them with PID, as a scenario without controllers does.

    It tunes "pid_tuned", "linear_tuned" and "pd_flc", and distils the last into "distilled", which gets the verdict.
    With starts, weights or bounds on states, "mpc" teaches in place of "pd_flc".
    A process loop also gets the PIDs of SIMC and AMIGO, and a gain-scheduled one if its gain varies.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    budget, n_cases, notches, reference_filter, sweep, seed : as in `compare`
    dt : the sample time in seconds, for a continuous python-control system

    Returns
    -------
    A `ComparisonResult`, with `passed`, `verdict`, `controllers`, `table`, `plot()` and `save(folder)`.

    Examples
    --------
    >>> import control
    >>> result = run(control.tf(2, [5, 1]), Task(steps=(1, 2), duration=10), dt=0.25, budget=300, n_cases=10)
    >>> list(result.controllers)
    ['pid_tuned', 'linear_tuned', 'pd_flc', 'distilled']
    """
    problem = Problem.of(plant, task, dt)
    study = _study(
        problem, task, seed, sweep, n_cases, budget=budget, notches=notches, reference_filter=reference_filter
    )
    return study.run(default_recipes(problem))
