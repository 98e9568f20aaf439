"""What no controller could do of a task. It is found before any long work, and refused or left out with the reason."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import choice
from fuzzyctl._display import rounded_down, rounded_up
from fuzzyctl._jit import Array
from fuzzyctl.errors import ImpossibleTaskError
from fuzzyctl.loop import Plant
from fuzzyctl.loop.batch import count_samples
from fuzzyctl.loop.equilibrium import origin_of, rest_point
from fuzzyctl.loop.hardware import input_range
from fuzzyctl.task.cases import Kind
from fuzzyctl.task.reach import LONGEST, SHORTEST, LeftOut, Reach, place_of
from fuzzyctl.task.scales import Scales, open_loop, rooms
from fuzzyctl.task.specification import Task
from fuzzyctl.task.variants import Variants

_MOVING_SHARE = 0.8  # of a run, which leaves the rest for settling
_FOLLOWING_LAG = 3  # times as long as the plant takes to start moving
_HALVINGS = 12
_STILL = 1e-9  # of a response: a swing back that is only rounding
_NOTHING = (math.inf, 0.0)  # as a span


def _out_of_reach(plant: Plant, task: Task, held: float | Array, loads: Sequence[float]) -> str | None:
    """The command that some change of the inputs takes over the gains and loads, if an actuator cannot give it."""
    channels = plant.named_channels
    limits = input_range(plant)
    for name, (low, high), rest, change in zip(
        channels.inputs, limits, plant.rest_input(), np.broadcast_to(held, len(limits)), strict=True
    ):
        for needed in (rest + change / gain + load for gain in task.gain for load in loads):
            if not low <= needed <= high and not np.isclose(needed, [low, high], rtol=1e-9, atol=1e-12).any():
                which = "" if channels.is_single else f" on {name}"
                return f"a command of {needed:.4g}{which}, and the actuator's limits are {low:g} to {high:g}"
    return None


def _holding_obstacle(plant: Plant, task: Task, moved: int, step: float) -> str | None:
    """With inputs to spare, another mix of them might do, so only the runs can tell."""
    channels = plant.named_channels.tracking(task.track)
    if len(channels.tracked) < len(channels.inputs):
        return None
    origin = origin_of(plant)
    found = rest_point(plant, {i: origin[i] + (step if i == moved else 0.0) for i in channels.tracked})
    why = found and _out_of_reach(plant, task, found[1] - plant.rest_input(), (-task.load, task.load))
    if not why:
        return None
    if channels.is_single:
        return f"to hold a step of {step:g} over the range of gain{_with_load(task)} takes {why}"
    others = ", while the other outputs stay," if len(channels.tracked) > 1 else ""
    return f"to hold a step of {step:g} in {channels.outputs[moved]}{others} takes {why}"


def _in_output(plant: Plant, output: int) -> str:
    channels = plant.named_channels
    return "" if channels.is_single else f" in {channels.outputs[output]}"


def _with_load(task: Task) -> str:
    return f" and a load of {task.load:g}" if task.load else ""


def _farthest(plant: Plant, task: Task, scales: Scales, direction: int, output: int) -> Array | None:
    """How far any commands can take an output by each sample, at the lowest gain; None if there is no limit.

    All inputs push together, against a load on the one where it hinders most. Where an input's share of the response
    swings back, its opposite command gains that much, and so pumps up an oscillation.
    """
    n_samples = count_samples(task.duration, plant.dt)

    def response(change: Array, load: ArrayLike = 0.0) -> Array:
        return direction * open_loop(plant, change, n_samples, task.gain[0], load)[:, output]

    pushes = np.where(direction * np.array(scales.signs[output]) < 0, -1.0, 1.0)
    down, up = rooms(plant).T
    full, opposite = np.where(pushes > 0, [up, down], [down, up])
    if not np.isfinite(full).all():
        return None
    unloaded = response(full)
    loaded = [response(full, load) for load in np.diag(-pushes * task.load)] if task.load else [unloaded]
    farthest = min(loaded, key=np.max)
    for place, alone in enumerate(np.eye(plant.n_inputs)):
        eased = full[place] or pushes[place] * scales.commands[place]  # back to rest, unless that is its limit
        share = unloaded - response(full - eased * alone)
        swung_back = np.cumsum(np.maximum(-np.diff(share, prepend=0.0), 0.0))
        if not swung_back[-1] <= _STILL * np.abs(unloaded).max():
            with np.errstate(invalid="ignore"):
                farthest = farthest + swung_back * abs((full[place] - opposite[place]) / eased)
    return farthest if np.isfinite(farthest).all() else None


def _move_obstacle(plant: Plant, task: Task, scales: Scales, farthest: Array, move: float, output: int) -> str | None:
    assert task.moves is not None
    t = np.arange(farthest.size) * plant.dt
    fastest = np.diff(farthest).max() / plant.dt
    wanted = np.diff(task.moves.profile(abs(move), t)).max() / plant.dt
    start = _in_output(plant, output) + (f" from {origin_of(plant)[output]:.4g}" if task.setpoints else "")
    if fastest < wanted:
        return f"a full command reaches a speed of only {fastest:.3g}, and a move of {move:g}{start} takes {wanted:.3g}"
    lag = (
        task.moves.profile(abs(move), t - _FOLLOWING_LAG * scales.horizons[0][0]) - np.fmax.accumulate(farthest)
    ).max()
    if lag <= task.bands(np.array(task.moves.distance[0])):
        return None
    return f"even a full command falls {lag:.3g} behind a move of {move:g}{start}"


class _Travel:
    """The steps or the moves of one plant, in one direction, on one output."""

    def __init__(self, plant: Plant, task: Task, scales: Scales, kind: Kind, direction: int, output: int) -> None:
        self._plant = plant
        self._task = task
        self._scales = scales
        self._kind = kind
        self._direction = direction
        self._output = output
        self._farthest = cache(lambda: _farthest(plant, task, scales, direction, output))

    def obstacle(self, size: float, time_share: float = 1.0) -> str | None:
        """Why a distance cannot be done within a share of the run; None if nothing is known against it."""
        plant = self._plant
        task = self._task
        step = self._direction * size
        # Targets among the set-points have been checked with those.
        if not task.setpoints and (why := _holding_obstacle(plant, task, self._output, step)):
            return why
        if (task.setpoints and self._kind is Kind.STEP) or (farthest := self._farthest()) is None:
            return None
        if self._kind is Kind.MOVE:
            return _move_obstacle(plant, task, self._scales, farthest, step, self._output)
        reached = farthest[: math.ceil(time_share * farthest.size)].max()
        if reached >= size - task.bands(np.array(size)):
            return None
        return (
            f"with the lowest gain{_with_load(task)}, a full command moves the output by only "
            f"{self._direction * reached + 0.0:.4g} within {task.duration:g} s, short of the step of {step:g}"
            f"{_in_output(plant, self._output)}"
        )

    def _edge(self, feasible: float, blocked: float) -> float:
        """The last feasible distance, in three digits. It leaves some of the run for settling."""
        known = feasible
        for _ in range(_HALVINGS):
            middle = math.sqrt(feasible * blocked)
            if self.obstacle(middle, _MOVING_SHARE):
                blocked = middle
            else:
                feasible = middle
        return max(rounded_down(feasible), known) if feasible < blocked else min(rounded_up(feasible), known)

    def span(self, smallest: float, largest: float) -> tuple[float, float]:
        """The shortest and the longest feasible distance: 0 and inf where that end of the sizes is."""
        sizes = (smallest, largest, math.sqrt(smallest * largest))
        is_free = [self.obstacle(size) is None for size in sizes[:2]]
        if all(is_free):
            return 0.0, math.inf
        feasible = sizes[[*is_free, True].index(True)]
        if not any(is_free) and self.obstacle(feasible):
            return _NOTHING
        shortest = 0.0 if is_free[SHORTEST] else self._edge(feasible, smallest)
        return shortest, math.inf if is_free[LONGEST] else self._edge(feasible, largest)


class _Survey:
    """The steps or the moves of all a task's plants, in one direction, on one output.

    Attributes
    ----------
    spans : for each plant, the shortest and the longest distance that the set-points and the actuator allow
    reason : why the plant itself cannot do all of them; empty if it can, and then nothing is left out
    """

    def __init__(
        self, variants: Variants, starts: Array, task: Task, scales: Scales, kind: Kind, direction: int, output: int
    ) -> None:
        self._task = task
        self._kind = kind
        self._direction = direction
        self._ways = [_Travel(plant, task, scales, kind, direction, output) for plant in variants.plants]
        self._own = np.arange(variants.listed.count(0))
        self._smallest, largest = task.sizes(kind) or (0.0, 0.0)
        room = np.full(len(starts), math.inf)
        if task.setpoints:
            room = np.maximum(direction * (task.setpoints[direction > 0] - starts[:, output]), 0.0)
        self._largest = np.minimum(room, largest)
        self._has_room = self._largest >= self._smallest
        self.spans = np.column_stack([np.zeros(len(room)), room])
        self.reason = self._reason()
        for place in np.flatnonzero(self._has_room) if self.reason else ():
            shortest, longest = self._ways[place].span(self._smallest, self._largest[place])
            self.spans[place] = shortest, min(longest, room[place])

    def _reason(self) -> str:
        """Over set-points, it is hardest to get to the end of their range: from far away, or from near it."""
        starts = self._own[self._has_room[self._own]]
        if not starts.size:
            return ""
        longest = starts[self._largest[starts] == self._largest[starts].max()]
        hardest = (places[self.spans[places, LONGEST].argmin()] for places in (longest, starts))
        for place in dict.fromkeys(hardest):
            for size in dict.fromkeys((self._largest[place], self._smallest)):
                if why := self._ways[place].obstacle(float(size)):
                    return why
        return ""

    @property
    def is_whole(self) -> bool:
        """Whether the plant itself can do every size, from one start at least."""
        shortest, longest = self.spans[self._own].T
        return not self.reason or bool(((shortest == 0) & (longest >= self._largest.max())).any())

    @property
    def is_empty(self) -> bool:
        """Whether nothing is left."""
        shortest, longest = self.spans.T
        return bool(self.reason) and not (np.maximum(shortest, self._smallest) <= longest).any()

    def left_out(self, output: str) -> Iterator[LeftOut]:
        """The largest distances, or the smallest, or both. `output` names it in a phrase, if there are several."""
        if not self.reason:
            return
        (shortest, longest) = self.spans[self._has_room].T
        largest = self._largest[self._has_room]
        is_cut = longest < largest
        is_raised = (shortest > 0) & (shortest <= longest)
        ranges = []
        if is_raised.any():
            ranges.append((self._smallest, shortest[is_raised].max()))
        if is_cut.any():
            ranges.append((max(longest[is_cut].min(), self._smallest), largest[is_cut].max()))
        some = "from some set-points" if self._task.setpoints else "on some variants"
        is_everywhere = len(set(zip(shortest, longest, strict=True))) == 1
        where = " ".join(filter(None, [output, "" if is_everywhere else some]))
        for low, high in ranges:
            yield LeftOut(self._kind, self._direction, (float(f"{low:.6g}"), float(f"{high:.6g}")), where, self.reason)


def _refuse(surveys: dict[int, _Survey], task: Task, kind: Kind, roomiest: int) -> None:
    """All of the directions that the task states must be feasible, and else one."""
    blocked = [direction for direction, survey in surveys.items() if survey.reason]
    whole = [direction for direction, survey in surveys.items() if survey.is_whole]
    if not blocked or (whole and not task.states_directions):
        return
    reason = surveys[roomiest if roomiest in blocked else blocked[0]].reason
    less = "gentler moves" if kind is Kind.MOVE else "smaller steps"
    message = f"the task is impossible: {reason}. Ask for {less}, less load or more time, or widen the limits."
    if others := [direction for direction in surveys if direction not in blocked]:
        message += f" Or set directions = {others}."
    if whole:
        message += " Without directions, the task keeps all that is feasible, and says what it leaves out."
    raise ImpossibleTaskError(message)


def feasible_part(variants: Variants, task: Task, scales: Scales) -> tuple[Task, Reach]:
    """The task in the directions that the actuator allows, the freest first, and how far it goes in each."""
    plant = variants.plants[0]
    channels = plant.named_channels.tracking(task.track)
    starts = np.array([origin_of(variant) for variant in variants.plants])
    directions = task.directions if task.states_directions else (1, -1)
    roomiest = max(directions, key=lambda direction: abs(rooms(plant)[0, int(direction * scales.sign > 0)]))
    spans = np.tile(_NOTHING, (2, 2, *starts.shape, 1))
    left_out: list[LeftOut] = []
    kept = set() if task.distances else set(directions)
    for kind, output in product(filter(task.sizes, (Kind.STEP, Kind.MOVE)), channels.tracked):
        surveys = {way: _Survey(variants, starts, task, scales, kind, way, output) for way in directions}
        _refuse(surveys, task, kind, roomiest)
        for direction, survey in surveys.items():
            spans[(*place_of(kind, direction), slice(None), output)] = survey.spans
            left_out += survey.left_out(f"in {channels.outputs[output]}" if len(channels.tracked) > 1 else "")
            if not survey.is_empty:
                kept.add(direction)
    narrowed = [part.direction for part in left_out]
    ordered = sorted(filter(kept.__contains__, directions), key=narrowed.count)
    return task.in_directions(ordered), Reach(starts, spans, tuple(left_out))


def check_starts(plants: Sequence[Plant], task: Task) -> None:
    """Each plant's start must be one that the actuator can hold, under any upset, and within the task's bounds."""
    for name in task.starts.keys() & task.bounds.keys():
        low, high = task.bounds[name]
        if not low <= task.starts[name][0] <= task.starts[name][1] <= high:
            raise ImpossibleTaskError(f"{name} may start outside its bounds of {low:g} to {high:g}; narrow its starts.")
    for plant in plants:
        channels = plant.named_channels.tracking(task.track)
        outputs = origin_of(plant)
        y = outputs[channels.tracked[0]]
        if task.setpoints or task.disturbances or Kind.UPSET in task.kinds:
            load = max([task.load, *(task.sizes(Kind.UPSET) or ())])
            if why := _out_of_reach(plant, task, 0.0, (-load, load)):
                against = f" against a load of {load:g}" if load else ""
                raise ImpossibleTaskError(
                    f"the task is impossible: to hold the output at {y:.4g}{against} takes {why}. Narrow the "
                    "set-points, the upsets or the disturbances, or widen the limits."
                )
        starts = dict(zip(plant.state_names, np.ravel(plant.initial_state()).tolist(), strict=False))
        starts |= dict(zip(channels.outputs, outputs, strict=True))
        for name, (low, high) in task.bounds.items():
            y = starts[choice("output or named state in bounds,", name, starts)]
            if not low <= y <= high:
                raise ImpossibleTaskError(
                    f"{name} starts at {y:.4g}, outside its bounds of {low:g} to {high:g}; widen them."
                )


def check_move_time(task: Task) -> None:
    """The longest move, and any that follows it, must end well before the run does."""
    if task.moves:
        needed = float(task.moves.time(task.moves.distance[1])) * (2 if task.retarget else 1) / _MOVING_SHARE
        if task.duration < needed:
            raise ImpossibleTaskError(
                f"the duration must be at least {needed:.3g} s, so that the longest moves can end."
            )
