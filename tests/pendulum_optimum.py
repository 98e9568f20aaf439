"""The least cost of Gymnasium's pendulum from any start, by dynamic programming on a grid."""

from functools import cache

import numpy as np
from scipy.ndimage import map_coordinates

ANGLES = np.linspace(-np.pi, np.pi, 361)
SPEEDS = np.linspace(-8, 8, 241)


def _places(angle, speed):
    return [(angle + np.pi) % (2 * np.pi) / (ANGLES[1] - ANGLES[0]), (speed + 8) / (SPEEDS[1] - SPEEDS[0])]


@cache
def _values():
    angle, speed = np.meshgrid(ANGLES, SPEEDS, indexing="ij")
    moves = []
    for torque in (-2, -0.7, 0, 0.7, 2):
        faster = np.clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
        moves.append((angle**2 + 0.1 * speed**2 + 0.001 * torque**2, np.array(_places(angle + 0.05 * faster, faster))))
    values = np.zeros(angle.shape)
    for _ in range(100):
        values = np.min([cost + map_coordinates(values, to, order=1, mode="nearest") for cost, to in moves], axis=0)
    return values


def optimum(angle, speed):
    return map_coordinates(_values(), _places(np.asarray(angle), np.asarray(speed)), order=1, mode="nearest")
