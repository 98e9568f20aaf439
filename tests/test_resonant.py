"""The resonant drive, and design against its variants."""

import itertools

import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.loop import Filtered
from fuzzyctl.plants import HDDResonant

VARY = {"frequency": (-1, 0, 1), "damping": (-1, 0, 1), "residue": (0, 1)}


@pytest.mark.parametrize(("frequency", "main"), [(0, 4100), (1, 4202.5), (-1, 3895)])
def test_the_main_mode_is_the_benchmarks(frequency, main):
    hertz = np.abs(np.linalg.eigvals(np.array(HDDResonant(frequency=frequency).A))) / (2 * np.pi)
    assert np.abs(hertz - main).min() < 1e-6


@pytest.mark.slow
def test_pid_with_tuned_filters_and_its_student_settle_on_all_18_variants():
    task = fz.Task(steps=(1, 10), gain=(0.95, 1.05), duration=0.004, band=0, tolerance=0.1, vary=VARY, margin=0.3)
    pid = fz.tune(HDDResonant(), PID, task, notches=5, reference_filter=True, budget=3000).controller
    student = fz.distill(HDDResonant(), pid, task, max_rules=3, budget=4000, n_cases=20).controller
    for law in (pid, student):
        assert isinstance(law, Filtered)
        assert (len(law.reference), len(law.command)) == (1, 5)
        for values in itertools.product(*VARY.values()):
            plant = HDDResonant(**dict(zip(VARY, values, strict=True)))
            for trace in fz.simulate_batch(plant, law, [1.0, 10.0], 0.02, gains=[0.95, 1.05]):
                assert np.abs(trace.r - trace.y)[100:].max() < 0.1
