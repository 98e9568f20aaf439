"""What the tuner minimises. Every controller is tuned on the same cost, which is made of figures of each case."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.loop.hardware import is_ideal, switched_inputs
from fuzzyctl.loop.metrics import (
    iae,
    late_error,
    overshoot,
    peak_error,
    recovery_band,
    smooth_chatter,
    soft_settling,
    steady_state_error,
    switching,
    travel,
    undershoot,
    weighted,
)
from fuzzyctl.loop.parts import Figure
from fuzzyctl.task import Kind
from fuzzyctl.task.cases import Cases, Stream
from fuzzyctl.task.problem import Near, Problem

WORST_WEIGHT = 0.04  # of the worst case, beside the mean
OVERSHOOT_WEIGHT = 2.0  # the share that is added for overshoot beyond what is free, times log(1 + the percent beyond)
PUSHED_WEIGHT = 0.04  # The same where a load pushes along with the step, which no controller can fully stop.
UNDERSHOOT_WEIGHT = 1.0  # the share that is added for undershoot, times the logarithm of its ratio to what is free
HARD_SHARE = 0.03  # of the mean, for the cases that were hardest at the last validation
OFFSET_WEIGHT = 0.3
INTERACTION_WEIGHT = 0.5  # With several tracked outputs, their IAE over the step counts this much beside settling.
CHATTER_WEIGHT = 4.0
SWITCHING_WEIGHT = 0.2  # for relays that go on and off in every cycle
UNREST_WEIGHT = 0.5  # after an upset or a move
BESIDE_WEIGHTS = 0.02  # on each kind's own cost, since a quadratic one hardly sees the small cases
_USUAL_IAE = 8.0
_USUAL_SETTLING = 4.0  # A run from a start is about so many times as long as it takes to settle,
_USUAL_SHORTNESS = 30.0  # and as its largest errors last.
_USUAL_SHARE = 0.3  # of the error that a disturbance's largest change makes on the worst plant
_FED_FORWARD = 0.03  # of that
_USUAL_RECOVERY = 4.0  # quick horizons
REQUIRED_WEIGHT = 20.0  # for each share by which a required goal is missed
_FREE_OVERSHOOT = 2.0  # percent, or the band if that is wider. Beyond the band it costs settling time anyway.
_FREE_UNDERSHOOT = 1.0  # percent, beyond the plant's own
_TIGHTEST = 0.3  # of a required figure, however much of it hides between the samples
_SMALL_OFFSET = 0.05  # bands
_LASTING_OFFSET = 0.5  # of the band that the hardware leaves
_IN_HAND = 0.97  # of a required figure, since fresh cases may be a little worse than those of the search
_DRAWS_PER_FAILURE = 8
_DRAWS_PER_KEPT = 2
_SMALL_STEP = 0.4  # of the smallest
_NEAR_REST = 0.08  # of each start's distance
_MOST_CORNERS = 1024
_GENTLE_TRAVEL_WEIGHT = 0.04  # the share that is added for each travel across the command's range
_CLOSE = 0.02  # of each range

Figures = Mapping[str, Array]
Price = Callable[[Figures], Array]


class Objective(NamedTuple):
    """What a search minimises.

    Attributes
    ----------
    figures : what to measure of each case
    price : for some cases, the function from those figures, (candidates, cases) by name, to their costs
    draw : gives about so many cases
    is_fixed : whether it always gives the same ones
    rest_tolerance : a run may end early once its error has long stayed below this share of its band
    margin : the least disk margin; None leaves stability to the cases
    near : if it is only for a part of the range of a measured disturbance, its name and that part
    shortens : whether a search may train on runs that end soon after its best candidates have settled
    corners : if the rare cases at the ends of every range decide, gives some. They join each validation as hard ones.
    """

    figures: tuple[Figure, ...]
    price: Callable[[Cases], Price]
    draw: Callable[[int, np.random.Generator], Cases]
    is_fixed: bool
    rest_tolerance: float
    margin: float | None
    near: Near = None
    shortens: bool = False
    corners: Callable[[np.random.Generator], Cases] | None = None


def overall(costs: Array, hard: Array | None = None) -> Array:
    """The mean over the cases, plus a share of the worst. Cases that were picked for being `hard` count less."""
    if hard is None:
        return costs.mean(axis=1) + WORST_WEIGHT * costs.max(axis=1)
    mean = (1 - HARD_SHARE) * costs.mean(axis=1) + HARD_SHARE * hard.mean(axis=1)
    return mean + WORST_WEIGHT * np.maximum(costs.max(axis=1), hard.max(axis=1))


def _unrest(problem: Problem, found: Figures, late: Array) -> Array:
    """Grows with the `late` error, in bands, and with chatter. It still slopes where the response never settles."""
    chatters = found["chatter"] / (problem.task.chatter * problem.scales.command)
    return np.log1p(late**2) + CHATTER_WEIGHT * np.log(np.maximum(chatters, 1))


def _free_undershoot(problem: Problem, cases: Cases) -> Array:
    """The plant's own, and what noise can add. A load forces more, so only cases without one count."""
    counts = np.isin(cases.kind, (Kind.STEP, Kind.MOVE)) & (cases.load == 0) & (cases.stimulus != problem.task.followed)
    by_noise = 100 * (problem.task.noise + problem.narrowest_band.usual) / np.abs(cases.step[counts])
    free = np.full(len(cases), np.inf, np.float32)
    free[counts] = problem.forced_undershoot + _FREE_UNDERSHOOT + by_noise
    return free


def _most_switches(problem: Problem) -> float:
    """In a run, with every relay going on and off in each of its cycles."""
    cycles = {relay.command: relay.in_samples(problem.plant.dt).cycle for relay in reversed(problem.relays)}
    return sum(2 * problem.n_samples / cycle for cycle in cycles.values())


def _of_steps(problem: Problem, cases: Cases) -> Price:
    """Settle soon, without overshoot, offset or chatter."""
    scales = problem.scales
    n_samples = problem.n_samples
    step = cases.step
    band = problem.task.bands(step)
    yardstick = np.full(step.size, n_samples / 10)
    if problem.knows_minimum_time:
        yardstick = np.minimum(problem.minimum_times(step, cases.output) / problem.plant.dt, n_samples)
    allowed = np.where(cases.kind == Kind.STEP, np.maximum(100 * band / np.abs(step), _FREE_OVERSHOOT), np.inf)
    is_pushed = cases.load * np.array(scales.signs)[cases.output, cases.input] * step > 0
    per_iae = INTERACTION_WEIGHT / (np.abs(step) * scales.dt) if len(problem.channels.tracked) > 1 else None
    overshoot_weight = np.where(is_pushed, PUSHED_WEIGHT, OVERSHOOT_WEIGHT)
    yardstick, allowed, overshoot_weight, band = np.array([yardstick, allowed, overshoot_weight, band], np.float32)
    small_offset = np.maximum(_SMALL_OFFSET * band, _LASTING_OFFSET * problem.narrowest_band.usual)

    def costs(found: Figures) -> Array:
        unrest = _unrest(problem, found, found["late_error"])  # Each unit counts as an eighth of the run.
        if scales.needs_integral:
            unrest += OFFSET_WEIGHT * np.log1p((found["steady_state_error"] / small_offset) ** 2)
        cost = (found["soft_settling"] + unrest * n_samples / 8) / yardstick
        if per_iae is not None:
            cost += found["iae"] * (per_iae / yardstick)
        return cost * (1 + overshoot_weight * np.log1p(np.maximum(found["overshoot"] - allowed, 0)))

    return costs


def _rejection(problem: Problem, cases: Cases) -> Price:
    """The peak and the IAE after a disturbance changes. Beyond their usual sizes they count in their logarithm."""
    task = problem.task
    usual = {name: max(_USUAL_SHARE * error, task.tolerance) for name, error in problem.scales.disturbed}
    if task.noise:  # Feedforward may leave little but the noise that the loop lets through.
        usual |= {
            name: min(usual[name], max(task.noise, _FED_FORWARD * usual[name])) for name in usual.keys() & task.measured
        }
    peak = np.array([usual.get(name, 1.0) for name in cases.disturbance], np.float32)
    area = _USUAL_RECOVERY * problem.scales.quick[0] * peak
    return lambda found: 0.5 * (np.log1p(found["peak_error"] / peak) + np.log1p(found["iae"] / area))


def _of_upsets(problem: Problem, cases: Cases) -> Price:
    """The least IAE, and then rest. A PI that answers in `time` leaves an IAE of a few times load * time / gain."""
    (time, gain) = problem.scales.quick
    band = float(problem.task.bands(np.zeros(1))[0])
    yardstick = _USUAL_IAE * float(np.mean(problem.task.sizes(Kind.UPSET) or 1.0)) * time / gain
    is_named = cases.disturbance != ""
    rejection = _rejection(problem, cases) if is_named.any() else None

    def costs(found: Figures) -> Array:
        late = found["late_error"] * band / recovery_band(band, found["peak_error"])
        error = found["iae"] / yardstick
        if rejection:
            error = np.where(is_named, rejection(found), error)
        return error + UNREST_WEIGHT * _unrest(problem, found, late)

    return costs


def _of_moves(problem: Problem, cases: Cases) -> Price:
    """The least following error, and then rest."""
    task = problem.task
    time = problem.scales.quick[0]
    of_moves = task.moves.acceleration * time**2 / 2 if task.moves else 0.0
    of_profile = task.followed.most_within(time) if task.followed else 0.0
    yardstick = np.where(cases.stimulus == task.followed, of_profile, of_moves).astype(np.float32)

    def costs(found: Figures) -> Array:
        errors = found["peak_error"] + found["iae"] / problem.task.duration
        return errors / yardstick + UNREST_WEIGHT * _unrest(problem, found, found["late_error"])

    return costs


def _of_starts(problem: Problem, cases: Cases) -> Price:
    """Come to rest soon. The IAE gives a slope where no run does yet."""
    n_samples = problem.n_samples
    area = problem.scales.steps[1] * problem.task.duration

    def costs(found: Figures) -> Array:
        share = found["soft_settling"] / n_samples + found["iae"] / area
        return _USUAL_SETTLING * share + UNREST_WEIGHT * _unrest(problem, found, found["late_error"])

    return costs


def _of_weights(problem: Problem) -> Price:
    """The task's quadratic cost, over about what its largest errors would make of it; and then rest."""
    channels = problem.channels
    scales = problem.scales
    largest = scales.steps[1]
    sizes = dict(zip(channels.outputs, scales.excursions, strict=False)) | dict.fromkeys(channels.track, largest)
    sizes |= dict(zip(channels.inputs, scales.commands, strict=True))
    rates = {name: weight * sizes.get(name, largest) ** 2 for name, weight in problem.task.weights.items()}
    rate = sum(own for name, own in rates.items() if name not in channels.inputs) or sum(rates.values())
    yardstick = rate * problem.n_samples / _USUAL_SHORTNESS
    return lambda found: found["cost"] / yardstick + UNREST_WEIGHT * _unrest(problem, found, found["late_error"])


#: The natural goal of each kind of case: the figures that it reads, and their price.
_NATURAL: dict[Kind, tuple[tuple[Figure, ...], Callable[[Problem, Cases], Price]]] = {
    Kind.STEP: ((soft_settling, overshoot), _of_steps),
    Kind.RETARGET: ((soft_settling, overshoot), _of_steps),
    Kind.UPSET: ((iae, peak_error), _of_upsets),
    Kind.MOVE: ((iae, peak_error), _of_moves),
    Kind.START: ((soft_settling, iae), _of_starts),
}


def _natural_price(problem: Problem, cases: Cases) -> Price:
    members = {Kind(kind): np.flatnonzero(cases.kind == kind) for kind in np.unique(cases.kind)}
    prices = {kind: _NATURAL[kind][1](problem, cases.take(own)) for kind, own in members.items()}
    if len(prices) == 1:
        return next(iter(prices.values()))

    def costs(found: Figures) -> Array:
        cost = np.empty_like(found["chatter"])
        for kind, own in members.items():
            cost[:, own] = prices[kind]({name: values[:, own] for name, values in found.items()})
        return cost

    return costs


def _corners(problem: Problem, rng: np.random.Generator) -> Cases:
    every = problem.corners(rng)
    return every.take(np.sort(rng.permutation(len(every))[:_MOST_CORNERS]))


def task_objective(
    problem: Problem,
    sizes: tuple[float, float] | None = None,
    failures: Cases | None = None,
    hidden: Mapping[str, float] | None = None,
    near: Near = None,
) -> Objective:
    """The natural goal of each kind of case, and the task's own goals. With `sizes`, only steps of those sizes.

    Some `failures`, and cases close to them, take a share of every draw. A required figure that is `hidden` in part
    between the samples is held lower by that much.
    """
    task = problem.task
    scales = problem.scales
    goals = problem.goals
    is_one_case = task.is_one_case and len(problem.channels.tracked) == 1
    figures = [figure for kind in task.kinds for figure in _NATURAL[kind][0]]
    switched = switched_inputs(problem.relays)
    figures += [late_error, smooth_chatter(scales.command_weights, switched), *(goal.figure for goal in goals)]
    if switched:
        figures.append(switching(switched))
    if scales.needs_integral and task.steps:
        figures.append(steady_state_error)
    minds_undershoot = bool(task.distances) and not (task.undershoot or task.weights)
    if minds_undershoot:
        figures.append(undershoot)
    if task.effort:
        figures.append(weighted(travel, scales.command_weights))
    if len(problem.channels.tracked) > 1:
        figures.append(iae)

    limits = [
        max(_IN_HAND * goal.at_most - (hidden or {}).get(goal.name, 0.0), _TIGHTEST * goal.at_most) for goal in goals
    ]

    def price(cases: Cases) -> Price:
        free_undershoot = _free_undershoot(problem, cases) if minds_undershoot else None
        natural = _natural_price(problem, cases)
        quadratic = _of_weights(problem) if task.weights else None
        counts = [np.isin(cases.kind, goal.kinds) for goal in goals]

        def costs(found: Figures) -> Array:
            cost = quadratic(found) + BESIDE_WEIGHTS * natural(found) if quadratic else natural(found)
            if free_undershoot is not None:
                cost *= 1 + UNDERSHOOT_WEIGHT * np.log(np.maximum(found["undershoot"] / free_undershoot, 1))
            if switched:
                cost += SWITCHING_WEIGHT / _most_switches(problem) * found["switches"]
            if task.effort:
                cost += task.effort * found["travel"] / scales.command
            for goal, limit, counted in zip(goals, limits, counts, strict=True):
                value = np.where(counted, found[goal.name], 0.0)
                beyond = np.log(np.maximum(value / limit, 1))
                cost += goal.weight * value + REQUIRED_WEIGHT * goal.strictness * beyond
            return cost

        return costs

    def draw(n: int, rng: np.random.Generator) -> Cases:
        cases = problem.draw(1 if is_one_case else n, rng, Stream.DESIGN, sizes, near)
        if failures and not is_one_case:
            count = max(n // _DRAWS_PER_FAILURE, 1)
            repeated = failures.take(np.resize(rng.permutation(len(failures)), count))
            close = problem.nearby(repeated, _CLOSE, rng)
            cases = Cases.joined(cases.take(slice(2 * count, None)), repeated, close)
        return cases.take(np.argsort(np.abs(cases.step), kind="stable"))  # Neighbours end together.

    rest_tolerance = 0.02 if scales.needs_integral else 0.25
    is_real = not all(map(is_ideal, problem.named))  # Such a loop may hunt after a long rest.
    if is_real or task.noise or task.goals or task.weights or not task.may_end_at_rest:
        rest_tolerance = 0.0
    shortens = (
        bool(task.changing) and task.may_end_at_rest and not (task.goals or task.weights or task.effort or switched)
    )
    has_corners = (task.bounds or task.starts) and not (is_one_case or sizes or near)
    return Objective(
        tuple(dict.fromkeys(figures)),
        price,
        draw,
        is_one_case,
        rest_tolerance,
        task.margin,
        near,
        shortens,
        partial(_corners, problem) if has_corners else None,
    )


def gentle_objective(problem: Problem, margin: float) -> Objective:
    """The task with a larger margin, with its corners, and with a price on the travel of the command.

    The best gains lie where the margin ends, but lower ones often do about as well, and saturate far less readily.
    """
    whole = task_objective(problem)
    scales = problem.scales

    def price(cases: Cases) -> Price:
        costs = whole.price(cases)
        return lambda found: costs(found) * (1 + _GENTLE_TRAVEL_WEIGHT * found["travel"] / scales.command)

    return whole._replace(
        figures=whole.figures if problem.task.effort else (*whole.figures, weighted(travel, scales.command_weights)),
        price=price,
        margin=margin,
        corners=None if whole.is_fixed else partial(_corners, problem),
    )


def near_rest_objective(problem: Problem) -> Objective:
    """The task on steps below its smallest, on small changes of disturbances, and on starts close to rest."""
    task = problem.task
    whole = task_objective(problem)

    def draw(n: int, rng: np.random.Generator) -> Cases:
        cases = whole.draw(n, rng)
        rests = problem.states(cases.replace(state=cases.state[:, :0]))[:, : cases.state.shape[1]]
        steps = np.sign(cases.step) * _SMALL_STEP * (task.steps[0] if task.steps else 0.0)
        step, first = np.where(cases.kind == Kind.STEP, steps, [cases.step, cases.first])
        state = rests + _NEAR_REST * (cases.state - rests)
        return cases.replace(step=step, first=first, change=_SMALL_STEP * cases.change, state=state)

    return whole._replace(draw=draw, corners=None)


def rejection_objective(problem: Problem, names: Collection[str]) -> Objective:
    """Only the errors after some disturbances change, with no noise or margin."""

    def draw(n: int, rng: np.random.Generator) -> Cases:
        cases = problem.draw(_DRAWS_PER_KEPT * n * len(problem.task.stimuli), rng, Stream.DESIGN).quiet()
        return cases.take(np.resize(np.flatnonzero(np.isin(cases.disturbance, list(names))), n))

    return Objective((peak_error, iae), partial(_rejection, problem), draw, False, 0.0, None, shortens=True)
