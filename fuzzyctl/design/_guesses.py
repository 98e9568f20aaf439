"""First guesses for an optimal plan. An optimiser finds only the nearest minimum, so a far start needs good ones."""

from functools import lru_cache

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._shooting import Shooting, Situation
from fuzzyctl.formula import symbols
from fuzzyctl.formula.routine import Routine, call_rows
from fuzzyctl.loop import Controller, Plant
from fuzzyctl.loop.kernels import output_of
from fuzzyctl.loop.named_values import named_values

Guess = tuple[Array, Array]  #: the states after each sample, and the commands. The last of each goes on.

_NUDGE = 1e-6
_TRIES = 600
_HOLDS = (0.03, 0.3)  # of the horizon: how long a random command stays
_MISS_PRICE = 2.5  # A distance from rest at the end of a try counts as if it lasted so many horizons.
_KEPT = 3
_SPANS = 8  # of the horizon. Tries that arrive in the same one, at the same turn, count as alike.


def output_slopes(plant: Plant, state: Array, sizes: Array) -> Array:
    """(outputs, states), for states of about some sizes."""
    seen = output_of(plant, state)
    moved = [plant.unwrapped(output_of(plant, state + nudge), seen) - seen for nudge in _NUDGE * np.diag(sizes)]
    return np.transpose(moved) / (_NUDGE * sizes)


def _nearest_rests(plant: Plant, rest: Array, states: Array, sizes: Array) -> Array:
    """For each state, the rest that is whole turns away from the plant's own and nearest to it."""
    turns = np.zeros(rest.size)
    for slopes, period in zip(output_slopes(plant, rest, sizes), plant.wrap_periods, strict=True):
        if period:
            turns[np.abs(slopes).argmax()] = period / np.abs(slopes).max()
    return rest + turns * np.round((states - rest) / np.where(turns, turns, np.inf))


def at_rest(plant: Plant, program: Shooting, now: Situation) -> Guess:
    """Already there, whatever the dynamics."""
    rest_u, rest_x = now.rests
    return _nearest_rests(plant, rest_x, now.state, program.state_sizes)[None], rest_u[None]


@lru_cache(maxsize=8)
def _random_signs(n_samples: int, n_inputs: int) -> Array:
    """(samples, tries, inputs). Each try switches about evenly, at a pace of its own."""
    rng = np.random.default_rng(0)
    holds = n_samples * np.exp(rng.uniform(np.log(_HOLDS[0]), np.log(_HOLDS[1]), (_TRIES, 1, 1)))
    lengths = holds * rng.uniform(0.6, 1.4, (_TRIES, n_inputs, round(2 / _HOLDS[0])))
    switches = np.cumsum(lengths, axis=2) - lengths[..., :1] * rng.random((_TRIES, n_inputs, 1))
    counts = (switches < np.arange(n_samples)[:, None, None, None]).sum(axis=3)
    return rng.choice((-1.0, 1.0), (_TRIES, n_inputs)) * (-1.0) ** counts


def _rolled_out(now: Situation, u: Array) -> Array:
    """The states after each sample, (samples, tries, states), with no dead time or load."""
    x, commands, d = arrays = [symbols(size) for size in (now.state.size, u.shape[2], now.disturbances.shape[1])]
    numbers = symbols(len(now.model.program.numbers))
    following = now.model.program([*x, *commands, *d], numbers, series=True)[: len(x)]
    routine = Routine.of([x, commands, [*d, *numbers]], {(len(arrays), i): value for i, value in enumerate(following)})
    constants = np.append(now.disturbances[0], now.model.program.numbers)[None]
    found = np.tile(now.state, (len(u) + 1, u.shape[1], 1))
    for before, given, after in zip(found, u, found[1:], strict=False):
        call_rows(routine.address, before, given, constants, after)
    return found[1:]


def swings(plant: Plant, program: Shooting, now: Situation) -> list[Guess]:
    """Of many random bang-bang commands, those that come near the rest soonest. Each ends with the rest."""
    rest_u, rest_x = now.rests
    n = program.horizon
    sizes = program.state_sizes
    u = np.clip(rest_u + _random_signs(n, rest_u.size) * program.commands, now.limits[0], now.limits[1])
    x = _rolled_out(now, u).transpose(1, 0, 2)
    u = u.transpose(1, 0, 2)
    rests = _nearest_rests(plant, rest_x, x, sizes)
    distances = np.nan_to_num((((x - rests) / sizes) ** 2).sum(axis=2), nan=np.inf)
    prices = np.cumsum(distances, axis=1) + _MISS_PRICE * n * np.sqrt(distances)
    arrivals = prices.argmin(axis=1)
    order = np.argsort(prices.min(axis=1), kind="stable")
    ways = np.column_stack([arrivals * _SPANS // n, rests[np.arange(_TRIES), arrivals]])
    found = []
    for place in order[np.sort(np.unique(ways[order], axis=0, return_index=True)[1])][:_KEPT]:
        arrival = arrivals[place]
        found.append(
            (np.vstack([x[place, : arrival + 1], rests[place, arrival]]), np.vstack([u[place, : arrival + 1], rest_u]))
        )
    return found


def followed(plant: Plant, program: Shooting, now: Situation, controller: Controller, band: float) -> Guess:
    """What a controller does, until its errors stay within a band."""
    running = controller.start()
    tracked = list(controller.named_channels.tracked)
    rest_u = now.rests[0]
    delay = now.model.delay
    x = now.state
    y = output_of(plant, x)
    states = []
    commands = list(now.sent[:delay])
    arrival = 0
    constants = named_values(plant)
    for k, (r, load, d) in enumerate(zip(now.r[:-1], now.load, now.disturbances, strict=False)):
        measured = constants | dict(zip(now.model.disturbances, d.tolist(), strict=True))
        commands.append(running.command(r[tracked], y, **{name: measured[name] for name in controller.measured}).copy())
        applied = rest_u + now.gain * (commands[k] + load - rest_u)
        x, y = (own.full()[:, 0] for own in program.sample(x, applied, d, now.model.program.numbers))
        states.append(x)
        if not np.abs(plant.unwrapped(y, r) - r)[tracked].max() < band:
            arrival = k + 1
    return np.array(states[: arrival + 1]), np.array(commands[delay:][: arrival + 1])
