"""Measured disturbances in python-control, C and the FMU, in closed loop against `simulate`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import control
import coupled
import numpy as np
import pytest
from conftest import program
from exploring import exploring
from firmware import SANITIZE, Firmware, run_main
from fmpy.validation import validate_fmu
from test_disturbed_loop import DT, FEEDFORWARD, LAW, SUPPLY, Compiled, N, T, converter
from test_fmu import Unit

import fuzzyctl as fz
from fuzzyctl.codegen._fixed_point import FixedStep
from fuzzyctl.controllers import PID, Feedforward, Filtered, GainTable, MultiFuzzyController, MultiPID, ScheduledPID
from fuzzyctl.fuzzy import linear
from fuzzyctl.loop import LinearPlant, notch
from fuzzyctl.scenario.commands import export_file

SPEED = 5 + 30 * np.sin(T / 2) ** 2
WIND = np.where(T < 2, 400.0, -900.0)
#: Of the commands' range. A float has 24 bits, and a signal in fixed point 28. In double, a run's rest is not exact.
TOLERANCES = {"double": 1e-10, "float": 2e-6, "fixed": 2e-7}


def on_speed(inputs, outputs):
    """Two rules, with the gains `outputs` at a low speed and half of them at a high one."""
    speed = fz.Variable.triangles("speed", (5, 35), ["low", "high"])
    terms = [
        fz.Variable(name, (-9, 9), {"low": linear(row), "high": linear(np.divide(row, 2))})
        for name, row in outputs.items()
    ]
    rules = [f"if speed is {own} then " + " and ".join(f"{name} is {own}" for name in outputs) for own in speed.sets]
    return fz.Sugeno([*(fz.Variable(name, (-99, 99)) for name in inputs), speed], terms, rules, outside="clamp")


def lags(outputs, inputs, gains):
    system = control.ss(-np.eye(len(outputs)), gains, np.eye(len(outputs)), 0, inputs=inputs, outputs=outputs)
    return LinearPlant.from_control(system, dt=DT)


class Loop(NamedTuple):
    plant: fz.Plant
    law: fz.Controller
    r: np.ndarray
    disturbances: dict
    span: tuple = (-20, 20)

    def expected(self):
        return fz.simulate(self.plant, self.law, self.r, disturbance=self.disturbances)


def supply():
    inner = LAW.controller.replace(rate_limits=(-2, 2), safe_command=0.1)
    law = Filtered(inner, [notch(2.0)], feedforward=[FEEDFORWARD])
    return Loop(converter(Compiled).replace(delay=0.0), law, np.where(T < 3, 12.0, 9.0), {"vin": SUPPLY}, (0, 30))


def rules():
    system = on_speed(["e", "de"], {"u": [1.5, 0.4, 0], "du": [0.2, 0, 0]})
    inner = fz.FuzzyController(system, dt=DT, limits=(-9, 9), safe_command="hold", measured="speed")
    gust = Feedforward("wind", -1e-3, lead=0.2, lag=0.05, tables=[GainTable("speed", [10, 20, 30], [0.8, 1, 1.3])])
    plant = lags(["y"], ["u", "speed", "wind"], [[1, 0.02, 1e-3]])
    return Loop(plant, Filtered(inner, feedforward=[gust]), np.where(T < 4, 0.0, 2.0), {"speed": SPEED, "wind": WIND})


def mimo():
    gains = {"u_reflux": [1, 0, 0], "u_steam": [0, 1, 0], "du_reflux": [0.2, 0, 0], "du_steam": [0, 0.1, 0]}
    settings = {"dt": DT, "limits": ((-9, 9), (-4, 4)), "rate_limits": (-8, 8), "safe_command": (1.0, "hold")}
    system = on_speed(["e_top", "e_bottom"], gains)
    inner = MultiFuzzyController(system, measured="speed", **settings, **coupled.COLUMN)
    terms = [Feedforward("wind", -1e-3, lag=0.3, command=1), Feedforward("speed", -0.02, 20.0)]
    plant = lags(["top", "bottom"], ["reflux", "steam", "speed", "wind"], [[1, 0.2, 0.02, 0], [0.3, 1, 0, 1e-3]])
    r = np.outer(T > 4, [2.0, -1.0])
    return Loop(plant, Filtered(inner, [notch(2.0)], feedforward=terms), r, {"speed": SPEED, "wind": WIND})


def scheduled():
    pid = ScheduledPID([5, 15, 35], [3, 1, 0.4], [2, 1, 0.3], [0.1, 0, 0], b=0.5, signal="speed", dt=DT, limits=(-9, 9))
    return rules()._replace(law=pid)


def close(loop, step):
    """The commands when `step(r, y, **measured)` runs the plant, in a plain loop from the first output of ours."""
    y = np.atleast_1d(loop.expected().y[0])
    found = []
    for k, r in enumerate(loop.r):
        measured = {name: signal[k] for name, signal in loop.disturbances.items()}
        found.append(step(r, y, **measured))
        if "vin" in measured:
            y = math.exp(-DT) * y - math.expm1(-DT) * measured["vin"] * found[-1]
        else:
            y = loop.plant.step(y, np.append(found[-1], list(measured.values())))
    return np.array(found)


def firmware(loop, folder, precision, **options):
    ranges = {"wind": (-1000, 1000)} if "wind" in loop.law.measured else {}
    if precision == "fixed":
        options |= {"span": loop.span, "ranges": ranges}
    return Firmware(loop.law, folder, precision, **options)


def c_cases():
    quick = [
        (supply, "fixed", False),
        (rules, "float", True),
        (mimo, "double", False),
        (mimo, "fixed", True),
        (scheduled, "fixed", True),
    ]
    for make in (supply, rules, mimo, scheduled):
        for precision in TOLERANCES:
            tunable = next((own[2] for own in quick if own[:2] == (make, precision)), make is not mimo)
            marks = () if (make, precision, tunable) in quick else pytest.mark.slow
            yield pytest.param(make, precision, tunable, marks=marks)


@pytest.mark.parametrize(("make", "precision", "tunable"), list(c_cases()))
def test_c_closes_the_loop_as_simulate_does_and_follows_python_through_manual_and_failures(
    make, precision, tunable, tmp_path
):
    loop = make()
    code = firmware(loop, tmp_path, precision, tunable=tunable)
    tolerance = TOLERANCES[precision] * np.ptp(loop.law.limits)
    assert code.self_test() == 0
    expected = loop.expected()
    first = {name: signal[0] for name, signal in loop.disturbances.items()}
    running = loop.law.start()
    started = code.step(loop.r[0], expected.y[0], **first)
    np.testing.assert_allclose(started, running.step(loop.r[0], expected.y[0], **first), atol=tolerance, rtol=0)

    manual = np.full(loop.law.n_commands, 0.4)
    for k in range(1, N):
        measured = {name: loop.disturbances[name][k] for name in loop.law.measured}
        signals = loop.r[k], expected.y[k]
        if 15 <= k < 30:
            sent, wanted = code.step(*signals, manual, **measured), running.follow(*signals, manual, **measured)
        elif 45 <= k < 65:
            measured[loop.law.measured[k % len(measured)]] = math.nan
            sent = code.fail() if precision == "fixed" else code.step(*signals, **measured)
            wanted = running.command(*signals, **measured)
            assert running.status == fz.loop.Status.BAD_SIGNAL
        else:
            sent, wanted = code.step(*signals, **measured), running.step(*signals, **measured)
        np.testing.assert_allclose(sent, wanted, atol=tolerance, rtol=0, err_msg=str(k))

    code.start(expected.u[0])
    np.testing.assert_allclose(close(loop, code.step), expected.u, atol=tolerance, rtol=0)


@pytest.mark.parametrize("make", [supply, mimo])
def test_the_fmu_has_an_input_for_each_by_name(make, tmp_path):
    program("cc")
    loop = make()
    expected = loop.expected()
    fz.save(loop.law, tmp_path / "law.fmu")
    assert validate_fmu(tmp_path / "law.fmu") == []
    labels = loop.law.named_channels.labels
    starts = {f"{name}_start": u for name, u in zip(labels.u, np.ravel(expected.u[0]), strict=True)}
    unit = Unit(tmp_path / "law.fmu", **starts)
    inputs = {own.name: own.start for own in unit.description.modelVariables if own.name in loop.law.measured}
    assert inputs in ({"vin": "24.0"}, {"speed": "20.0", "wind": "0.0"})
    times = iter(DT * np.arange(N + 1))

    def step(r, y, **measured):
        unit.set(**dict(zip(labels.r + labels.y, np.append(r, y), strict=True)), **measured)
        unit.fmu.doStep(next(times), DT)
        return np.array(unit.fmu.getReal([unit.places[name] for name in labels.u]))

    np.testing.assert_allclose(close(loop, step).squeeze(), expected.u, atol=TOLERANCES["double"])
    assert step(loop.r[-1], expected.y[-1], **{loop.law.measured[-1]: math.nan})[0] == loop.law.safe_commands[0]


@pytest.mark.parametrize("make", [rules, mimo])
def test_python_control_connects_them_by_name(make):
    loop = make()
    expected = loop.expected()
    plant = loop.plant
    names = {"inputs": plant.input_names, "outputs": plant.output_names}
    sampled = control.ss(plant.A, plant.B, plant.C, 0, **{key: list(own) for key, own in names.items()}).sample(DT)
    block = loop.law.to_control(u=expected.u[0])
    inputs = [name for name in block.input_labels if name not in plant.output_names]
    assert inputs[-2:] == ["speed", "wind"]
    whole = control.interconnect([sampled, block], inputs=inputs, outputs=list(plant.output_names))
    signals = np.vstack([loop.r.T, SPEED, WIND])
    found = control.input_output_response(whole, T, signals, [expected.y[0], np.zeros(block.nstates)])
    np.testing.assert_allclose(found.outputs.T.squeeze(), expected.y, atol=1e-9)


@dataclass(frozen=True, kw_only=True)
class Dividing(fz.Controller):
    measured: tuple[str, ...] = ("vin",)

    def step(self, x, r, y, vin):
        return x, r / vin


def test_linearize_takes_their_values_and_gives_the_feedforward_as_a_transfer_function():
    law = rules().law
    z = 0.5 + 0.5j
    lead_lag = control.tf([0.2, 1], [0.05, 1]).sample(DT, method="backward_diff")(z)
    for given, factor, share in (({}, 1.0, 0.75), ({"speed": 35}, 1.3, 0.5)):
        model = law.linearize(measured=given)
        assert model.input_labels == ["r", "y", "speed", "wind"]
        assert model(z)[0, 3] == pytest.approx(-1e-3 * factor * lead_lag)
        assert model.D[0, 0] == pytest.approx(1.7 * share)
    assert Dividing(dt=DT).linearize(12, measured={"vin": 20}).D[0] == pytest.approx([1 / 20, 0, -12 / 400])
    with pytest.raises(fz.FuzzyctlError, match=r"no usual value of 'vin'.*measured="):
        Dividing(dt=DT).linearize(12)
    with pytest.raises(fz.FuzzyctlError, match="Did you mean 'speed'"):
        law.linearize(measured={"sped": 3})
    with pytest.raises(fz.FuzzyctlError, match="two are named 'top'"):
        Filtered(coupled.blt(), feedforward=[Feedforward("top", 1.0)]).to_control()


def test_any_name_is_a_valid_argument_and_no_input_overflows(tmp_path):
    names = ["step", "*/ Δp \\", "温度", "class", "Class", "manual", "kp"]
    terms = [Feedforward(name, 0.1 * place, lead=2.0, lag=0.3) for place, name in enumerate(names, 1)]
    law = Filtered(PID(1.0, 1.0, dt=DT, limits=(-9, 9)), feedforward=terms)
    fz.save(law, tmp_path / "w.c", precision="fixed", span=(-5, 5), ranges=dict.fromkeys(names, (0, 2)), tunable=True)
    main = """#include <stdio.h>
        #include "w.h"
        int main(void) {
            w_state s;
            w_init(&s);
            for (int k = 0; k < 999; k++) {
                const int32_t a = k % 3 ? INT32_MAX : INT32_MIN, b = k % 7 ? INT32_MIN : INT32_MAX;
                w_step(&s, 0, 0, a, b, a, a, b, b, a);
            }
            const int status = s.status;
            w_init(&s);
            const int32_t u = w_retune(&s, &s.settings, 0, 0, 0, 0, 0, 0, W_W_CLASS2_SCALE, 0, 0);
            printf("%d %.4f", status == W_BEYOND_SPAN, (double)u / W_U_SCALE);
        }"""
    assert run_main(tmp_path, main, *SANITIZE) == "1 0.5000"
    fz.save(law, tmp_path / "w.fmu")
    assert validate_fmu(tmp_path / "w.fmu") == []
    assert Unit(tmp_path / "w.fmu", **{"温度": 1.0, "manual2": 1.0, "kp": 1.0}).u == pytest.approx(0.3 + 0.6 + 0.7)


def test_the_command_line_takes_their_values_and_ranges(cli):
    fz.save(rules().law, "law.json")
    assert cli("eval", "law.json", "0", "0", "30", "-1000")[:2] == (0, "u = 1.3\n")
    assert "r, y, speed, wind" in cli("eval", "law.json", "0", "0")[2]
    fixed = ("export", "law.json", "law.c", "--precision", "fixed", "--span", "-20", "20")
    for given, complaint in {
        "speed=0,50": "needs the range of the measured disturbance 'wind'",
        "wind=-9": "NAME=LOW,HIGH",
        "wind=9,-9": "the range of wind",
        "wnd=-9,9": "Did you mean 'wind'",
        "wind=-1e12,1e12": "the range of wind is too wide for 32 bits",
    }.items():
        status, _, error = cli(*fixed, "--range", given)
        assert status == 2 and complaint in error and not Path("law.c").exists()
    out = cli(*fixed, "--range", "wind=-900,900")[1]
    assert "in speed, whose range is 5 to 35" in out and "in wind, whose range is -900 to 900" in out


@pytest.mark.parametrize("suffix", ["fis", "fcl", "fll"])
def test_a_rule_file_never_drops_the_feedforward_silently(cli, suffix):
    fz.save(rules().law, "law.json")
    assert cli("export", "law.json", f"law.{suffix}")[0] == 2
    with pytest.warns(fz.errors.ExportWarning) as caught:
        export_file(
            Path("law.json"),
            Path(f"law.{suffix}"),
            precision="double",
            span=None,
            ranges={},
            tunable=False,
            rules_only=True,
            scenario=None,
            data=None,
        )
    assert "the feedforward from wind" in str(caught[0].message)


def test_schedules_give_their_range():
    pid = scheduled().law.unlimited()
    loops = [pid, pid.replace(points=(0, 10, 20))]
    both = MultiPID((("top",), ("bottom",)), loops, dt=DT, **coupled.COLUMN)
    assert (pid.measured_ranges, both.measured_ranges) == ({"speed": (5, 35)}, {"speed": (0, 35)})
    assert both.linearize().D[1, 3] == pytest.approx(both.linearize(measured={"speed": 17.5}).D[1, 3])


def test_a_task_gives_the_range_and_refuses_one_that_changes_its_verdict(tmp_path):
    wind = {"wind": {"range": (-1000, 1000), "measured": True}}
    task = fz.Task(disturbances=wind, tolerance=0.01, duration=4.0)
    law = Filtered(PID(0.5, 0.01, dt=DT, limits=(-9, 9)), feedforward=[Feedforward("wind", -1e-3)])
    options = {"precision": "fixed", "span": (-5, 5), "plant": lags(["y"], ["u", "wind"], [[1, 1e-3]]), "task": task}
    found = fz.save(law, tmp_path / "law.c", **options)
    assert "whose range is -1000 to 1000" in repr(found) and found.exported.n_settled == len(found.exported.score)
    with pytest.raises(fz.FuzzyctlError, match=r"would change the verdict: it settles in.*range of wind"):
        fz.save(law, tmp_path / "law.c", ranges={"wind": (-100, 100)}, **options)


def test_the_command_line_shows_the_feedforward_in_words(cli):
    fz.save(LAW, "law.json")
    assert (
        "(vin \N{MINUS SIGN} 24) to the command; times 1.333, 1, 0.8 at vin = 18, 24, 30" in cli("show", "law.json")[1]
    )


def test_the_explorer_names_and_saves_each_term_of_the_feedforward(tmp_path):
    law = mimo().law
    law = law.replace(feedforward=[*law.feedforward, Feedforward("wind", 2e-3)])
    fz.save(law, tmp_path / "law.json")
    with exploring(tmp_path / "law.json", tmp_path) as client:
        edits = {"Feedforward 1 from wind to steam, lag": 0.5, "Feedforward from speed to reflux, origin": 7}
        client.ask("save", edits, name="new.json")
        assert "lag must be 0 or more" in client.refusal("check", {"Feedforward 3 from wind to reflux, lag": -1})
    terms = [Feedforward("wind", -1e-3, lag=0.5, command=1), Feedforward("speed", -0.02, 7.0), law.feedforward[2]]
    assert fz.load(tmp_path / "new.json") == law.replace(feedforward=terms)


def test_the_checks_move_the_measured_disturbances(tmp_path, monkeypatch):
    """The model of the export reads vin at half its scale, and so is wrong only through its feedforward."""
    scales = FixedStep.signal_scales.fget
    monkeypatch.setattr(FixedStep, "signal_scales", property(lambda fixed: scales(fixed) * [1, 1, 0.5]))
    with pytest.raises(fz.FuzzyctlError, match=r"would be off by.*the range of vin"):
        fz.save(LAW, tmp_path / "law.c", precision="fixed", span=(0, 30))
