"""The FMU keeps its sample time under any master's rounding, and takes over from any first command."""

import subprocess
import zipfile

import pytest
from conftest import program
from coupled import blt
from test_fmu import Unit

import fuzzyctl as fz
from fuzzyctl.controllers import PID

DT = 0.00025
DAYS = 3 * 86400.0
STARTS = [0.0, DAYS, 1.7e9, -1e6]


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    """At r = 1, its command is the number of samples that it has taken."""
    program("cc")
    path = tmp_path_factory.mktemp("fmu") / "counter.fmu"
    fz.save(PID(0.0, 1 / DT, dt=DT), path)
    return path


MASTERS = {
    "adds up its time": lambda start, t, k, h: (t + h, h),
    "takes differences of sums": lambda start, t, k, h: (t + h, (t + h) - t),
    "takes differences of products": lambda start, t, k, h: (start + (k + 1) * h, start + (k + 1) * h - t),
}


@pytest.mark.parametrize("master", MASTERS)
@pytest.mark.parametrize("substeps", [1, 7])
def test_co_simulation_takes_each_sample_at_its_step(counter, master, substeps):
    for start in STARTS:
        unit = Unit(counter, start=start)
        t = start
        for k in range(150 * substeps):
            unit.set(r=1.0)
            before = unit.u
            following, step = MASTERS[master](start, t, k, DT / substeps)
            unit.fmu.doStep(t, step)
            assert before == unit.u == k // substeps + 1
            t = following


@pytest.mark.parametrize("samples_per_step", [0.37, 2.5, 1000])
def test_a_step_need_not_divide_the_sample_time(counter, samples_per_step):
    for start in STARTS:
        unit = Unit(counter, start=start, r=1.0)
        for k in range(200):
            unit.fmu.doStep(start + k * samples_per_step * DT, samples_per_step * DT)
        assert unit.u == round(200 * samples_per_step)


@pytest.mark.parametrize("substeps", [1, 7])
def test_model_exchange_under_a_master_that_adds_up_its_time(counter, substeps):
    for start in STARTS:
        unit = Unit(counter, "ModelExchange", start=start, r=1.0)
        t = start
        for k in range(150 * substeps):
            unit.fmu.newDiscreteStates()
            unit.fmu.enterContinuousTimeMode()
            assert unit.u == k // substeps + 1
            t += DT / substeps
            unit.fmu.setTime(t)
            unit.fmu.enterEventMode()


def test_model_exchange_announces_samples_that_do_not_drift(counter):
    unit = Unit(counter, "ModelExchange", start=1.7e9, r=1.0)
    for k in range(1, 1000):
        following = unit.fmu.newDiscreteStates()[-1]
        unit.fmu.enterContinuousTimeMode()
        assert unit.u == k and following == 1.7e9 + k * DT
        unit.fmu.setTime(following)
        unit.fmu.enterEventMode()


LONG_MASTER = """#include "sources/counter.c"
int main(void)
{
    const reference r = 0, u = 2;
    const double one = 1;
    double t = 0, count;
    void *c = counter_fmi2Instantiate("a", CO_SIMULATION, "%s", "", NULL, 0, 0);
    for (long k = 1; k <= 10000000; k++, t += CONTROLLER_DT) {
        counter_fmi2SetReal(c, &r, 1, &one);
        counter_fmi2GetReal(c, &u, 1, &count);
        counter_fmi2DoStep(c, t, CONTROLLER_DT, 1);
        if (count != k) return 1;
    }
    return 0;
}
"""


def test_no_sample_slips_in_ten_million(counter, tmp_path):
    zipfile.ZipFile(counter).extract("sources/counter.c", tmp_path)
    (tmp_path / "main.c").write_text(LONG_MASTER % Unit(counter).description.guid)
    subprocess.run([program("cc"), "-O2", "main.c", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 0


def test_u_start_may_be_zero_or_the_bias_and_its_default_changes_nothing(tmp_path):
    program("cc")
    law = PID(2, b=0.5, origin=10, bias=3, dt=0.1)
    fz.save(law, path := tmp_path / "law.fmu")
    for first in (0.0, 3.0):
        assert Unit(path, r=50, y=50, u_start=first).u == pytest.approx(first)
    (default,) = (float(own.start) for own in Unit(path).description.modelVariables if own.name == "u_start")
    assert Unit(path, r=50, y=50, u_start=default).u == Unit(path, r=50, y=50).u == law.start().step(50, 50)


def test_a_command_without_a_start_has_its_bias(tmp_path):
    program("cc")
    law = blt(bias=(0.1, 0.2))
    fz.save(law, tmp_path / "law.fmu")
    first, second = law.named_channels.labels.u
    unit = Unit(tmp_path / "law.fmu", **{f"{first}_start": 0.0})
    assert unit.fmu.getReal([unit.places[first], unit.places[second]]) == pytest.approx([0, 0.2])
