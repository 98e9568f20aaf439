"""Refuse a task that no controller could do, with the reason, before any long work."""

from collections.abc import Sequence

import numpy as np

from fuzzyctl._checks import choice
from fuzzyctl._jit import Array
from fuzzyctl.analysis._coupling import Coupling
from fuzzyctl.analysis._scales import Scales, holding_command, open_loop, room
from fuzzyctl.analysis._task import Task
from fuzzyctl.errors import ImpossibleTaskError
from fuzzyctl.loop import Plant, limit_rows
from fuzzyctl.loop.internals import count_samples, output_of, rest_point

_MOVING_SHARE = 0.8  # of a run, which leaves the rest for settling
_FOLLOWING_LAG = 3  # times as long as the plant takes to start moving


def _out_of_reach(plant: Plant, task: Task, held: float | Array, loads: Sequence[float]) -> str | None:
    """The command that some change of the inputs takes over the gains and loads, if an actuator cannot give it."""
    channels, limits = plant.named_channels, limit_rows(plant.input_limits, plant.n_inputs)
    for name, (low, high), rest, change in zip(
        channels.inputs, limits, plant.rest_input(), np.broadcast_to(held, len(limits)), strict=True
    ):
        for needed in (rest + change / gain + load for gain in task.gain for load in loads):
            if not low <= needed <= high and not np.isclose(needed, [low, high], rtol=1e-9, atol=1e-12).any():
                which = "" if channels.is_single else f" on {name}"
                return f"a command of {needed:.4g}{which}, and the actuator's limits are {low:g} to {high:g}"
    return None


def _coupled_obstacle(plant: Plant, task: Task, coupling: Coupling, direction: int) -> str | None:
    """With inputs to spare, another mix of them might do, so only the runs can tell."""
    channels, origin = coupling.channels, coupling.setting["origin"]
    if len(channels.tracked) < len(channels.inputs):
        return None
    step = direction * max(sizes[1] for sizes in (task.steps, task.moves and task.moves.distance, (0, 0)) if sizes)
    for moved in channels.tracked:
        found = rest_point(plant, {i: origin[i] + (step if i == moved else 0.0) for i in channels.tracked})
        if found and (why := _out_of_reach(plant, task, found[1] - plant.rest_input(), (-task.load, task.load))):
            others = ", while the other outputs stay," if len(channels.tracked) > 1 else ""
            return f"to hold a step of {step:g} in {channels.outputs[moved]}{others} takes {why}"
    return None


def _step_obstacle(plant: Plant, task: Task, scales: Scales, direction: int) -> str | None:
    assert task.steps is not None
    loaded = f" and a load of {task.load:g}" if task.load else ""
    for size in task.steps:
        held = holding_command(plant, scales.origin, direction * size)
        if held is not None and (why := _out_of_reach(plant, task, held, (-task.load, task.load))):
            return f"to hold a step of {direction * size:g} over the range of gain{loaded} takes {why}"
    push = direction * scales.sign
    if np.isfinite(full := room(plant)[int(push > 0)]):
        n = count_samples(task.duration, plant.dt)
        moved = direction * open_loop(plant, [full], n, task.gain[0], -push * task.load)[0]
        if np.isfinite(moved).all() and moved.max() < task.steps[1] - task.bands(np.array(task.steps[1])):
            return (
                f"with the lowest gain{loaded}, a full command moves the output by only {direction * moved.max():.4g} "
                f"within {task.duration:g} s, short of the step of {direction * task.steps[1]:g}"
            )
    return None


def _move_obstacle(plant: Plant, task: Task, scales: Scales, direction: int) -> str | None:
    assert task.moves is not None
    push, longest = direction * scales.sign, task.moves.distance[1]
    if not np.isfinite(full := room(plant)[int(push > 0)]):
        return None
    t = np.arange(count_samples(task.duration, plant.dt)) * plant.dt
    moved = direction * open_loop(plant, [full], t.size, task.gain[0], -push * task.load)[0]
    lags = task.moves.profile(longest, t - _FOLLOWING_LAG * scales.horizons[0][0]) - np.fmax.accumulate(moved)
    fastest, wanted = (np.nanmax(np.diff(path)) / plant.dt for path in (moved, task.moves.profile(longest, t)))
    if fastest < wanted:
        return f"a full command reaches a speed of only {fastest:.3g}, and the longest move takes {wanted:.3g}"
    if lags.max() <= task.bands(np.array(task.moves.distance[0])):
        return None
    return f"even a full command falls {lags.max():.3g} behind a move of {direction * longest:g}"


def possible_directions(plant: Plant, task: Task, scales: Scales) -> tuple[int, ...]:
    """The task's directions that the actuator allows. If there is none, the task is impossible."""
    obstacles: dict[int, str | None] = dict.fromkeys(task.directions)
    for direction in task.directions:
        if scales.coupling:
            obstacles[direction] = (
                None if task.setpoints else _coupled_obstacle(plant, task, scales.coupling, direction)
            )
            continue
        if task.steps and not task.setpoints:  # Targets among the set-points have been checked with those.
            obstacles[direction] = _step_obstacle(plant, task, scales, direction)
        if task.moves and not obstacles[direction]:
            obstacles[direction] = _move_obstacle(plant, task, scales, direction)
    if all(obstacles.values()):
        reason = obstacles[max(task.directions, key=lambda d: abs(room(plant)[int(d * scales.sign > 0)]))]
        less = "gentler moves" if task.moves else "smaller steps"
        raise ImpossibleTaskError(
            f"the task is impossible: {reason}. Ask for {less}, less load or more time, or widen the limits."
        )
    return tuple(direction for direction, obstacle in obstacles.items() if obstacle is None)


def check_starts(plants: Sequence[Plant], task: Task) -> None:
    """Each plant's start must be one that the actuator can hold, under any upset, and within the task's bounds."""
    for plant in plants:
        channels, outputs = plant.named_channels.tracking(task.track), output_of(plant, np.ravel(plant.initial_state()))
        y = outputs[channels.tracked[0]]
        if task.setpoints or task.upsets:
            load = max(task.load, task.upsets[1] if task.upsets else 0.0)
            if why := _out_of_reach(plant, task, 0.0, (-load, load)):
                against = f" against a load of {load:g}" if load else ""
                raise ImpossibleTaskError(
                    f"the task is impossible: to hold the output at {y:.4g}{against} takes {why}. Narrow the "
                    "set-points or the upsets, or widen the limits."
                )
        for name, (low, high) in task.bounds.items():
            y = outputs[channels.outputs.index(choice("output in bounds,", name, channels.outputs))]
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
