"""Disturbances by name, measured signals and feedforward, against plain loops."""

import math
from dataclasses import dataclass
from functools import cached_property

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID, Feedforward, Filtered, GainTable
from fuzzyctl.fuzzy import linear
from fuzzyctl.loop import LinearPlant, compiled, notch, trim

DT = 0.1
N = 80
T = np.arange(N) * DT
SUPPLY = np.where(T < 1, 18.0, 30.0) + np.maximum(T - 5, 0)


@dataclass(frozen=True)
class Converter(fz.ODEPlant):
    vin: float = 24.0

    n_states = 1

    def derivative(self, x, u):
        return [self.vin * u[0] - x[0]]

    def output(self, x):
        return x[0]


@dataclass(frozen=True)
class Deriving(Converter):
    def __post_init__(self):
        super().__post_init__()
        object.__setattr__(self, "half", self.vin / 2)

    def derivative(self, x, u):
        return [2 * self.half * u[0] - x[0]]


@dataclass(frozen=True)
class Caching(Deriving):
    __post_init__ = Converter.__post_init__

    @cached_property
    def half(self):
        return self.vin / 2


@dataclass(frozen=True)
class Compiled(fz.Plant):
    vin: float = 24.0

    n_states = 1

    def parameters(self):
        return np.array([math.exp(-self.dt), self.vin, 1.0])

    def output(self, x):
        return x[0]

    @staticmethod
    @compiled
    def kernel(p, x, u, y):
        x[0] = y[0] = p[0] * x[0] + (1 - p[0]) * p[1] * p[2] * u[0]
        return 0


@dataclass(frozen=True)
class CompiledDeriving(Compiled):
    def parameters(self):
        return np.array([math.exp(-self.dt), self.vin / 2, 2.0])


def as_nlsys(**settings):
    system = control.nlsys(
        lambda t, x, u, params: params["vin"] * u - x, None, inputs=1, outputs=1, states=1, params={"vin": 24.0}
    )
    return fz.loop.nlsys.ControlPlant.from_control(system, **settings)


KINDS = [Converter, Deriving, Caching, Compiled, CompiledDeriving, as_nlsys]
TABLES = [GainTable("vin", [18, 24, 30], [4 / 3, 1, 0.8]), GainTable("r", [6, 18], [0.5, 1.5])]
FEEDFORWARD = Feedforward("vin", -1 / 48, 24.0, lead=0.3, lag=0.1, tables=TABLES)
LAW = Filtered(PID(0.05, 0.05, bias=0.5, origin=12.0, dt=DT, limits=(0, 1)), feedforward=[FEEDFORWARD])


def converter(kind):
    return trim(kind(dt=DT, delay=DT, input_limits=(0, 1)), output=12.0)


def plain_loop(law, supply):
    running, v, waiting, found = law.start(12 / supply[0]), 12.0, 12 / supply[0], []
    for vin in supply:
        u = running.step(12.0, v, vin=vin)
        found.append((v, u))
        v, waiting = math.exp(-DT) * v - math.expm1(-DT) * vin * waiting, u
    return np.transpose(found)


@pytest.mark.parametrize("timing", [None, fz.Timing()])
@pytest.mark.parametrize("kind", KINDS)
def test_a_field_or_a_parameter_changes_during_a_run_that_starts_at_rest_for_its_first_value(kind, timing):
    trace = fz.simulate(converter(kind), LAW, np.full(N, 12.0), disturbance={"vin": SUPPLY}, timing=timing)
    np.testing.assert_allclose([trace.y, trace.u], plain_loop(LAW, SUPPLY), atol=1e-6)
    assert np.ptp(trace.y[:10]) < 1e-7 < 0.5 < np.ptp(trace.y)
    np.testing.assert_array_equal(trace.to_frame()["d_vin"], SUPPLY)


def test_each_run_of_a_batch_starts_at_its_own_values():
    runs = [{"vin": 18.0}, {"vin": 18.0}, 0.0, {"vin": fz.Step(20.0, at=1.0, initial=30.0)}]
    traces = fz.simulate_batch(converter(Compiled), LAW, [12.0] * 4, 3.0, disturbances=runs)
    np.testing.assert_allclose([trace.u[0] for trace in traces], [12 / 18, 12 / 18, 0.5, 0.4])


@pytest.mark.parametrize("timing", [None, fz.Timing()])
def test_an_input_that_is_a_disturbance_is_no_actuator_and_keeps_its_dead_time(timing):
    system = control.ss([[-1, 0], [0, -2]], [[0, 2], [3, 0]], [[1, 1]], 0, inputs=["feed", "steam"], outputs=["y"])
    plant = LinearPlant.from_control(system, dt=DT, delay=3 * DT, input_limits=((-9, 9), (-4, 4)))
    law = Filtered(PID(0.3, 0.3, dt=DT), feedforward=[Feedforward("feed", -0.75, lead=1.0, lag=0.5)])
    feed = np.where(T < 1, 1.0, 2.0)
    trace = fz.simulate(plant, law, np.zeros(N), disturbance={"feed": feed}, timing=timing)
    sampled = system.sample(DT)
    x, line, running, expected = np.array([-1.5, 1.5]), [[1.0, -0.75]] * 3, law.start(-0.75), []
    for value in feed:
        expected.append(x.sum())
        line.append([value, running.step(0.0, x.sum(), feed=value)])
        x = sampled.A @ x + sampled.B @ line.pop(0)
    np.testing.assert_allclose(trace.y, expected, atol=1e-7)
    assert fz.margins(plant, law).disk == pytest.approx(
        fz.margins(plant.from_control(system[:, 1], dt=DT, delay=0.3), law.controller).disk
    )


def test_feedforward_is_the_lead_lag_that_python_control_gives():
    law = Filtered(PID(0.0, dt=DT), feedforward=[Feedforward("w", 2.0, 1.0, lead=0.7, lag=0.3)])
    w = 1 + np.append(0, np.random.default_rng(0).normal(size=N - 1))
    running = law.start()
    lead_lag = control.tf([1.4, 2], [0.3, 1]).sample(DT, method="backward_diff")
    expected = control.forced_response(lead_lag, T, w - 1).outputs
    np.testing.assert_allclose([running.step(0.0, 0.0, w=value) for value in w], expected, atol=1e-12)


def test_with_no_command_to_take_over_the_first_is_the_bias_and_the_feedforward():
    assert LAW.start().step(12.0, 12.0, vin=18.0) == pytest.approx(12 / 18)
    assert LAW.start(0.3).step(12.0, 12.0, vin=18.0) == pytest.approx(0.3)


def test_the_integral_does_not_wind_up_while_feedforward_holds_the_command_at_a_limit():
    law = Filtered(PID(0.1, 1.0, dt=DT, limits=(0, 1)), feedforward=[Feedforward("w", 1.0)])
    running = law.start()
    assert {running.step(1.0, 0.0, w=2.0) for _ in range(200)} == {1.0}
    assert running.step(0.0, 0.0, w=0.4) == pytest.approx(0.4)


def test_manual_hands_back_without_a_bump_whatever_the_disturbance_did():
    running = Filtered(LAW.controller, [notch(2.0)], feedforward=LAW.feedforward).start()
    for vin in [*np.linspace(18, 30, 50), *[30.0] * 200]:
        running.follow(12.0, 12.0, 0.7, vin=vin)
    assert running.step(12.0, 12.0, vin=30.0) == pytest.approx(0.7)


def test_a_measured_signal_that_fails_gives_the_safe_command_and_one_that_is_missing_an_error():
    running = LAW.replace(safe_command=0.1).start()
    with pytest.warns(fz.errors.SignalWarning):
        assert running.step(12.0, 12.0, vin=math.nan) == 0.1
    with pytest.raises(fz.FuzzyctlError, match=r"'vin' is missing.*step\(r, y, vin=\.\.\.\)"):
        running.step(12.0, 12.0, vim=24.0)


def test_rules_and_plain_python_read_a_measured_signal_by_its_name():
    @dataclass(frozen=True, kw_only=True)
    class Dividing(fz.Controller):
        measured: tuple[str, ...] = ("vin",)

        def step(self, x, r, y, vin):
            return x, r / vin

    trace = fz.simulate(converter(Compiled), Dividing(dt=DT), np.full(N, 12.0), disturbance={"vin": SUPPLY})
    np.testing.assert_allclose(trace.u, 12 / SUPPLY)
    supply = fz.Variable.triangles("vin", (18, 30), ["low", "high"])
    u = fz.Variable("u", (0, 1), {"low": linear([0, 3]), "high": linear([0, 1])})
    rules = ["if vin is low then u is low", "if vin is high then u is high"]
    law = fz.FuzzyController(fz.Sugeno([supply, fz.Variable("e", (-9, 9))], [u], rules), dt=DT, measured="vin")
    assert [law.start().step(1.0, 0.0, vin=vin) for vin in (18, 24, 30)] == pytest.approx([3, 2, 1])


def test_feedforward_is_saved_and_loaded(tmp_path):
    fz.save(LAW, tmp_path / "law.json")
    assert fz.load(tmp_path / "law.json") == LAW


def test_bad_names_are_refused():
    with pytest.raises(fz.FuzzyctlError, match=r"unknown disturbance of Converter, 'vim'.*Did you mean 'vin'"):
        fz.simulate(converter(Converter), LAW.controller, 12.0, 1.0, disturbance={"vim": 1.0})
    with pytest.raises(fz.FuzzyctlError, match="'vin'"):
        fz.simulate(control.tf(1, [1, 1]), LAW, 12.0, 1.0)
    with pytest.raises(fz.FuzzyctlError, match="cannot be named 'r'"):
        PID(1.0, dt=DT, measured="r")
