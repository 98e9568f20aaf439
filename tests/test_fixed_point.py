"""C in integers: against the original, against its own simulation, at the ends of int32_t, and on a Cortex-M0."""

import re
from dataclasses import dataclass

import control
import numpy as np
import pytest
from conftest import ROOT
from firmware import AS_ON_M0, SANITIZE, Firmware, random_rules, run_main
from samples import DT, FIXTURES, SERVO, controllers
from test_channels import LOOPS

import fuzzyctl as fz
from fuzzyctl.codegen import _fixed_point, _q_format
from fuzzyctl.controllers import PID, LTIController, ScheduledPID
from fuzzyctl.formula import where
from fuzzyctl.fuzzy import trapmf
from fuzzyctl.loop import Filtered, Law, lowpass, notch
from fuzzyctl.plants import HDDServo

FIXED = {"precision": "fixed", "span": (-600, 600)}
MOVES = np.repeat([500, -500, -497, -490, -470, -470.5, 300.0], 30)


def distilled():
    return fz.load(FIXTURES / "v2" / "distilled.json")


def table_on_two_inputs():
    labels = ["low", "mid", "high"]
    inputs = [fz.Variable.triangles(name, (-reach, reach), labels) for name, reach in (("e", 80), ("de", 20))]
    rules = [
        f"if e is {a} and de is {b} then u = {0.01 + 0.002 * i * j}*e {2 * (j - 1) + i - 1:+}"
        for i, a in enumerate(labels)
        for j, b in enumerate(labels)
    ]
    return fz.FuzzyController(fz.Sugeno(inputs, [fz.Variable("u", (-3, 3))], rules, outside="clamp"), **SERVO)


@dataclass(frozen=True)
class Deadband(Law):
    def equations(self, tick):
        e = tick.r[0] - tick.y[0]
        speed = tick.keep("y", tick.y[0]) - tick.recall("y", start=tick.y[0])
        return [where((abs(e) < 0.3) & (abs(speed) <= 0.1), 0.0, e / 30 - speed * 0.17)]


LAWS = {
    "distilled": distilled,
    "nine rules with an integral": lambda: random_rules(0, 4, integral=True),
    "rules on the level": lambda: random_rules(1, 2, "y", integral=True),
    "table": table_on_two_inputs,
    "linear rule": lambda: fz.load(FIXTURES / "v2" / "linear_tuned.json"),
    "pid": lambda: controllers()["pid"].replace(kv=1e-5, ka=1e-9, origin=17.3, bias=0.1),
    "rate limits": lambda: controllers()["pid"].replace(rate_limits=(-9000, np.inf)),
    "wrap": lambda: controllers()["pid"].replace(wrap=700.1),
    "scheduled": lambda: ScheduledPID([-99, 99], [0.03, 0.04], [1, 2], [4e-5, 5e-5], b=0.8, **SERVO),
    "lti": lambda: controllers()["lti"],
    "filters": lambda: Filtered(distilled(), [notch(1500, 0.5, 0.1)], [lowpass(400)]),
    "a user's law": lambda: Deadband(**SERVO),
}
each_law = pytest.mark.parametrize("name", LAWS)


@each_law
def test_it_gives_the_commands_of_the_original_and_passes_its_self_test(name, tmp_path):
    law = LAWS[name]()
    trace, code = fz.simulate(HDDServo(), law, MOVES), Firmware(law, tmp_path, flags=AS_ON_M0, **FIXED)
    r, y = (np.rint(np.clip(signal, -600, 600) * code.y_scale) / code.y_scale for signal in (trace.r, trace.y))
    original = law.start(1.0)
    code.start(1.0)
    np.testing.assert_allclose(code.replay(r, y), [original.step(*pair) for pair in zip(r, y, strict=True)], atol=2e-5)
    assert code.self_test() == 0  # Its vectors are exact, so the simulation that checks an export has the same bits.


@pytest.mark.parametrize("name", LOOPS)
def test_several_channels(name, tmp_path):
    plant, law, target, duration = LOOPS[name]()
    law = law.placed(plant)
    law = law if np.isfinite(law.limits).all() else law.replace(limits=(-5, 5))
    trace, code = fz.simulate(plant, law, target, duration), Firmware(law, tmp_path, "fixed", span=(-4, 4))
    np.testing.assert_allclose(code.replay(trace.r, trace.y), np.reshape(trace.u, (len(trace.t), -1)), atol=1e-4)
    assert code.self_test() == 0
    manual = [0.0625] * law.n_commands
    assert code.step(trace.r[-1], trace.y[-1], manual).tolist() == manual


ABUSE = """
#include <stdint.h>
%(includes)s
static uint32_t seed = 1;
static int32_t any(void)
{
    static const int32_t ends[] = {INT32_MIN, INT32_MIN + 1, -1, 0, 1, INT32_MAX};
    seed = seed * 1664525u + 1013904223u;
    return seed >> 31 ? ends[(seed >> 8) %% 6] : (int32_t)(seed * 2654435761u) >> (seed >> 8) %% 31;
}
#define ABUSE(law, limit, RETUNE) { \\
    law##_state s; \\
    law##_start(&s, any()); \\
    for (int move = 0; move < 3000; move++) { \\
        const int32_t r = any(), y = any(); \\
        RETUNE \\
        for (int k = move %% 500 ? 0 : -20000; k < 3; k++) { \\
            const int32_t u = move %% 7 ? law##_step(&s, r, y) : law##_follow(&s, r, y, any()); \\
            if (u < -(limit) || u > (limit)) return 1; \\
        } \\
    } \\
}
#define ANY_SETTINGS for (unsigned i = 0; i < sizeof s.settings / 4; i++) ((int32_t *)&s.settings)[i] = any();
int main(void) { %(calls)s return 0; }
"""


@pytest.mark.parametrize(("compiler", "flags"), [("gcc", AS_ON_M0), ("clang", [])])
@pytest.mark.slow
def test_no_input_or_setting_overflows_or_takes_the_command_beyond_its_limits(compiler, flags, tmp_path):
    includes, calls = "", ""
    for i, make in enumerate(LAWS.values()):
        for stem, tunable in ((f"a{i}", False), (f"t{i}", True)):
            fz.save(make(), tmp_path / f"{stem}.c", tunable=tunable, **FIXED)
            includes += f'#include "{stem}.h"\n'
            limit, retune = (8, "ANY_SETTINGS") if tunable else (3, "")
            calls += f"ABUSE({stem}, {limit} * {stem.upper()}_U_SCALE, {retune})\n"
    run_main(tmp_path, ABUSE % {"includes": includes, "calls": calls}, *SANITIZE, *flags, compiler=compiler)


def test_the_source_has_no_division_and_nothing_of_floating_point(tmp_path):
    for make in LAWS.values():
        fz.save(make(), tmp_path / "law.c", **FIXED)
        code = re.sub(r"/\*.*?\*/", "", (tmp_path / "law.c").read_text(), flags=re.DOTALL)
        assert not re.search(r"[/%]|math\.h|float|double|\d\.\d", code)


def test_beyond_the_span_it_says_so_and_still_pushes_the_right_way(tmp_path):
    fz.save(distilled(), tmp_path / "law.c", **FIXED)
    main = """#include <stdio.h>
    #include "law.h"
    static void show(int32_t r, int32_t y)
    {
        law_state s;
        law_init(&s);
        const int32_t u = law_step(&s, r, y);
        printf("%d %d ", (int)(u / LAW_U_SCALE), s.status == LAW_BEYOND_SPAN);
    }
    int main(void)
    {
        show(INT32_MAX, INT32_MIN); show(600 * LAW_Y_SCALE, 700 * LAW_Y_SCALE); show(0, INT32_MAX);
        return 0;
    }
    """
    assert run_main(tmp_path, main).split() == ["3", "1", "-3", "0", "-3", "1"]


@pytest.mark.parametrize("name", ["distilled", "nine rules with an integral", "pid"])
def test_the_compiled_loop_comes_to_rest_within_its_resolution(name, tmp_path):
    plant, code = HDDServo(), Firmware(LAWS[name](), tmp_path, **FIXED)
    for step in (0.5, -37.123, 499.99):
        code.start(0.0)
        x, errors = np.zeros(2), []
        for _ in range(3000):
            x = plant.step(x, [code.step(step, x[0])])
            errors.append(step - x[0])
        assert np.abs(errors[2000:]).max() * code.y_scale < 2


def test_over_the_servos_task_it_settles_as_the_original_does(tmp_path, envelope):
    found = fz.save(distilled(), tmp_path / "law.c", **FIXED, plant=HDDServo(), task=envelope)
    new, old = found.exported.score.summary(), found.original.score.summary()
    assert new["mean_settling_time"] == pytest.approx(old["mean_settling_time"], rel=0.002)
    assert 0 < abs(new["worst_overshoot"] - old["worst_overshoot"]) < 0.05
    assert "400 against 400" in str(found) and "The verdict is unchanged." in str(found)


@pytest.mark.parametrize(("rules", "optimisation"), [(3, "-O2"), (3, "-Os"), (5, "-O2"), (9, "-Os")])
def test_on_a_cortex_m0_it_is_quick_and_small_and_gives_the_same_bits(rules, optimisation, tmp_path, cortex):
    law = distilled() if rules == 3 else random_rules(0, rules // 2)
    code, trace = Firmware(law, tmp_path, **FIXED), fz.simulate(HDDServo(), law, MOVES)
    chip = cortex.Chip(tmp_path / f"{code.name}.c", cortex.M0, flags=[optimisation])
    counts = np.rint(np.column_stack([trace.r, trace.y]) * code.y_scale).astype(int).tolist()
    chip.call("init")
    commands, instructions = np.transpose([chip.call("step", r, y) for r, y in counts])
    assert commands.tolist() == (code.replay(trace.r, trace.y) * code.u_scale).tolist()
    assert instructions.max() <= 800 and chip.size <= 2000
    assert not [symbol for symbol in chip.symbols if re.match(r"__(aeabi_[df]|\w*div|\w*[sd]f\d)", symbol)]


def test_the_arduino_example_links_for_an_uno_without_floating_point(tmp_path, arduino):
    fz.save(distilled(), tmp_path / "law.c", **FIXED)
    symbols = arduino(ROOT / "examples" / "arduino" / "servo" / "servo.ino", tmp_path / "law.c")
    assert "law_follow" in symbols and not re.search(r"sf3|__fix|__float", symbols)


def with_sets(**changes):
    law = table_on_two_inputs()
    return law.replace(system=law.system.replace(**changes))


def with_term(name, shape):
    law = distilled()
    return law.replace(system=law.system.with_term("e", name, shape))


REFUSED = {
    "give span=(low, high)": (distilled, {"span": None}),
    "the lower one first": (distilled, {"span": (600, -600)}),
    "two finite numbers": (distilled, {"span": (0, np.inf)}),
    "must be two numbers": (distilled, {"span": 600}),
    "or one for each of y": (distilled, {"span": [(0, 1), (0, 1)]}),
    "span is too wide for 32 bits": (distilled, {"span": (-1e7, 1e7)}),
    "limits are too wide for 32 bits": (lambda: PID(2.0, 1.0, dt=0.001, limits=(-1e12, 1e12)), {}),
    "Give it limits": (lambda: PID(2.0, dt=0.001), {}),
    "a Mamdani system": (lambda: controllers()["pd_flc"], {}),
    "curved sets (gaussmf)": (lambda: controllers()["distilled"], {}),
    "the function sqrt": (lambda: controllers()["ptos"], {}),
    "joined by min": (lambda: with_sets(and_method="min"), {}),
    "no rule fires": (lambda: with_sets(outside="extend"), {}),
    "the same sum everywhere": (lambda: with_term("small", trapmf(-20, -5, 5, 20)), {}),
    "a vertical edge": (lambda: with_term("small", trapmf(-9, -9, 9, 9)), {}),
    "grows without bound": (lambda: LTIController.from_control(control.tf(1, [1, -2], DT), limits=(-3, 3)), {}),
    "only rules": (lambda: distilled().system, {}),
    "Adaptive has no C form": (lambda: controllers()["adaptive"], {}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_it_cannot_cover_is_refused_by_name_and_nothing_is_written(message, tmp_path):
    make, options = REFUSED[message]
    with pytest.raises(fz.FuzzyctlError, match=re.escape(message)):
        fz.save(make(), tmp_path / "law.c", **FIXED | options)
    assert not list(tmp_path.iterdir())


def test_an_export_that_changes_the_verdict_is_refused(tmp_path, envelope):
    with pytest.raises(fz.FuzzyctlError, match=r"would change the verdict: it settles in \d+ of 400.*span"):
        fz.save(distilled(), tmp_path / "law.c", precision="fixed", span=(-100, 100), plant=HDDServo(), task=envelope)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("module", "name", "value"), [(_q_format, "GAIN_BITS", 3), (_fixed_point, "_STATE_BITS", 12)])
def test_too_coarse_an_arithmetic_is_refused_without_a_plant(module, name, value, tmp_path, monkeypatch):
    monkeypatch.setattr(module, name, value)
    with pytest.raises(fz.FuzzyctlError, match="on the same signals, its command would be off by"):
        fz.save(distilled(), tmp_path / "law.c", **FIXED)


def test_the_self_test_finds_a_wrong_gain(tmp_path):
    fz.save(distilled(), source := tmp_path / "law.c", **FIXED)
    source.write_text(re.sub(r"(u_per_de_table\[\] = \{\d+, \d+)", r"\1 + 99999", source.read_text()))
    main = '#include <stdio.h>\n#include "law.h"\nint main(void) { printf("%d", law_self_test()); return 0; }\n'
    assert int(run_main(tmp_path, main, "-DLAW_SELF_TEST")) > 0


def test_the_command_prints_the_difference_or_refuses(cli, tmp_path):
    command = "export", str(FIXTURES / "v2" / "distilled.json"), "servo.c", "--precision", "fixed"
    status, _, error = cli(*command, "--span", "-50", "50", "--scenario", "hdd_servo")
    assert status == 2 and "would change the verdict" in error and not list(tmp_path.iterdir())
    status, out, _ = cli(*command, "--span", "-600", "600", "--scenario", "hdd_servo")
    assert status == 0 and re.search(r"worst overshoot: [\d.]+% against [\d.]+%", out)


@pytest.mark.parametrize("seed", range(12))
def test_random_laws_in_any_units_keep_their_accuracy(seed, tmp_path):
    rng = np.random.default_rng(seed)
    y, u, dt, samples = 10 ** rng.uniform([-7, -6, -6, 0.5], [9, 7, 2, 5])
    setting = {"dt": dt, "limits": (-u / 2, u), "origin": 10 * y, "bias": u / 3}
    kp, time = u / y * rng.uniform(-30, 30), samples * dt
    law = PID(kp, kp / time, kp * time / 4, time / 40, *rng.uniform(size=2), **setting)
    if seed % 2:
        rules = random_rules(seed, seed % 5, integral=True)
        law = rules.replace(gains=[500 / y, 500 / y, 3 / u, 500 / y], output_gains=[u / 3] * 2, **setting)
    if seed % 3:
        law = Filtered(law, [notch(10 ** rng.uniform(-4, -0.4) / dt)], [lowpass(10 ** rng.uniform(-5, -0.4) / dt)])
    code = Firmware(law, tmp_path, "fixed", span=(9 * y, 11 * y), tunable=seed % 4 == 0)
    assert code.self_test() == 0 and code.verification.difference < 1e-4 * u
