"""Run saved rules as the policy of Gymnasium's own Pendulum-v1.

fuzzyctl run swing_up --out swing
python examples/gymnasium_pendulum.py swing/controllers/distilled.json
"""

import math
import sys

import gymnasium
import numpy as np

import fuzzyctl as fz

UPRIGHT = 0.05  # rad


def episodes(controller: fz.Controller, count: int) -> tuple[float, int]:
    """The mean cost, and how many episodes end upright."""
    environment = gymnasium.make("Pendulum-v1")
    cost = 0.0
    upright = 0
    for seed in range(count):
        (cosine, sine, speed), _ = environment.reset(seed=seed)
        running = controller.start()
        is_over = False
        while not is_over:
            torque = running.step(0.0, [math.atan2(sine, cosine), speed])
            (cosine, sine, speed), reward, _, is_over, _ = environment.step(np.array([torque]))
            cost -= float(reward)
        upright += abs(math.atan2(sine, cosine)) < UPRIGHT
    return cost / count, upright


if __name__ == "__main__":
    mean, upright = episodes(fz.load(sys.argv[1]), 1000)
    print(f"Upright in {upright} of 1000 episodes, at a mean cost of {mean:.1f}.")
