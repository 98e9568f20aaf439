"""What firmware needs of exported C in floating point: accuracy in float, hand-over, settings, and good manners."""

import subprocess
from dataclasses import dataclass

import control
import numpy as np
import pytest
from conftest import program
from firmware import SANITIZE, STRICT, Firmware, random_rules, run_main
from random_systems import CURVED, LINEAR, random_system, random_table
from samples import FIXTURES, SERVO, controllers
from scipy.signal import lfilter
from test_channels import LOOPS
from test_fixed_point import LAWS, MOVES, distilled

import fuzzyctl as fz
from fuzzyctl.codegen._bit_exact_model import SingleModel
from fuzzyctl.codegen._conditioning import compensated, well_conditioned
from fuzzyctl.codegen.step import ControllerStep
from fuzzyctl.codegen.verification import LoopResult
from fuzzyctl.controllers import PID, LTIController, ScheduledPID
from fuzzyctl.formula import clip
from fuzzyctl.loop import Filtered, Law, lowpass, notch
from fuzzyctl.plants import HDDServo
from fuzzyctl.task.problem import Problem

pytestmark = pytest.mark.filterwarnings("ignore::fuzzyctl.errors.CoverageWarning")

PRECISIONS = {"double": {}, "float": {}, "fixed": {"span": (-600, 600)}}
each_precision = pytest.mark.parametrize("precision", PRECISIONS)
MS, S = {"dt": 0.001, "limits": (-5000, 5000)}, control.tf("s")
FUSED = ["-O2", "-march=native", "-ffp-contract=fast"]  # as a compiler for a Cortex-M4F does by default
SLOW = 1 / (2 * np.pi * 100)  # Hz: a time constant of 100,000 samples


@dataclass(frozen=True)
class OwnIntegral(Law):
    def equations(self, tick):
        e = tick.r[0] - tick.y[0]
        return [e + tick.keep("sum", clip(1e-5 * e + tick.recall("sum"), -4000, 4000))]


def summed_error():
    inputs = [fz.Variable(name, (-9, 9)) for name in ("e", "ie")]
    system = fz.Sugeno(inputs, [fz.Variable("u", (-1, 1))], ["always u = 1*e + 0.01*ie"], outside="extend")
    return fz.FuzzyController(system, **MS)


# Each with the time constant of its plant, whose gain is 1.
SLOW_LOOPS = [
    (Filtered(PID(2, 1, **MS), reference=[lowpass(0.05)]), 1),
    (Filtered(PID(2, 1, **MS), reference=[lowpass(SLOW)]), 1),
    (Filtered(PID(0.2, 0.002, **MS), [lowpass(SLOW), notch(SLOW, 0.5)]), 1),
    (PID(1, 0.01, **MS), 100),
    (PID(5, 0.05, 20, 100, b=0.3, origin=1e5, **MS), 100),
    (PID(1, 0.01, rate_limits=(-2, 2), **MS), 100),
    (ScheduledPID([0, 200], [1, 2], [0.01, 0.02], [0, 0], b=0.5, **MS), 100),
    (summed_error(), 100),
    (OwnIntegral(**MS), 100),
    (LTIController.from_control(0.003 / S / (100 * S + 1), **MS), 1),
    (LTIController.from_control(control.c2d(0.003 / S / (100 * S + 1), 0.001), limits=MS["limits"]), 1),
]
LAG = """{
    law%(i)d_state s;
    double y = 0;
    law%(i)d_init(&s);
    for (long k = 0; k < 5000000; k++) y += %(share)r * (%(command)s - y);
    printf("%%.12g ", y);
}"""


@pytest.mark.parametrize("precision", ["float", "fixed"])
def test_time_constants_of_100000_samples_leave_no_offset(precision, tmp_path):
    call = "(double)law{0}_step(&s, 1000.37f, (float)y)"
    if precision == "fixed":
        call = "law{0}_step(&s, (int32_t)(1000.37 * LAW{0}_Y_SCALE), (int32_t)(y * LAW{0}_Y_SCALE))"
        call += " / (double)LAW{0}_U_SCALE"
    includes, blocks = "#include <stdio.h>\n", ""
    for i, (law, lag) in enumerate(SLOW_LOOPS):
        fz.save(law, tmp_path / f"law{i}.c", precision=precision, span=(0, 1200))
        includes += f'#include "law{i}.h"\n'
        blocks += LAG % {"i": i, "share": float(-np.expm1(-0.001 / lag)), "command": call.format(i)}
    found = run_main(tmp_path, f"{includes}int main(void) {{ {blocks} return 0; }}\n", *FUSED)
    np.testing.assert_allclose(np.array(found.split(), dtype=float), 1000.37, rtol=2e-5)


def test_without_its_compensated_sums_a_slow_integral_is_refused(tmp_path, monkeypatch):
    task = fz.Task(steps=(100, 200), band=4e-6, duration=1500, margin=0)
    plant = fz.loop.LinearPlant.from_control(1 / (100 * S + 1), dt=0.25)
    law = PID(1, 0.01, dt=0.25)
    assert "unchanged" in str(fz.save(law, tmp_path / "law.c", precision="float", plant=plant, task=task))
    monkeypatch.setattr("fuzzyctl.codegen.targets.compensated", lambda step: step)
    with pytest.raises(fz.FuzzyctlError, match="would change the verdict"):
        fz.save(law, tmp_path / "law.c", precision="float", plant=plant, task=task)


def test_an_export_that_settles_as_often_but_misses_a_requirement_changes_the_verdict():
    plant = fz.loop.LinearPlant.from_control(1 / (S + 1), dt=0.1)
    problem = Problem.of(plant, fz.Task(steps=(1, 2), duration=10, overshoot=5, margin=0))
    calm, brisk = (LoopResult.of(problem, PID(1, ki, dt=0.1)) for ki in (1, 4))
    assert brisk.n_settled == calm.n_settled and not list(calm.losses(brisk))
    [loss] = brisk.losses(calm)
    assert "misses the requirement" in loss and "vershoot" in loss


def test_fast_math_would_undo_the_sums_and_so_does_not_compile(tmp_path):
    fz.save(PID(1, 1, **MS), tmp_path / "law.c", precision="float")
    run = subprocess.run([program("cc"), "-ffast-math", "-c", "law.c"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode and "offset" in run.stderr


@pytest.mark.parametrize("section", [lowpass(3, 0.4), lowpass(450), notch(120, 0.1, 0.2), notch(490, 0, 1)])
def test_a_filter_is_its_tustin_equivalent(section):
    w, depth = 2 * np.pi * section.frequency, section.depth
    above = w**2 if depth is None else S**2 + 2 * depth * section.damping * w * S + w**2
    sampled = control.c2d(above / (S**2 + 2 * section.damping * w * S + w**2), 0.001, "tustin", prewarp_frequency=w)
    running, r = Filtered(PID(1, **MS), reference=[section]).start(), np.random.default_rng(0).normal(size=500)
    expected = lfilter(sampled.num[0][0], sampled.den[0][0], r)
    np.testing.assert_allclose([running.step(value, 0.0) for value in r], expected, atol=1e-10)


@pytest.mark.parametrize("name", LAWS)
def test_double_equals_python_and_float_equals_the_simulation_that_checks_it(name, tmp_path):
    law = LAWS[name]()
    trace = fz.simulate(HDDServo(), law, MOVES)
    double, single = (Firmware(law, tmp_path, precision) for precision in ("double", "float"))
    np.testing.assert_allclose(double.replay(trace.r, trace.y), trace.u, rtol=0, atol=1e-12)
    twin = SingleModel.of(compensated(ControllerStep.of(well_conditioned(law)))).start()
    expected = [twin.step(r, y) for r, y in zip(trace.r, trace.y, strict=True)]
    np.testing.assert_array_equal(single.replay(trace.r, trace.y), expected)
    assert double.self_test() == single.self_test() == 0 and 0 < single.verification.difference < 1e-4


@pytest.mark.parametrize("optimisation", ["-O2", "-Os"])
def test_on_a_cortex_m4f_rules_take_little_longer_than_a_pid(optimisation, tmp_path, cortex):
    def worst_step(law):
        trace = fz.simulate(HDDServo(), law, MOVES)
        fz.save(law, tmp_path / "law.c", precision="float")
        chip = cortex.Chip(tmp_path / "law.c", cortex.M4F, flags=[optimisation])
        chip.call("init")
        assert chip.call("step", 1.0, 0.0)[0] == pytest.approx(law.start().step(1.0, 0.0))
        return chip.worst_step(np.column_stack([trace.r, trace.y]).tolist())

    pid = worst_step(fz.load(FIXTURES / "v2" / "pid_tuned.json"))
    assert pid < worst_step(distilled()) <= worst_step(random_rules(0, 4)) <= 2.5 * pid


@each_precision
def test_hand_over_has_no_jump_and_a_wild_manual_command_winds_nothing_up(precision, tmp_path):
    code = Firmware(PID(0.01, 5.0, b=0.5, **SERVO), tmp_path, precision, **PRECISIONS[precision])
    code.start(1.25)
    assert code.step(200, 200) == pytest.approx(1.25, abs=1e-6)
    assert code.step(200, 150, manual=-2.0) == -2 and code.step(200, 150) == pytest.approx(-2, abs=0.07)
    assert code.step(200, 200, manual=15.0) == 3 and code.step(200, 210) < 2.9
    if precision != "fixed":
        assert code.step(200, 200, manual=np.nan) == 0 and 0 < code.step(200, 199) < 0.02


RETUNED = """
#include <stdio.h>
#include "law.h"
#ifdef LAW_Y_SCALE
#define IN(x, SCALE) (int32_t)((x) * LAW_##SCALE##_SCALE)
#define SHOW(u) printf("%.9g ", (u) / (double)LAW_U_SCALE)
#else
#define IN(x, SCALE) (float)(x)
#define SHOW(u) printf("%.9g ", (double)(u))
#endif
int main(void)
{
    law_state s;
    law_init(&s);
    for (int k = 0; k < 3; k++) SHOW(law_step(&s, IN(40, Y), IN(k, Y)));
    law_settings bolder = s.settings;
    bolder.kp = IN(0.03125f, KP);
    bolder.ki *= 2;
    bolder.u_max = IN(5, U);
    SHOW(law_retune(&s, &bolder, IN(40, Y), IN(3, Y)));
    for (int k = 4; k < 7; k++) SHOW(law_step(&s, IN(k < 6 ? 40 : 500, Y), IN(k, Y)));
    s.settings.u_max = IN(1, U);
    SHOW(law_step(&s, IN(500, Y), IN(7, Y)));
    s.settings.u_min = IN(2, U);
    law_step(&s, IN(500, Y), IN(7, Y));
    return s.status == 0;
}
"""


@each_precision
def test_gains_and_limits_change_while_it_runs_as_they_do_in_python(precision, tmp_path):
    law = PID(0.01, 5.0, 1e-5, 1e-3, b=0.5, **SERVO)
    fz.save(law, tmp_path / "law.c", precision=precision, tunable=True, **PRECISIONS[precision])
    running = law.start()
    expected = [running.step(40, k) for k in range(3)]
    running.retune(law.replace(kp=0.03125, ki=10.0, limits=(-3, 5)))
    expected += [running.step(40 if k < 6 else 500, k) for k in range(3, 7)]
    found = np.array(run_main(tmp_path, RETUNED, *SANITIZE, "-Wno-double-promotion").split(), dtype=float)
    np.testing.assert_allclose(found, [*expected, 1], atol=1e-6)
    assert found[-2] == 5


def test_a_rules_gain_is_a_setting(tmp_path):
    fz.save(law := distilled(), tmp_path / "law.c", tunable=True)
    main = """#include <stdio.h>
    #include "law.h"
    int main(void) { law_state s; law_init(&s); s.settings.rule2_u_e += 0.25; printf("%.17g", law_step(&s, 1, 0)); }
    """
    assert float(run_main(tmp_path, main.strip() + "\n")) == pytest.approx(law.start().step(1, 0) + 0.25)


def test_every_kind_of_export_is_clean_in_clang_and_links_with_the_others_into_one_cpp_program(tmp_path):
    laws = [law for name, law in controllers().items() if name != "adaptive"] + [LOOPS[name]()[1] for name in LOOPS]
    systems = [random_table(0), random_system(0, CURVED), random_system(1, CURVED + LINEAR, fz.Sugeno)]
    systems += [random_system(2, LINEAR, defuzzifier=method) for method in ("bisector", "mom")]
    exports = [(model, {"precision": precision}) for model in laws + systems for precision in ("double", "float")]
    exports += [(law, {"tunable": True}) for law in laws] + [(distilled(), {"precision": "fixed", "span": (-9, 9)})]
    for i, (model, options) in enumerate(exports):
        fz.save(model, tmp_path / f"m{i}.c", **options)
    tests, names = [f"-DM{i}_SELF_TEST" for i in range(len(exports))], [f"m{i}" for i in range(len(exports))]
    main = "#include <cstdio>\n" + "".join(f'#include "{name}.h"\n' for name in names)
    main += "int main() {" + "".join(f'std::printf("%d ", {name}_self_test());' for name in names) + "}\n"
    (tmp_path / "main.cpp").write_text(main)
    subprocess.run(
        [program("clang"), *STRICT, *tests, "-c", *(f"{name}.c" for name in names)], cwd=tmp_path, check=True
    )
    link = [program("g++"), "-Wall", "-Wextra", "-pedantic", "-Werror", *tests, "main.cpp", *tmp_path.glob("*.o")]
    subprocess.run(link, cwd=tmp_path, check=True)
    found = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=True).stdout.split()
    assert found == ["0"] * len(exports)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("law.json", {"tunable": True}, "only code and FMUs"),
        ("law.fmu", {"precision": "fixed", "span": (0, 1)}, "only C can be written"),
        ("law.c", {"plant": HDDServo()}, "both the plant and the task"),
        ("law.c", {"plant": HDDServo(dt=1e-3), "task": fz.Task(steps=(1, 2), duration=0.1)}, "sample times"),
    ],
)
def test_options_that_do_not_fit_are_refused(name, options, message, tmp_path):
    with pytest.raises(fz.FuzzyctlError, match=message):
        fz.save(distilled(), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
