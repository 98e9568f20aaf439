from dataclasses import dataclass

import control
import numpy as np
import pytest
from samples import controllers
from sklearn.cluster import KMeans

import fuzzyctl as fz
from fuzzyctl.cluster import FCM, Subtractive
from fuzzyctl.controllers import PID
from fuzzyctl.design import SearchSpace
from fuzzyctl.loop import LinearPlant, compiled
from fuzzyctl.plants import HDDServo
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem


def test_cases_cover_the_task(envelope):
    cases = Problem(HDDServo(), envelope).draw(300, np.random.default_rng(0), Stream.HELD_OUT)
    assert np.histogram(np.abs(cases.step), [0.5, 5, 50, 500])[0].tolist() == [100, 100, 100]
    assert (cases.step > 0).sum() == 150
    assert 0.9 <= cases.gain.min() < 0.901 and 1.099 < cases.gain.max() <= 1.1


def test_design_never_sees_the_held_out_cases(envelope, monkeypatch):
    held_out, drawn, draw = fz.evaluate(HDDServo(), controllers()["pid"], envelope).column("step"), [], Problem.signals
    monkeypatch.setattr(Problem, "signals", lambda self, cases, *more: drawn.append(cases) or draw(self, cases, *more))
    fz.tune(HDDServo(), PID, envelope, budget=1000)
    assert drawn and not np.isin(held_out, np.concatenate([cases.step for cases in drawn])).any()


def test_bang_bang_time():
    steps = np.array([0.5, -8.0, 9.0, 500.0])
    expected = np.maximum(2, np.ceil(2 * np.sqrt(np.abs(steps) / (3 * 1.664**2)))) * 0.25e-3
    np.testing.assert_array_equal(HDDServo().minimum_time(steps), expected)


def test_tuning_depends_on_the_seed_and_not_on_the_cores(envelope, monkeypatch):
    def tuned(threads, seed):
        monkeypatch.setenv("FUZZYCTL_THREADS", threads)
        return fz.tune(HDDServo(), PID, envelope, seed=seed, budget=500).controller

    assert tuned("1", 0) == tuned("3", 0) != tuned("3", 1)


@pytest.mark.slow
def test_a_plain_python_controller_is_tuned_to_the_known_optimum():
    @dataclass(frozen=True)
    class Proportional(fz.Controller):
        gain: float

        def step(self, x, r, y):
            return x, self.gain * (r - y)

    integrator, task = control.tf(0.25, [1, -1], 1.0), fz.Task(steps=(1, 1), directions=(1,), duration=15, band=0.005)
    space = SearchSpace([0.0], lambda theta: Proportional(np.exp(theta[0]), dt=1.0))
    assert fz.tune(integrator, space, task, budget=1000).controller.gain == pytest.approx(4, rel=0.01)  # deadbeat


def test_a_controller_with_its_own_kernel_is_tuned_to_the_margin():
    @dataclass(frozen=True)
    class Integral(fz.Controller):
        gain: float
        n_states = 1

        def parameters(self):
            return np.array([self.gain])

        @staticmethod
        @compiled
        def kernel(p, x, ry, u):
            x[0] = u[0] = x[0] + p[0] * (ry[0] - ry[1])
            return 0

    # L = gain / (z - 1), whose disk margin is least at half the sampling rate.
    task = fz.Task(steps=(1, 1), directions=(1,), duration=30, margin=1.2)
    space = SearchSpace([-2.0], lambda theta: Integral(np.exp(theta[0]), dt=1.0))
    tuned = fz.tune(control.tf(1, [1, 0], 1.0), space, task, budget=1000)
    gain = tuned.controller.gain
    assert tuned.disk == pytest.approx(2 * (2 - gain) / (2 + gain), rel=1e-6) == pytest.approx(1.2, rel=0.02)


def test_distillation_works_on_another_plant():
    motor = LinearPlant.from_control(control.tf(-20, [0.2, 1, 0]), dt=0.02, input_limits=(-12, 12))
    task = fz.Task(steps=(0.5, 40), gain=(0.9, 1.1), duration=1.5)
    teacher = fz.tune(motor, PID, task, budget=2000).controller
    done = fz.distill(motor, teacher, task, max_rules=6, budget=6000)
    assert done.controller.system.n_rules <= 6 and done.scores["refined"].all_settled
    assert done.scores["refined"].settling_ratio < 0.9 * done.scores["teacher"].settling_ratio
    assert done.controller.start().step(3.0, 3.0) == 0


@pytest.mark.parametrize("clusterer", [FCM(2), Subtractive(0.2), KMeans(3)], ids=lambda model: type(model).__name__)
def test_distillation_takes_any_clusterer(envelope, clusterer):
    done = fz.distill(HDDServo(), controllers()["pd_flc"], envelope, clusterer=clusterer, budget=300, n_cases=50)
    assert done.initial_rules.labels.max() + 1 == {"FCM": 2, "Subtractive": 6, "KMeans": 3}[type(clusterer).__name__]
    assert done.scores["refined"].all_settled


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": (5, 1)}, "lower one first"),
        ({"steps": (0, 1)}, "smallest of steps"),
        ({"gain": (0.9, np.nan)}, "gain must be two finite numbers"),
        ({"band": 2}, "fraction of the step"),
        ({"duration": 0}, "duration must be greater than 0"),
    ],
)
def test_bad_tasks(changes, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        fz.Task(**{"steps": (1, 2), "duration": 1} | changes)
