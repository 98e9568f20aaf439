"""What of a problem's structure spares rules their numbers: a mirror symmetry, and sensors that give the state."""

import numpy as np

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Plant, respond
from fuzzyctl.loop.hardware import idealised
from fuzzyctl.loop.plant_linearisation import linearise_plant
from fuzzyctl.loop.state_space import blocks
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.scales import rooms

_PROBING_SAMPLES = 30
_MIRRORED = 1e-3  # of the largest move


def reads_its_state(plant: Plant) -> bool:
    """Whether the present outputs give the whole state, so that a law needs no differences."""
    try:
        linear = linearise_plant(plant)
    except FuzzyctlError:
        return False
    a, _, c, _ = blocks(linear.system, linear.n_inputs)
    return not linear.delay and np.linalg.matrix_rank(c) == len(a)


def _are_mirrored(up: object, down: object) -> bool:
    ends = np.nan_to_num(np.array([up, down], dtype=np.float64), posinf=1e100, neginf=-1e100)
    return bool(np.abs(ends.sum(axis=0)).max() <= _MIRRORED * np.abs(ends).max())


def is_odd(problem: Problem) -> bool:
    """Whether plant and task are their own mirror images about the rest, so that the best law is an odd function."""
    plant = problem.plant
    task = problem.task
    if task.setpoints or task.profile or task.changing or len(task.directions) == 1:
        return False
    state = np.ravel(plant.initial_state())
    rests = dict(zip(plant.state_names, state, strict=False))
    rests |= dict(zip(problem.channels.outputs, problem.rest_outputs[0], strict=True))
    ranges = [
        *rooms(plant),
        *(np.subtract(ends, rests[name]) for name, ends in (*task.bounds.items(), *task.starts.items())),
    ]
    if not all(_are_mirrored(*ends) for ends in ranges):
        return False
    rng = np.random.default_rng(0)
    commands = np.multiply(problem.scales.commands, rng.uniform(-1, 1, (_PROBING_SAMPLES, plant.n_inputs)))
    away = np.zeros(state.size)
    for name, (low, high) in task.starts.items():
        away[plant.state_names.index(name)] = rng.uniform(0.2, 0.4) * (high - low)
    moves = []
    for way in (1, -1):
        y = respond(
            idealised(plant), plant.rest_input() + way * commands, initial_state=state + way * away, forgiving=True
        )
        moves.append(plant.unwrapped(y.reshape(len(y), -1), problem.rest_outputs[0]) - problem.rest_outputs[0])
    return all(_are_mirrored(*pair) for pair in np.transpose(moves, (2, 0, 1)))
