"""Loops with several sensors and actuators: plants, laws, margins, and the ways out of the library."""

import subprocess
from dataclasses import dataclass

import control
import fmpy
import numpy as np
import pytest
from conftest import program
from coupled import CART, CART_TASK, DELAYS, GAINS, LAGS, blt, cascade, random_loop, two_rules, wood_berry
from firmware import SANITIZE, STRICT
from fmpy.fmi2 import FMU2Slave
from fmpy.validation import validate_fmu

import fuzzyctl as fz
from fuzzyctl.controllers import PID, Filtered, FuzzyController, MultiFuzzyController, MultiPID
from fuzzyctl.errors import SignalWarning
from fuzzyctl.fuzzy import linear, trapmf
from fuzzyctl.loop import LinearPlant, lowpass, notch, respond, trim
from fuzzyctl.loop.parts import MultiLaw
from fuzzyctl.loop.simulation import as_plant
from fuzzyctl.plants import CartPole, QuadrupleTank

LIMITS = ((-0.3, 0.25), (-0.1, 0.12))
FILTERS = [notch(0.6)], [lowpass(0.2)]
LOOPS = {
    "rules": lambda: (wood_berry(), two_rules(limits=LIMITS, rate_limits=(-0.2, 0.3)), [1.0, -0.4], 60),
    "blt": lambda: (wood_berry(), blt(limits=LIMITS), [0.0, 1.0], 60),
    "cascade": lambda: (CartPole(), cascade(), 2.0, 4),
    "filtered": lambda: (wood_berry(), Filtered(two_rules(limits=LIMITS, tf=0.7), *FILTERS), [1.0, -0.4], 60),
}


@pytest.mark.parametrize("dt", [0.5, 0.3, 2.2])
@pytest.mark.parametrize("column", [0, 1])
def test_each_path_has_its_own_dead_time_exactly(dt, column):
    t = np.arange(60)[:, None] * dt
    expected = GAINS[:, column] * (1 - np.exp(-np.maximum(t - DELAYS[:, column], 0) / LAGS[:, column]))
    np.testing.assert_allclose(respond(wood_berry(dt), np.tile(np.eye(2)[column], (60, 1))), expected, atol=1e-11)


def test_a_path_with_no_lag_is_a_pure_dead_time():
    plant = LinearPlant.from_control(control.tf([[[2.0], [1.0]]], [[[1.0], [1.0, 1.0]]]), dt=1, delay=[[2.5, 0]])
    assert respond(plant, np.tile([1.0, 0.0], (6, 1))).tolist() == [0, 0, 0, 2, 2, 2]


def test_an_unstable_mode_that_two_transfer_functions_share_is_one_mode():
    shared = [1.0, 0.18, -31.2, -4.45, 0.0]
    plant = LinearPlant.from_control(control.tf([[[1.8, 0, -44.5]], [[-4.5, 0, 0]]], [[shared], [shared]]), dt=0.02)
    assert plant.n_states == 4 and fz.margins(plant, cascade()).stable


def test_the_cart_pole_has_the_tutorials_linearisation():
    a = [[0, 1, 0, 0], [0, -0.1818, -2.6727, 0], [0, 0, 0, 1], [0, 0.4545, 31.1818, 0]]  # with the angle turned round
    theirs = LinearPlant(a, [0, 1.8182, 0, -4.5455], [[1, 0, 0, 0], [0, 0, 1, 0]], dt=0.02)
    push = np.full(25, 1e-3)
    np.testing.assert_allclose(respond(CartPole(), push), respond(theirs, push), rtol=4e-3)


@pytest.mark.parametrize(
    ("settings", "levels", "zeros"),
    [
        ({}, (12.4, 12.7), (-0.060, -0.018)),
        ({"pumps": (3.14, 3.29), "splits": (0.43, 0.34), "u0": (3.15, 3.15)}, (12.6, 13.0), (-0.057, 0.013)),
    ],
)
def test_the_quadruple_tank_has_the_papers_levels_and_zeros(settings, levels, zeros):
    plant = QuadrupleTank(**settings)
    system = control.nlsys(lambda t, x, u, p: plant.derivative(x, u), lambda t, x, u, p: x[:2], states=4, inputs=2)
    np.testing.assert_allclose(plant.initial_state()[:2], levels, rtol=0.02)
    np.testing.assert_allclose(plant.derivative(plant.initial_state(), plant.rest_input()), 0, atol=1e-14)
    found = system.linearize(plant.initial_state(), plant.rest_input()).zeros()
    np.testing.assert_allclose(np.sort(found.real), zeros, atol=0.002)


def test_a_plant_rests_at_given_outputs_or_inputs():
    moved = trim(QuadrupleTank(), output=[5.0, 6.0])
    np.testing.assert_allclose(respond(moved, np.tile(moved.u0, (50, 1))), [[5.0, 6.0]] * 50, atol=1e-8)
    np.testing.assert_allclose(trim(QuadrupleTank(), input=moved.u0).x0, moved.x0, rtol=1e-8)
    assert trim(CartPole(), output=2.0, track=["position"]).x0 == pytest.approx((2, 0, 0, 0), abs=1e-9)


def test_loops_side_by_side_are_each_a_pid():
    pids = [PID(0.4, 0.05, 0.1, 0.3, b=0.7, c=0.2, dt=0.5), PID(-0.1, -0.01, dt=0.5)]
    names = {"output_names": ("a", "b"), "input_names": ("p", "q"), "bias": (0.1, 0.0), "origin": (2.0, -1.0)}
    together = MultiPID((("b",), ("a",)), pids, dt=0.5, limits=LIMITS, **names).start()
    first = pids[0].replace(limits=LIMITS[0], bias=0.1, origin=-1.0).start()
    second = pids[1].replace(limits=LIMITS[1], origin=2.0).start()
    for r, y in np.random.default_rng(0).normal([2, -1], 1, (200, 2, 2)):
        np.testing.assert_allclose(together.step(r, y), [first.step(r[1], y[1]), second.step(r[0], y[0])], atol=1e-12)


def test_the_rules_read_the_signals_that_their_variables_name():
    running = two_rules().start()
    running.step([0.0, 0.0], [0.0, 0.0])
    first, second = running.step([0.1, 0.2], [0.0, 0.0]), running.step([0.1, 0.2], [0.05, 0.0])
    assert first == pytest.approx([0.025 - 0.02 - 0.02 + 0.002 - 0.0008, 0.005 - 0.024 - 0.002 - 0.0012])
    assert second[1] == pytest.approx(0.0025 - 0.024 + 0.1 * -0.019 - 0.002 - 0.0012 - 0.0014)


@pytest.mark.parametrize("name", LOOPS)
def test_a_running_controller_and_the_event_engine_repeat_the_simulation(name):
    plant, law, target, duration = LOOPS[name]()
    trace, running = fz.simulate(plant, law, target, duration), law.start()
    np.testing.assert_allclose([running.step(*ry) for ry in zip(trace.r, trace.y, strict=True)], trace.u, atol=1e-12)
    np.testing.assert_allclose(fz.simulate(plant, law, target, duration, timing=fz.Timing()).y, trace.y, atol=1e-7)


def test_a_late_command_in_the_event_engine_is_more_dead_time_on_every_path():
    late = fz.simulate(wood_berry(), blt(), [1.0, 0.0], 60, timing=fz.Timing(computation_delay=0.2))
    np.testing.assert_allclose(late.y, fz.simulate(wood_berry(delay=DELAYS + 0.2), blt(), [1.0, 0.0], 60).y, atol=1e-9)


def test_the_integrals_of_blts_errors_follow_from_its_gains():
    for target in np.eye(2):
        run, rates = fz.simulate(wood_berry(), blt(), target, 1500), [pid.ki for pid in blt().loops]
        np.testing.assert_allclose((run.r - run.y).sum(axis=0) * 0.5, np.linalg.solve(GAINS, target) / rates, rtol=1e-6)


def test_a_case_has_settled_when_every_tracked_output_has():
    task = fz.Task(steps=(1, 1), directions=(1,), duration=300)
    score = fz.evaluate(wood_berry(), blt(), task, n_cases=4)
    for case, moved in enumerate(score.column("output")):
        run = fz.simulate(wood_berry(), blt(), np.eye(2)[moved], 300)
        errors = np.abs(run.r - run.y)
        assert score.column("settling_time")[case] == run.t[np.flatnonzero(errors.max(axis=1) >= 0.02)[-1] + 1]
        assert score.column("iae")[case] == pytest.approx(sum(run.metrics(output=i).iae for i in (0, 1)))
        assert score.column("overshoot")[case] == pytest.approx(run.metrics(output=moved).overshoot)
        assert score.column("interaction")[case] == pytest.approx(100 * errors[:, 1 - moved].max())
    assert set(score.column("output")) == {0, 1}


def test_a_bound_is_on_the_output_that_it_names():
    tight = fz.Task(steps=(2, 2), duration=7, track="position", bounds={"angle": (-0.1, 0.1), "position": (-3, 3)})
    assert [goal.name for goal in fz.evaluate(CartPole(), cascade(), tight, n_cases=4).missed] == ["bounds_angle"]
    assert not fz.evaluate(CartPole(), cascade(), CART_TASK, n_cases=20).missed


def test_a_sweep_counts_cases_on_every_channel_and_replays_them():
    task = fz.Task(steps=(0.5, 1), upsets=(0.01, 0.02), duration=300)
    swept = fz.sweep(wood_berry(), blt(), task, spec=fz.Spec(overshoot=5), cases=200)
    cases = [swept.plan.case(index) for index in range(200)]
    assert swept.settled == 200  # Only a step at the top overshoots.
    assert swept.passed == sum(not (case["step"] and case["output"] == 0) for case in cases)
    worst = swept.worst[0]
    assert swept.replay(worst["index"]).metrics(output=0).overshoot == pytest.approx(worst["overshoot"])


@pytest.mark.parametrize("name", ["rules", "blt"])
def test_taking_over_and_retuning_make_no_jump(name):
    law, at = LOOPS[name]()[1], [0.3, -0.2]
    running, unchanged = law.start(u=[0.1, -0.05]), law.start(u=[0.1, -0.05])
    np.testing.assert_allclose([running.step(at, at), unchanged.step(at, at)], [[0.1, -0.05]] * 2, atol=1e-14)
    running.retune(blt(limits=LIMITS).replace(bias=(0.2, 0.0)))
    np.testing.assert_allclose(running.step([0.4, 0], at), unchanged.step([0.4, 0], at), atol=1e-14)


def scheduled_pid_rules(suffixes):
    """For each channel, the same PID on it alone, whose gains rise with its reference."""
    sets = {"low": trapmf(-9, -9, -1, 1), "high": trapmf(-1, 1, 9, 9)}
    inputs, outputs, rules = [], [], []
    for place, x in enumerate(suffixes):
        inputs += [fz.Variable(kind + x, (-9, 9)) for kind in ("e", "de", "u_prev", "dr", "y")]
        inputs.append(fz.Variable(f"r{x}", (-9, 9), sets))
        for output, gains in (("u", [0.2, 0.5, 0.3, 0.1, 0.01, 0]), ("du", [0.02, 0, 0, 0, 0, 0])):
            row = np.kron(np.eye(len(suffixes))[place], gains)
            outputs.append(fz.Variable(output + x, (-1, 1), {"low": linear(row), "high": linear(2 * row)}))
        rules += [f"if r{x} is {name} then u{x} is {name} and du{x} is {name}" for name in sets]
    return fz.Sugeno(inputs, outputs, rules, outside="extend")


def test_each_channel_has_the_signals_filters_and_anti_windup_of_a_siso_controller():
    names = {"output_names": ("a", "b"), "input_names": ("a", "b")}
    both = MultiFuzzyController(scheduled_pid_rules(["_a", "_b"]), 0.1 * np.eye(2), dt=0.5, tf=0.7, **names)
    running = Filtered(both.replace(limits=LIMITS), *FILTERS).start(u=[0.1, -0.05])
    r, y = np.random.default_rng(0).uniform(-1, 1, (2, 80, 2))
    r[0] = y[0]
    u = np.array([running.step(*pair) for pair in zip(r, y, strict=True)])
    for j, (limits, start) in enumerate(zip(LIMITS, [0.1, -0.05], strict=True)):
        one = FuzzyController(scheduled_pid_rules([""]), kr=0.1, dt=0.5, tf=0.7, limits=limits)
        alone = Filtered(one, *FILTERS).start(u=start)
        np.testing.assert_allclose(
            u[:, j], [alone.step(*pair) for pair in zip(r[:, j], y[:, j], strict=True)], atol=1e-12
        )
        assert np.isin(u[:, j], limits).any()


def test_each_sum_stops_at_its_own_limit():
    running = two_rules(limits=LIMITS).start()
    assert [running.step([2.0, 0.0], [0.0, 0.0]) for _ in range(2000)][-1].tolist() == [0.25, 0.12]
    assert (running.step([2.0, 0.0], [2.5, 0.0]) < [0.2, 0.1]).all()


@pytest.mark.parametrize(("r", "y"), [([1.0, 0.0], [0.0, 0.0]), (1.0, 0.0), ([], [0, 0]), (1.0, [0, 0, 0])])
def test_signals_of_the_wrong_length_are_refused_by_name(r, y):
    with pytest.raises(fz.FuzzyctlError, match=r"r must be 1 .* tracked output \(position\).* \(position, angle\)"):
        cascade().start().step(r, y)


def test_one_number_is_not_spread_over_two_references():
    with pytest.raises(fz.FuzzyctlError, match="r must be 2"):
        blt().start().step(1.0, [0.0, 0.0])
    with pytest.warns(SignalWarning):
        assert blt(bias=(0.1, 0.2)).start().step([1, 0], [0, np.nan]).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: wood_berry(delay=[[1, 2, 3], [1, 2, 3]]), r"2 row\(s\) of 2"),
        (lambda: wood_berry(delay=[[1, 2], [1]]), "rows of equal length"),
        (lambda: wood_berry(delay=[[0, 1e5], [0, 0]]), "use a longer dt"),
        (lambda: wood_berry(output_names=("a", "a")).named_channels, "differ from each other"),
        (lambda: wood_berry(input_names=("a",)).named_channels, r"input_names has 1 name\(s\) for 2"),
        (lambda: blt(track=("middle",)), "middle"),
        (lambda: blt().replace(chains=(("top",),)), "a list for each input"),
        (lambda: MultiFuzzyController(two_rules().system, dt=0.02, **CART), "e_top"),
        (lambda: fz.evaluate(wood_berry(), blt(track=("top",)), fz.Task(steps=(1, 2), duration=99)), "for bottom"),
        (lambda: fz.simulate(CartPole(), cascade(), 1.0, 1.0).metrics(output=1), "has a reference"),
    ],
)
def test_bad_wiring_is_refused(make, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        make()


@pytest.mark.parametrize(("n", "disk"), [(0, 0.5582126), (2, 1.0933608), (3, 1.1257613), (4, 0.7476875)])
def test_the_margin_of_all_loops_together_is_python_controls(n, disk):
    """The figures are from `control.disk_margins` on `margins.loop`, with python-control 0.10.2 and Slycot 0.7.1."""
    found = fz.margins(*(random_loop(n, n) if n else (wood_berry(), blt())))
    assert found.disk == pytest.approx(disk, rel=1e-5) and found.disk < min(found.loop_disks)


def test_one_loop_at_a_time_is_python_controls():
    plant, law = random_loop(3, 0)
    found, omega = fz.margins(plant, law), np.geomspace(1e-3, 12.5, 3000)
    delayed = control.ss(*plant.sampled, 0, 0.25) * control.append(*[control.ss(control.tf(1, [1, 0, 0], 0.25))] * 3)
    whole = control.ss(law.A, law.B, law.C, law.D, 0.25) * delayed
    alone = [control.feedback(whole, np.diag(np.arange(3) != i).astype(float))[i, i] for i in range(3)]
    np.testing.assert_allclose(found.loop_disks, [control.disk_margins(loop, omega)[0] for loop in alone], rtol=1e-4)
    np.testing.assert_allclose(found.loop(1j), whole(1j), atol=1e-9)


def test_the_gain_margins_of_the_cart_pole_are_where_it_falls():
    low, high = fz.margins(CartPole(), cascade()).gain
    factors = [0.9 * low, 1.1 * low, 0.95 * high, 1.05 * high]
    runs = fz.simulate_batch(CartPole(), cascade(), [1e-3] * 4, 30, gains=factors)
    assert [run.metrics().settled for run in runs] == [False, True, True, False]


@dataclass(frozen=True, kw_only=True)
class Balancer(MultiLaw):
    """The cascade near rest, in plain Python."""

    n_states = 2
    work_size = 0

    def initial_state(self):
        return np.zeros(2)

    def parameters(self):
        return np.zeros(0)

    def step(self, x, r, y):
        lean = 0.15 * (r[0] - y[0]) + 8 * (x[0] - y[0])
        return y, -30 * (lean - y[1]) - 200 * (x[1] - y[1])


def test_a_controller_in_plain_python_gets_its_own_references_and_margins():
    own = Balancer(dt=0.02, **CART)
    np.testing.assert_allclose(*(fz.simulate(CartPole(), law, 0.1, 3).y for law in (own, cascade())), atol=1e-10)
    assert fz.margins(CartPole(), own).disk == pytest.approx(fz.margins(CartPole(), cascade()).disk, rel=1e-5)


def test_python_control_connects_the_block_by_the_plants_names():
    cart = CartPole()
    names = {"inputs": ["force"], "outputs": ["position", "angle"]}
    plant = control.nlsys(lambda t, x, u, p: cart.step(x, u), lambda t, x, u, p: x[:2], states=4, dt=0.02, **names)
    loop = control.interconnect([plant, cascade().to_control()], inputs="r_position", outputs=names["outputs"])
    ours = fz.simulate(cart, cascade(), 1.0, 2.0)
    np.testing.assert_allclose(control.input_output_response(loop, ours.t, 1.0).outputs.T, ours.y, atol=1e-9)
    assert as_plant(plant).named_channels == cart.named_channels


@pytest.mark.parametrize("name", LOOPS)
def test_plants_and_laws_are_saved_whole(name, tmp_path):
    *models, target, duration = LOOPS[name]()
    for i, model in enumerate(models):
        fz.save(model, tmp_path / f"{i}.json")
    loaded = [fz.load(tmp_path / f"{i}.json") for i in (0, 1)]
    assert np.array_equal(fz.simulate(*loaded, target, duration).u, fz.simulate(*models, target, duration).u)
    assert [model.named_channels for model in loaded] == [model.named_channels for model in models]


MAIN = """
#include <stdio.h>
#include "law.h"
int main(void)
{
    law_state s;
    REAL in[LAW_N_R + LAW_N_Y], u[LAW_N_U];
    for (int j = 0; j < LAW_N_U; j++) u[j] = (REAL)0.0625;
    law_start(&s, u);
    for (double x;;) {
        for (int j = 0; j < LAW_N_R + LAW_N_Y; j++) {
            if (scanf("%lf", &x) != 1) return 0;
            in[j] = (REAL)x;
        }
        printf("%d", law_step(&s, in, in + LAW_N_R, u));
        for (int j = 0; j < LAW_N_U; j++) printf(" %.17g", (double)u[j]);
        puts("");
    }
}
"""


@pytest.mark.filterwarnings("ignore::fuzzyctl.errors.SignalWarning")
@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-11), ("float", 2e-4)])
@pytest.mark.parametrize("name", LOOPS)
def test_generated_c_gives_the_same_commands(name, precision, tolerance, tmp_path):
    plant, law, target, duration = LOOPS[name]()
    trace, running = fz.simulate(plant, law, target, duration), law.start(u=[0.0625] * law.n_commands)
    trace.y[30, 1] = np.nan
    expected = [[*np.ravel(running.step(*ry)), running.status] for ry in zip(trace.r, trace.y, strict=True)]
    fz.save(law, tmp_path / "law.c", precision=precision)
    (tmp_path / "main.c").write_text(MAIN.replace("REAL", precision))
    subprocess.run([program("cc"), *STRICT, *SANITIZE, "main.c", "law.c", "-lm"], cwd=tmp_path, check=True)
    text = " ".join(map(repr, np.column_stack([trace.r, trace.y]).ravel().tolist()))
    lines = subprocess.run([tmp_path / "a.out"], input=text, capture_output=True, text=True, check=True).stdout
    np.testing.assert_allclose(np.roll(np.loadtxt(lines.splitlines()), -1, axis=1), expected, atol=tolerance)


@pytest.mark.parametrize("name", ["rules", "cascade"])
def test_the_fmu_has_a_variable_for_each_signal(name, tmp_path):
    program("cc")
    plant, law, target, duration = LOOPS[name]()
    fz.save(law, fmu := tmp_path / "law.fmu")
    description, trace = fmpy.read_model_description(fmu), fz.simulate(plant, law, target, duration)
    places = {variable.name: variable.valueReference for variable in description.modelVariables}
    r, y, u = ([places[label] for label in labels] for labels in law.named_channels.labels)
    assert validate_fmu(fmu) == [] and f"r_{law.track[0]}" in places
    unit = FMU2Slave(guid=description.guid, unzipDirectory=fmpy.extract(fmu, tmp_path / "unit"), modelIdentifier="law")
    unit.instantiate()
    for t, *signals, command in zip(trace.t, trace.r, trace.y, trace.u, strict=True):
        unit.setReal(r + y, np.hstack(signals))
        np.testing.assert_allclose(unit.getReal(u), command, atol=1e-11)
        unit.doStep(t, law.dt)
    unit.setBoolean([places["manual"]], [True])
    unit.setReal([places[f"u_{name}_manual"] for name in law.input_names], [0.05] * len(u))
    assert unit.getReal(u) == [0.05] * len(u)
