"""What a plant forces on every controller: hidden unstable modes, undershoot, and noise in the output."""

import math
from collections.abc import Sequence

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import ImpossibleTaskError
from fuzzyctl.loop import Plant
from fuzzyctl.loop.plant_linearisation import first_alike, whole_system
from fuzzyctl.loop.state_space import MAX_STATES, blocks
from fuzzyctl.task.operating_points import Point
from fuzzyctl.task.specification import NOISY_BAND, Task

_GROWS = 1e-5  # in a sample. Rounding splits the poles of a double integrator by less.
_HIDDEN = 1e-8  # of the largest singular value


def _is_hidden(shifted: Array, links: Array) -> bool:
    """Hautus's test: whether [A - pole I, B] has lost rank. Each part is scaled, since they have other units."""
    columns = np.maximum(np.linalg.norm(links, axis=0), np.finfo(float).tiny)
    both = np.hstack([shifted / (np.linalg.norm(shifted) or 1.0), links / columns])
    return bool(np.linalg.svd(both, compute_uv=False)[-1] < _HIDDEN)


def check_modes(plant: Plant) -> None:
    """Refuse a plant with an unstable mode that its inputs cannot move, or that its outputs do not show."""
    from scipy.linalg import matrix_balance

    if not 0 < np.size(plant.initial_state()) <= MAX_STATES:
        return
    system = whole_system(plant)
    if not np.isfinite(system).all():
        return
    a, b, c, _ = blocks(system, plant.n_inputs)
    a, (scale, _) = matrix_balance(a, permute=False, separate=True)
    poles = np.linalg.eigvals(a)
    for pole in poles[np.abs(poles) > 1 + _GROWS]:
        shifted = a - pole * np.eye(len(a))
        mode = f"the plant has an unstable mode, which doubles every {plant.dt * np.log(2) / np.log(abs(pole)):.3g} s,"
        if _is_hidden(shifted, b / scale[:, None]):
            raise ImpossibleTaskError(f"{mode} that cannot be controlled: no input moves it. Add an actuator.")
        if _is_hidden(shifted.T, (c * scale).T):
            raise ImpossibleTaskError(f"{mode} that cannot be seen: no output shows it. Add a sensor.")


_OFF_CIRCLE = 1e-5  # Rounding moves a pole or a zero at 1 by less.
_FASTEST_ZERO = 1e3  # Beyond this, an inverse response is over long before the next sample.
_MOST_STATES = 300
_MIRRORED_ZERO = 100 * (2 / math.sqrt(math.e) - 1)  # percent: the undershoot of (1 - T s) / (1 + T s)^2


def _systems(points: Sequence[Point]) -> list[tuple[Array, Array, Array]]:
    """The (A, B, C) of each that does not have too many states."""
    plants = [point.plant for point in points]
    distinct = (plants[first] for first in dict.fromkeys(first_alike(plants)))
    return [blocks(plant.system, plant.n_inputs)[:3] for plant in distinct if len(plant.system) <= _MOST_STATES]


def _inverse_zero(a: Array, b: Array, c: Array) -> float:
    """The slowest real zero beyond 1, which stands for one in the right half-plane; inf if there is none."""
    from scipy.linalg import eigvals

    if b.shape[1] != len(c):  # A spare actuator can go round it.
        return math.inf
    b = b / np.maximum(np.linalg.norm(b, axis=0), np.finfo(float).tiny)
    c = c / np.maximum(np.linalg.norm(c, axis=1, keepdims=True), np.finfo(float).tiny)
    pencil = np.block([[a, b], [c, np.zeros((len(c), len(c)))]])
    zeros = eigvals(pencil, np.diag(np.arange(len(pencil)) < len(a)).astype(np.float64))
    real = zeros.real[np.isfinite(zeros) & (zeros.imag == 0)]
    return float(real[(real > 1 + _OFF_CIRCLE) & (real < _FASTEST_ZERO)].min(initial=math.inf))


def _own_undershoot(a: Array, b: Array, c: Array, n_samples: int) -> float:
    """Of a stable plant's response to a step of its only input, in percent."""
    final = (c @ np.linalg.solve(np.eye(len(a)) - a, b)).item()
    x = np.zeros_like(b)
    lowest = 0.0
    for _ in range(n_samples if final else 0):
        x = a @ x + b
        lowest = min(lowest, (c @ x).item() / final)
    return -100 * lowest


def forced_undershoot(points: Sequence[Point], tracked: list[int], n_samples: int) -> float:
    """The undershoot that is the plant's own, in percent of a step, where its zero in the right half-plane is slowest.

    That is 0 without such a zero, and else the inverse response to a step of the input. A plant that does not come to
    rest by itself, or has several inputs, gets that of the textbook's loop, which mirrors the zero.
    """
    systems = _systems(points)
    zeros = [_inverse_zero(a, b, c[tracked]) for a, b, c in systems]
    if min(zeros, default=math.inf) == math.inf:
        return 0.0
    a, b, c = systems[int(np.argmin(zeros))]
    if len(tracked) == 1 and np.abs(np.linalg.eigvals(a)).max() < 1 - _OFF_CIRCLE:
        return _own_undershoot(a, b, c[tracked], n_samples)
    return _MIRRORED_ZERO


def _least_noise_gain(a: Array, n_outputs: int) -> float:
    """The least RMS of the noisiest output, under white noise of RMS 1 at each sensor, in any loop that is stable.

    It follows from Bode's sensitivity integral, whose burden the outputs can at best share evenly.
    """
    poles = np.abs(np.linalg.eigvals(a))
    return math.sqrt(np.prod(poles[poles > 1 + _OFF_CIRCLE] ** 2) ** (1 / n_outputs) - 1)


def noise_warning(task: Task, points: Sequence[Point]) -> str:
    """A sentence if the noise exceeds the narrowest band, and else nothing. If no loop could filter it, an error."""
    sizes = [smallest for smallest, _ in task.distances]
    if not sizes or task.noise <= (band := float(task.bands(np.array(min(sizes))))):
        return ""
    cause = f"the noise of {task.noise:g} exceeds the band of {band:.3g}, within which the smallest step must settle"
    remedy = f"Set tolerance to about {NOISY_BAND * task.noise:.2g}, or ask for larger steps."
    # An output that is not tracked has no band, and could take the burden.
    gains = (_least_noise_gain(a, len(c)) for a, _, c in _systems(points) if len(task.track or c) == len(c))
    if NOISY_BAND * max(gains, default=0.0) * task.noise > band:
        raise ImpossibleTaskError(
            f"the task is impossible: {cause}, and the plant is unstable, so that no loop can filter it out. {remedy}"
        )
    return f"{cause}, so only a slow loop can stay there. {remedy}"
