"""Unstable modes that no controller could reach."""

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis._plant_slopes import whole_system
from fuzzyctl.analysis._systems import MAX_STATES, blocks
from fuzzyctl.errors import ImpossibleTaskError
from fuzzyctl.loop import Plant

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
