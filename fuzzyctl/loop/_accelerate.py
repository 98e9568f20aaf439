"""Turn a plant in plain Python into a compiled one, by recording its arithmetic."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import is_jitted, register_jitable

from fuzzyctl._jit import Array, compiled, index, inner
from fuzzyctl.loop._contracts import Plant, limit_rows, split_delay
from fuzzyctl.loop._engine import plant_kernel
from fuzzyctl.loop._nonlinear import WORK_PER_STATE, ODEPlant, integrator
from fuzzyctl.loop._open import respond
from fuzzyctl.loop._tape import lenient_names, play, record

_N, _SIZE, _REGISTERS, _DT, _LATE, _SHORTEST, _OUTPUT_TAPE, _TAPE = range(8)  # _SHORTEST is 0 for a discrete plant


@inner
def _run(context: tuple[Array, Array], x: Array, u: Array, out: Array) -> None:
    tape, registers = context
    for i in range(x.size):
        registers[i] = x[i]
    for i in range(u.size):
        registers[x.size + i] = u[i]
    play(tape, registers, out)


_integrate = register_jitable(integrator(_run))


@dataclass(frozen=True, eq=False)
class RecordedPlant(Plant):
    """Behaves as `source`, from the tapes in `program`."""

    source: Plant
    program: Any

    fractional_delay = True

    @property
    def n_states(self) -> int:
        return int(self.program[_SIZE])

    @property
    def work_size(self) -> int:
        return int(self.program[_REGISTERS] + WORK_PER_STATE * self.program[_N])

    @property
    def n_inputs(self) -> int:
        return self.source.n_inputs

    @property
    def n_outputs(self) -> int:
        return self.source.n_outputs

    def initial_state(self) -> Array:
        return np.ravel(self.source.initial_state())

    def rest_input(self) -> Array:
        return self.source.rest_input()

    def output(self, x: Array) -> Any:
        return self.source.output(x[: int(self.program[_N])])

    @property
    def is_continuous(self) -> bool:
        return self.source.is_continuous

    def flow(self, x: Array, u: Array, time: float) -> Array:
        if not isinstance(self.source, ODEPlant):
            return self.source.flow(x, u, time)
        p, state = self.program.copy(), np.zeros(self.n_states + self.work_size)
        p[_DT], p[_LATE], state[: len(x)] = time, 0.0, x
        self.kernel(p, state, np.array(u, dtype=np.float64), np.empty(self.n_outputs))
        return state[: self.n_states]

    def minimum_time(self, steps: Array) -> Array | None:
        return self.source.minimum_time(steps)

    def parameters(self) -> Array:
        return np.asarray(self.program)

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        n, size = index(p[_N]), index(p[_SIZE])
        own, registers, work = x[:n], x[size : size + index(p[_REGISTERS])], x[size + index(p[_REGISTERS]) :]
        if p[_SHORTEST] == 0.0:
            _run((p[_TAPE:], registers), own, u, own)
        else:
            _integrate((p[_TAPE:], registers), own, x[n:size], p[_LATE], p[_SHORTEST], work)
            _integrate((p[_TAPE:], registers), own, u, p[_DT] - p[_LATE], p[_SHORTEST], work)
            for i in range(size - n):
                x[n + i] = u[i]
        _run((p[index(p[_OUTPUT_TAPE]) :], registers), own, u[:0], y)
        return 0


def _recorded(plant: Plant) -> RecordedPlant:
    size = np.size(plant.initial_state())
    if isinstance(plant, ODEPlant):
        n, law, shortest = plant.n_states, plant.derivative, plant.dt / plant.max_substeps
    else:
        n, law, shortest = size, plant.step, 0.0
    system = getattr(plant, "system", None)
    with lenient_names([law, plant.output] if system is None else [system.updfcn, system.outfcn]):
        dynamics, first = record(lambda values: law(values[:n], values[n:]), n + plant.n_inputs, n)
        output, second = record(plant.output, n, plant.n_outputs)
    late = split_delay(plant.delay, plant.dt)[1]
    head = [n, size, max(first, second), plant.dt, late, shortest, _TAPE + dynamics.size]
    program = np.concatenate([head, dynamics, output])
    return RecordedPlant(plant, program, dt=plant.dt, input_limits=plant.input_limits, delay=plant.delay)


def accelerated(plant: Plant) -> Plant:
    """A compiled plant that does the same arithmetic as one in plain Python, or else the plant itself.

    Recording follows arithmetic, comparisons, `if`, and the common functions of `math` and numpy. The copy is used
    only if it matches the original on a test run. Where Python would raise a domain error, it gives NaN.
    """
    if is_jitted(plant_kernel(plant)):
        return plant
    try:
        with warnings.catch_warnings(action="ignore"):
            fast = _recorded(plant)
    except Exception:  # Whatever the user's code does with a stand-in, the plain plant still works.
        return plant
    low, high = limit_rows(plant.input_limits, plant.n_inputs).T
    reach = np.where(np.isfinite(high - low), 0.05 * (high - low), 0.05)
    u = plant.rest_input() + reach * np.random.default_rng(0).uniform(-1, 1, (20, plant.n_inputs))
    bare = plant.delay - split_delay(plant.delay, plant.dt)[1]
    u = np.resize(u, (20 + round(bare / plant.dt), plant.n_inputs))
    expected, found = respond(plant, u), respond(fast, u)
    tolerance = 1e-6 * np.nanmax(np.abs(expected - expected[0]))
    return fast if np.allclose(found, expected, rtol=1e-12, atol=tolerance, equal_nan=True) else plant
