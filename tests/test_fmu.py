"""The FMU under FMPy, in each order of calls that a master may use, and as model exchange."""

import re
import subprocess
import zipfile
from pathlib import Path
from tempfile import mkdtemp

import control
import fmpy
import numpy as np
import pytest
from conftest import program
from firmware import STRICT
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu
from samples import DT, FIXTURES, controllers
from test_channels import LOOPS
from test_fixed_point import distilled

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.plants import HDDServo

RATE = 1.664 / DT
DRIVE = control.ss([[0, RATE], [0, 0]], [[0], [RATE]], [[1, 0]], 0)


class Unit:
    """An instance, whose variables go by name."""

    def __init__(self, path, kind="CoSimulation", start=0.0, **values):
        self.description = fmpy.read_model_description(path)
        self.places = {variable.name: variable.valueReference for variable in self.description.modelVariables}
        self.fmu = fmpy.instantiate_fmu(fmpy.extract(path, mkdtemp(dir=path.parent)), self.description, kind)
        self.fmu.setupExperiment(startTime=start)
        self.fmu.enterInitializationMode()
        self.set(**values)
        self.fmu.exitInitializationMode()

    def set(self, **values):
        self.fmu.setReal([self.places[name] for name in values], list(values.values()))

    @property
    def u(self):
        return self.fmu.getReal([self.places["u"]])[0]


def flow(x, u, time):
    return x + RATE * time * np.array([x[1] + RATE * time * u / 2, u])


@pytest.fixture(scope="module")
def servo(tmp_path_factory):
    program("cc")
    path, law = tmp_path_factory.mktemp("fmu") / "servo unit.fmu", distilled()
    fz.save(law.replace(system=law.system.replace(name='<a href="x">&')), path)
    return path


def test_it_is_valid_and_says_which_binary_it_holds(servo):
    archive, description = zipfile.ZipFile(servo), fmpy.read_model_description(servo)
    assert validate_fmu(servo) == [] and description.description.startswith('<a href="x">&')
    page = archive.read("documentation/index.html").decode()
    assert f"binary is for {fmpy.platform}" in page and "<a href" not in page
    for kind in ("CoSimulation", "ModelExchange"):
        assert fmpy.simulate_fmu(servo, fmi_type=kind, stop_time=0.001, start_values={"r": 500.0})["u"][0] == 3


@pytest.mark.parametrize(("substeps", "read_first"), [(1, False), (1, True), (3, False), (7, True)])
def test_a_master_that_sets_before_it_reads_gets_our_loop_at_any_step(servo, substeps, read_first):
    expected, unit = fz.simulate(HDDServo(), distilled(), 90.0, 0.01), Unit(servo, start=1.0)
    x, h = np.zeros(2), DT / substeps
    for k in range(40 * substeps):
        unit.set(r=90.0, y=x[0] + 5 * (k % substeps))  # What it is shown between samples must not matter.
        before = unit.u
        unit.fmu.doStep(1.0 + k * h, h)
        u = before if read_first else unit.u
        assert u == pytest.approx(expected.u[k // substeps], abs=1e-10)
        x = HDDServo().step(x, [u]) if (k + 1) % substeps == 0 else x


def reading_first(path, step, h=None):
    """The output at each sample, under a master that reads all outputs, sets all inputs, and then steps."""
    unit, x, outputs = Unit(path, r=step), np.zeros(2), []
    h = h or float(unit.description.defaultExperiment.stepSize)
    for k in range(round(0.02 / h)):
        u = unit.u
        unit.set(y=x[0])
        unit.fmu.doStep(k * h, h)
        outputs.append(x[0])
        x = flow(x, u, h)
    return np.array(outputs[:: round(DT / h)])


@pytest.mark.parametrize("step", [1.0, 90.0, -500.0])
def test_a_master_that_reads_before_it_sets_gets_it_at_the_suggested_step(servo, step):
    expected = fz.simulate(DRIVE, distilled(), step, 0.02).y[:-1]
    np.testing.assert_allclose(found := reading_first(servo, step), expected, atol=0.025 * abs(step))
    assert abs(found[-20:] - step).max() < 1e-3
    assert abs(reading_first(servo, step, DT)[-20:] - step).max() > 0.02 * abs(step)  # A whole sample is too late.


def test_a_loop_with_little_delay_margin_gets_a_shorter_step(tmp_path, envelope):
    program("cc")
    bold = fz.load(FIXTURES / "v2" / "pid_tuned.json")
    bold = bold.replace(kd=bold.kd * 0.98 * fz.margins(HDDServo(), bold).gain[1])
    fz.save(bold, path := tmp_path / "bold.fmu", plant=HDDServo(), task=envelope)
    step = float(fmpy.read_model_description(path).defaultExperiment.stepSize)
    assert step <= 0.1 * fz.margins(HDDServo(), bold).delay < DT / 100


@pytest.mark.parametrize("name", ["distilled", "pid", "pd_flc"])
def test_as_model_exchange_it_equals_our_loop(name, tmp_path):
    program("cc")
    law = distilled() if name == "distilled" else controllers()[name]
    fz.save(law, tmp_path / "law.fmu")
    unit, x, time = Unit(tmp_path / "law.fmu", "ModelExchange", start=2.0), np.zeros(2), 2.0
    for expected in fz.simulate(DRIVE, law, 90.0, 0.01).u:
        for y in (-77.0, x[0]):  # An event iteration, whose first guess must leave no trace.
            unit.set(r=90.0, y=y)
            *_, has_next, following = unit.fmu.newDiscreteStates()
        unit.fmu.enterContinuousTimeMode()
        assert has_next and following == pytest.approx(time + DT) and unit.u == pytest.approx(expected, abs=1e-9)
        unit.fmu.setTime(time + DT / 2)
        unit.fmu.enterEventMode()  # Another model's event takes no sample.
        unit.set(y=123.0)
        assert unit.fmu.newDiscreteStates()[-1] == following
        unit.fmu.enterContinuousTimeMode()
        unit.fmu.setTime(following)
        assert unit.u == pytest.approx(expected, abs=1e-9)  # It changes only in an event.
        x, time = flow(x, unit.u, DT), following
        unit.fmu.enterEventMode()


def test_gains_limits_and_the_first_command_are_parameters(tmp_path):
    program("cc")
    fz.save(PID(2.0, 1.0, dt=0.1), path := tmp_path / "law.fmu")
    unit = Unit(path, r=5.0, y=5.0, kp=3.0, kd=0.5, u_max=50.0, u_start=42.0)
    running = PID(3.0, 1.0, 0.5, dt=0.1, limits=(-np.inf, 50)).start(42.0)
    for k, y in enumerate([5.0, 4.9, 4.7, -9.0, 5.0]):
        unit.set(y=y)
        unit.fmu.doStep(0.1 * k, 0.1)
        assert unit.u == pytest.approx(running.step(5.0, y))
    unit.set(y=-9.0, u_max=7.0)
    unit.fmu.doStep(0.5, 0.1)
    assert unit.u == 7
    unit.fmu.reset()
    unit.set(r=1.0)
    assert unit.u == pytest.approx(2.1)


def test_a_saved_state_comes_back_and_a_wrong_call_is_explained(servo, capfd):
    unit = Unit(servo, r=3.0)
    unit.fmu.doStep(0, DT)
    saved, commands = unit.fmu.getFMUstate(), []
    for _ in range(2):
        unit.fmu.setFMUstate(saved)
        unit.set(y=1.0)
        unit.fmu.doStep(DT, 3 * DT)
        commands.append(unit.u)
    unit.fmu.freeFMUstate(saved)
    assert commands[0] == commands[1] != 0
    with pytest.raises(FMICallException):
        unit.set(u=1.0)
    assert "no input or parameter" in capfd.readouterr().out


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_two_units_export_only_their_prefixed_functions_and_link_into_one_program(compiler, tmp_path):
    program(compiler)
    for name, law in (("one", controllers()["pd_flc"]), ("two", LOOPS["rules"]()[1])):
        fz.save(law, tmp_path / f"{name}.fmu")
        zipfile.ZipFile(tmp_path / f"{name}.fmu").extract(f"sources/{name}.c", tmp_path)
        subprocess.run([compiler, *STRICT, "-O2", "-c", f"sources/{name}.c"], cwd=tmp_path, check=True)
        listed = subprocess.run(
            ["nm", "-g", "--defined-only", f"{name}.o"], cwd=tmp_path, capture_output=True, text=True
        )
        standard = (Path(fmpy.__file__).parent / "c-code" / "fmi2Functions.h").read_text()
        functions = re.findall(r"fmi2FullName\((fmi2\w+)\)", standard)
        assert {line.split()[-1] for line in listed.stdout.splitlines()} == {f"{name}_{own}" for own in functions}
    main = "const char *one_fmi2GetVersion(void), *two_fmi2GetVersion(void);\n"
    (tmp_path / "main.c").write_text(
        main + "int main(void) { return *one_fmi2GetVersion() != *two_fmi2GetVersion(); }\n"
    )
    subprocess.run([compiler, "main.c", "one.o", "two.o", "-lm"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


def test_the_command_in_its_documentation_builds_a_working_binary(servo, tmp_path):
    folder = Path(fmpy.extract(servo, tmp_path / "unit"))
    (binary,) = folder.glob("binaries/*/*")
    binary.unlink()
    command = re.search("<pre>(.*)</pre>", (folder / "documentation" / "index.html").read_text())[1]
    command = command.replace("FOLDER", binary.parent.name).replace(".SUFFIX", binary.suffix)
    subprocess.run(command.split(), cwd=folder, check=True)
    assert fmpy.simulate_fmu(folder, stop_time=0.001, start_values={"r": 500.0})["u"][0] == 3
