"""A new kind of case is one class, and a new goal or signal is one function; every consumer then takes them."""

from dataclasses import dataclass
from functools import cached_property

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.analysis import worst_case
from fuzzyctl.controllers import PID
from fuzzyctl.fuzzy import linear, trapmf
from fuzzyctl.loop.fuzzy_controller import SIGNALS
from fuzzyctl.task import Kind
from fuzzyctl.task.cases import Stimulus

LAG = control.tf(2, [5, 1])
PI = PID(2.0, 0.4, dt=0.1)


class LoadPulse(Stimulus):
    """A load that comes after one second, and goes after three."""

    kind = Kind.UPSET

    def load(self, cases, t):
        return cases.load[:, None] * ((t > 0.95) & (t < 2.95))


@dataclass(frozen=True, kw_only=True)
class TaskWithPulses(fz.Task):
    pulses: tuple

    @cached_property
    def stimuli(self):
        return (*super().stimuli, LoadPulse(self.pulses))


def peak_command(now, past):
    return past.peak(abs(now.u[0]))


def by_hand(law, step, load, gain):
    """y and u under a step and a pulse."""
    pole, running, y, rows = np.exp(-0.1 / 5), law.start(), 0.0, []
    for k in range(301):
        rows.append((y, running.step(step, y)))
        y = pole * y + (1 - pole) * 2 * gain * (rows[-1][1] + load * (10 <= k < 30))
    return np.transpose(rows)


def task_with(**more):
    return TaskWithPulses(steps=(0.1, 0.2), pulses=(1.0, 3.0), gain=(0.8, 1.2), duration=30, **more)


def test_a_new_kind_of_case_and_a_new_goal_are_scored_as_a_plain_loop_scores_them():
    score = fz.evaluate(LAG, PI, task_with(goals=[fz.Goal(peak_command)]), n_cases=12)
    assert len(score.of(Kind.UPSET)) == 6 and np.abs(score.of(Kind.UPSET).column("load")).min() >= 1
    for step, load, gain, peak, error in zip(
        *map(score.column, ("step", "load", "gain", "peak_command", "peak_error")), strict=True
    ):
        y, u = by_hand(PI, step, load, gain)
        assert (peak, error) == pytest.approx((np.abs(u).max(), np.abs(step - y).max()))


def test_they_reach_the_worst_case_the_sweep_the_proof_and_the_verdict():
    task = task_with(goals=[fz.Goal(peak_command, at_most=2.2)])
    case = worst_case(LAG, PI, task)
    assert case.kind is Kind.UPSET and abs(case.load) == pytest.approx(3) and "peak_command" in case.finding
    assert np.abs(case.trace(PI).u).max() == pytest.approx(np.abs(by_hand(PI, 0, case.load, case.gain)[1]).max())
    assert 0.5 < fz.sweep(LAG, PI, task, cases=200, jobs=1).pass_rate < 1
    assert not fz.assess(LAG, PI, task, n_cases=8).passed
    assert "does not cover cases of your own" in fz.prove(LAG, PI, task_with()).reason


def test_the_tuner_meets_the_new_goal_in_the_new_cases():
    tasks = task_with(), task_with(goals=[fz.Goal(peak_command, at_most=3.6)])
    free, held = (fz.tune(LAG, PID, task, dt=0.1, budget=3000).controller for task in tasks)
    assert np.abs(by_hand(held, 0, 3.0, 1.2)[1]).max() <= 3.6 < np.abs(by_hand(free, 0, 3.0, 1.2)[1]).max()


def acceleration(tick):
    speed = tick.keep("speed", tick.keep("last", tick.y[0]) - tick.recall("last", start=tick.y[0]))
    return speed - tick.recall("speed")


def test_a_new_signal_runs_linearises_proves_and_exports(monkeypatch, tmp_path):
    monkeypatch.setitem(SIGNALS, "ddy", acceleration)
    inputs = [fz.Variable(name, (-9, 9), {"all": trapmf(-99, -98, 98, 99)}) for name in ("e", "ddy")]
    rules = fz.Sugeno(inputs, [fz.Variable("u", (-9, 9), {"law": linear([2.0, -3.0])})], ["if e is all then u is law"])
    law = fz.FuzzyController(rules, ki=0.4, dt=0.1)
    z = control.tf([1, 0], 1, 0.1)
    on_error = 2 + 0.04 * z / (z - 1)
    on_output = on_error + 3 * (1 - 1 / z) ** 2
    sampled = control.c2d(LAG, 0.1)
    trace = fz.simulate(LAG, law, 1.0, 10)
    expected = control.forced_response(on_error * control.feedback(sampled, on_output), trace.t, trace.r).outputs
    np.testing.assert_allclose(trace.y, expected, atol=1e-6)
    assert fz.margins(LAG, law).phase == pytest.approx(control.margin(sampled * on_output)[1], abs=0.1)
    assert fz.prove(LAG, law, fz.Task(steps=(1, 2), duration=20)).status == "proved"
    fz.save(law, tmp_path / "law.c")
    assert "speed" in (tmp_path / "law.c").read_text()
