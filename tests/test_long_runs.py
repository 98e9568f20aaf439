"""No state grows in manual or on a turning shaft, and the check of an export refuses one that would not last."""

import re
from dataclasses import dataclass

import control
import numpy as np
import pytest
from conftest import program
from coupled import blt, two_rules
from firmware import Firmware, random_rules, run_main
from samples import FIXTURES
from test_fmu import Unit

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC, PID, LTIController, MultiPID, ScheduledPID
from fuzzyctl.formula import apply, clip, where
from fuzzyctl.loop import Filtered, Law, lowpass, notch
from fuzzyctl.plants import HDDServo

FAST = {"dt": 0.001, "limits": (0, 100)}
S = control.tf("s")


@dataclass(frozen=True)
class OwnPI(Law):
    def equations(self, tick):
        e = tick.r[0] - tick.y[0]
        return [e + tick.keep("sum", tick.recall("sum") + 0.01 * e)]


def one_rule(law, signals, **settings):
    inputs = [fz.Variable(name, (-9, 9)) for name in signals]
    system = fz.Sugeno(inputs, [fz.Variable("u", (-1, 1))], [f"always u = {law}"], outside="extend")
    return fz.FuzzyController(system, **settings)


PI = PID(1, 10, **FAST)
# Each holds a lag of 0.1 s with a gain of 1.
HOLDING = {
    "pi": PI,
    "rate limits": PI.replace(rate_limits=(-100, 100)),
    "filters": Filtered(PI.replace(kd=0.01, tf=0.01, b=0.5), [notch(50)], [lowpass(5)]),
    "scheduled": ScheduledPID([0, 100], [1, 2], [10, 20], [0, 0], b=0.5, **FAST),
    "linear": LTIController.from_control((S + 10) / S / (0.005 * S + 1), **FAST),
    "a user's law": OwnPI(**FAST),
    "rules on the integral": one_rule("1*e + 10*ie", ("e", "ie"), **FAST),
}
AFTER_MANUAL = """{
    law%(i)d_state s;
    double y = 0, u = 0, first = 0;
    law%(i)d_init(&s);
    for (long k = 0; k < 3000000; k++) law%(i)d_follow(&s, IN(60.3, %(i)d, Y), IN(0, %(i)d, Y), IN(0, %(i)d, U));
    for (long k = 0; k < 9000; k++) {
        u = OUT(law%(i)d_step(&s, IN(60.3, %(i)d, Y), IN(y, %(i)d, Y)), %(i)d);
        first = k ? first : u;
        y += 0.01 * (u - y);
    }
    printf("%%.9g %%.9g ", first, y);
}"""
CONVERSIONS = {
    "float": "#define IN(x, i, S) (float)(x)\n#define OUT(u, i) (double)(u)\n",
    "fixed": "#define IN(x, i, S) (int32_t)((x) * LAW##i##_##S##_SCALE)\n"
    "#define OUT(u, i) (u) / (double)LAW##i##_U_SCALE\n",
}


@pytest.mark.parametrize("precision", CONVERSIONS)
def test_after_an_hour_in_manual_c_takes_over_without_a_bump_and_reaches_the_set_point(precision, tmp_path):
    main = "#include <stdio.h>\n" + CONVERSIONS[precision]
    for i, law in enumerate(HOLDING.values()):
        fz.save(law, tmp_path / f"law{i}.c", precision=precision, span=(0, 100))
        main += f'#include "law{i}.h"\n'
    main += f"int main(void) {{ {''.join(AFTER_MANUAL % {'i': i} for i in range(len(HOLDING)))} return 0; }}\n"
    first, final = np.array(run_main(tmp_path, main, "-O1").split(), dtype=float).reshape(-1, 2).T
    np.testing.assert_array_less(first, 0.61)  # One sample of the integral.
    np.testing.assert_allclose(final, 60.3, rtol=2e-6)


NAMES = {"output_names": ("a", "b"), "input_names": "u", "track": "a"}
FOLLOWING = HOLDING | {
    "pd_flc": PDFLC(0.01, 0.1, 50, ki=10, **FAST),
    "rules": random_rules(0, integral=True).replace(**FAST),
    "double integrator": LTIController.from_control((S + 10) ** 2 / S**2, **FAST),
    "linear behind a filter": Filtered(HOLDING["linear"].replace(rate_limits=(-9, 9)), [notch(100), lowpass(20)]),
    "no integral behind a filter": Filtered(PID(5, 0, 0.01, **FAST), [notch(100), lowpass(20)]),
    "unstable": LTIController.from_control(1 / (S - 1), **FAST),
    "rules that are unstable on their last command": one_rule("1*e - 1.2*u_prev", ("e", "u_prev"), **FAST),
    "rules that add to their last command": one_rule("0.01*e + 1*u_prev", ("e", "u_prev"), **FAST),
    "side by side": blt(limits=(0, 100)),
    "rules on two channels": two_rules(limits=(0, 100)),
    "cascade": MultiPID((("a", "b"),), [PID(1, 1, dt=0.1), PID(2, 3, dt=0.1)], dt=0.1, **NAMES),
}


@pytest.mark.parametrize("manual", [0.0, 20.0])
@pytest.mark.parametrize("name", FOLLOWING)
def test_no_state_grows_in_manual(name, manual):
    law = FOLLOWING[name]
    running = law.start()
    r = [60.0] * len(law.named_channels.tracked)
    states = []
    for _ in range(2):
        for k in range(600):
            running.follow(np.squeeze(r), np.squeeze([5.0 + k % 2] * law.n_measurements), [manual] * law.n_commands)
        states.append(running.state.copy())
    np.testing.assert_allclose(*states, atol=1e-3)


@pytest.mark.parametrize("name", ["pi", "filters", "scheduled", "linear", "a user's law"])
def test_nor_under_a_selector_that_overrides_it_at_every_other_sample(name):
    running = HOLDING[name].start()
    states = []
    for _ in range(2):
        for _ in range(500):
            running.step(60.0, 5.0)
            running.follow(60.0, 5.0, 20.0)
        states.append(running.state.copy())
    np.testing.assert_allclose(*states, atol=1e-3)


def test_nothing_winds_up_behind_a_slow_filter():
    running = Filtered(PI, [lowpass(3)]).start()
    for _ in range(2000):
        running.follow(60.0, 59.0, 20.0)
    assert [running.step(60.0, 60.0) for _ in range(2000)][-1] == pytest.approx(19, abs=0.011)  # One sample of it.


def test_the_outer_loop_of_a_cascade_may_keep_turning():
    loops = [PID(0.01, 0.1, b=0.5, dt=0.1), PID(2, 3, dt=0.1)]
    running = MultiPID((("a", "b"),), loops, (5, np.inf), dt=0.1, limits=(-9, 9), wrap=360, **NAMES).start()
    for k in range(1000):
        running.step(40 * k % 360, [40 * k % 360, 0])
    assert np.abs(running.state).max() < 3 * 360


def test_retuning_at_every_sample_leaves_an_integral_running():
    law = HOLDING["rules on the integral"]
    retuned, plain = law.start(), law.start()
    for _ in range(20):
        retuned.retune(law)
        assert retuned.step(1.0, 0.0) == pytest.approx(plain.step(1.0, 0.0))


def test_the_fmu_is_the_same_after_any_time_in_manual(tmp_path):
    program("cc")
    fz.save(PID(1, 1e6, dt=0.001), tmp_path / "law.fmu")
    unit = Unit(tmp_path / "law.fmu", r=60.3, u_manual=0.123456789)
    unit.fmu.setBoolean([unit.places["manual"]], [True])
    unit.fmu.doStep(0, 3600)
    unit.fmu.setBoolean([unit.places["manual"]], [False])
    unit.set(ki=0)
    assert unit.u == pytest.approx(0.123456789, abs=1e-9)


@pytest.mark.parametrize("precision", ["double", "fixed"])
def test_a_law_without_an_integral_returns_to_its_set_point_after_manual(precision, tmp_path):
    code = Firmware(fz.load(FIXTURES / "v2" / "distilled.json"), tmp_path, precision, span=(-600, 600))
    for _ in range(100):
        code.step(300.0, 0.0, manual=0.0)
    plant, x, commands = HDDServo(), np.zeros(2), []
    for _ in range(1000):
        commands.append(code.step(300.0, x[0]))
        x = plant.step(x, commands[-1:])
    assert commands[0] == pytest.approx(0, abs=1e-6) and x[0] == pytest.approx(300, abs=0.01)


def test_its_manual_reset_stays():
    running = PID(2.0, **FAST).start(40.0)
    running.step(5.0, 5.0)
    running.follow(5.0, 0.0, 0.0)
    assert [running.step(5.0, 5.0) for _ in range(1500)][-1] == pytest.approx(40)


@dataclass(frozen=True)
class Observing(Law):
    """An observer's estimate of the angle, and a term against gravity."""

    def equations(self, tick):
        (r,), (y,) = tick.r, tick.y
        miss = y - tick.recall("angle")
        speed = tick.keep("speed", tick.recall("speed") + 0.1 * miss)
        tick.keep("angle", tick.recall("angle") + speed + 0.5 * miss)
        return [20 * (r - y) - 30 * speed + apply("sin", y * (2 * np.pi / 360))]


SHAFT = {"dt": 0.01, "limits": (-9000, 9000)}
TWO_SHAFTS = {"output_names": ("a", "b"), "input_names": ("p", "q"), **SHAFT}
TURNING = {
    "pid": lambda **wrap: PID(20, 50, 0.1, 0.02, b=0.5, c=0.5, kv=0.3, ka=1e-3, **SHAFT, **wrap),
    "filters": lambda **wrap: Filtered(PID(20, 50, b=0.7, **SHAFT, **wrap), [lowpass(30)], [lowpass(5)]),
    "scheduled": lambda **wrap: ScheduledPID([-90, 90], [15, 20], [40, 50], [0, 0], b=0.5, **SHAFT, **wrap),
    "rules": lambda **wrap: one_rule("20*e + 5*de + 9*dr", ("e", "de", "dr"), ki=50, kr=-5, **SHAFT, **wrap),
    "a user's law": lambda **wrap: Observing(**SHAFT, **wrap),
    "channels": lambda **wrap: MultiPID((("a",), ("b",)), [PID(20, 50, 0.1, b=0.5, dt=0.01)] * 2, **TWO_SHAFTS, **wrap),
}


def turned(step, n_samples, speed, period=np.inf):
    """The commands for a motor whose speed is its command, and whose sensor wraps."""
    angle, commands = 0 * speed, []
    for k in range(n_samples):
        r, y = (np.mod(signal, period) if period < np.inf else signal for signal in (speed * k, angle))
        commands.append(step(r, y))
        angle = angle + 0.01 * commands[-1]
    return np.array(commands)


@pytest.mark.parametrize("name", TURNING)
def test_on_a_turning_shaft_no_state_grows_and_the_commands_are_those_on_the_whole_angle(name):
    law = TURNING[name](wrap=360)
    for speed in (5.0, -5.0):
        speeds = np.squeeze(speed * np.array([1, -0.5])[: law.n_commands])
        running = law.start()
        expected = turned(TURNING[name]().start().step, 3000, speeds)
        np.testing.assert_allclose(turned(running.step, 3000, speeds, 360), expected, atol=1e-6)
        assert np.abs(running.state).max() < 13_000  # The angle is 15,000, and some gains are 10.


@pytest.mark.parametrize("name", ["pid", "filters", "rules"])
def test_in_float_it_is_as_smooth_after_10000_turns(name, tmp_path):
    fz.save(TURNING[name](wrap=360), tmp_path / "law.c", precision="float")
    main = """#include <math.h>
    #include <stdio.h>
    #include "law.h"
    int main(void)
    {
        law_state s;
        double r = 0, y = 0, worst = 0;
        law_init(&s);
        for (long k = 0; k < 720000; k++) {
            const double u = (double)law_step(&s, (float)r, (float)y);
            r = fmod(r + 5.003, 360), y = fmod(y + 0.01 * u, 360);
            if (k > 700000) worst = fmax(worst, fabs(u - 500.3));
        }
        printf("%g", worst);
    }
    """
    assert float(run_main(tmp_path, main, "-O1")) < 0.05


@dataclass(frozen=True)
class Counting(Law):
    """It has a sum that runs only at errors which no probe of its equations meets."""

    pole: float

    def equations(self, tick):
        (r,), (y,) = tick.r, tick.y
        total = tick.keep("total", where((r > 1e5) & (y > 1e5), self.pole * tick.recall("total") + 1, 0.0))
        return [r - y + 1e-9 * total]


@dataclass(frozen=True)
class Spring(Law):
    def equations(self, tick):
        return [tick.r[0] - tick.y[0] + 0.001 * tick.y[0]]


@pytest.mark.parametrize(("pole", "message"), [(1, "state total would grow without bound"), (2, "not stay finite")])
def test_an_export_with_a_state_that_grows_in_manual_is_refused(pole, message, tmp_path):
    with pytest.raises(fz.FuzzyctlError, match=f"in manual, its .*{message}"):
        fz.save(Counting(pole, dt=1), tmp_path / "law.c", span=(2e5, 3e5))
    assert not list(tmp_path.iterdir())


def test_one_that_counts_turns_is_refused_in_float_and_noted_in_double(tmp_path):
    with pytest.raises(fz.FuzzyctlError, match=r"depends on the number of turns.*export it in double"):
        fz.save(Spring(dt=1, wrap=360), tmp_path / "law.c", precision="float")
    program("cc")
    for name in ("law.c", "law.fmu"):
        assert "number of turns" in str(fz.save(Spring(dt=1, wrap=360), tmp_path / name))
        assert "number of turns" not in str(fz.save(TURNING["pid"](wrap=360), tmp_path / name))


def test_one_that_goes_wrong_only_in_a_long_run_is_refused(tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Timer(Law):
        def equations(self, tick):
            time = tick.keep("time", tick.recall("time", start=0 * tick.y[0] + 2**24 - 9000) + 1)
            return [tick.r[0] - tick.y[0] + clip((time - 2**24) / 9000, 0.0, 1.0)]

    assert "withstood a long run" in str(fz.save(Timer(dt=1), tmp_path / "law.c", precision="float"))
    monkeypatch.setattr("fuzzyctl.codegen.targets.compensated", lambda step: step)
    with pytest.raises(fz.FuzzyctlError, match="in a long run, its command would be off by 1"):
        fz.save(Timer(dt=1), tmp_path / "law.c", precision="float")


def test_one_that_goes_wrong_only_after_manual_is_refused(tmp_path):
    with pytest.raises(fz.FuzzyctlError, match="after a long time in manual, its command would be off"):
        fz.save(PI.replace(bias=1e9), tmp_path / "law.c", precision="float", span=(0, 100))


def test_one_that_goes_wrong_only_after_many_turns_is_refused(tmp_path, monkeypatch):
    servo = PID(20, 50, 9, dt=0.001, limits=(-10, 10), wrap=360)
    assert "withstood" in str(fz.save(servo, tmp_path / "law.c", precision="float"))
    monkeypatch.setattr("fuzzyctl.loop.tick.MAX_TURNS", 2000)
    with pytest.raises(fz.FuzzyctlError, match="after many turns, its command would be off"):
        fz.save(servo.replace(kd=0), tmp_path / "law.c", precision="float")


def test_one_that_would_not_send_the_safe_command_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fuzzyctl.codegen._fixed_point.FixedStep.safe", [0])
    with pytest.raises(fz.FuzzyctlError, match=re.escape("would send [0.0], and not the safe command [7.0]")):
        fz.save(PI.replace(safe_command=7), tmp_path / "law.c", precision="fixed", span=(0, 100))


@pytest.mark.parametrize(("old", "new"), [("= 7;", "= 30;"), ("hand_over(s, 3, u);", "(void)u;")])
def test_the_self_test_tries_a_failed_sensor_and_manual(old, new, tmp_path):
    fz.save(PI.replace(safe_command=7), source := tmp_path / "law.c", precision="float", span=(0, 100))
    source.write_text(source.read_text().replace(old, new))
    main = '#include <stdio.h>\n#include "law.h"\nint main(void) { printf("%d", law_self_test()); return 0; }\n'
    assert int(run_main(tmp_path, main, "-DLAW_SELF_TEST")) > 0
