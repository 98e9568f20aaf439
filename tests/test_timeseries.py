"""MATLAB's timeseries and Simulink's containers. mat-io writes the small files, in the layout of a real one."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import one_recording
from matio import save_to_mat
from matio.utils.matclass import MatlabOpaque
from scipy.signal import lfilter

import fuzzyctl as fz
from fuzzyctl.errors import LogWarning

T = np.arange(400) / 10
U = np.repeat(np.random.default_rng(0).uniform(-1, 1, 40), 10)
Y = lfilter([0, 0.2], [1, -0.8], U)
EMPTY = np.empty((0, 0))


def matlab(classname, **properties):
    return MatlabOpaque(properties, classname)


def struct(**fields):
    record = np.empty((1, 1), dtype=[(name, object) for name in fields])
    for name, value in fields.items():
        record[0, 0][name] = value
    return record


def series(data, time=T, *, time_unit="seconds", unit="", method="linear"):
    data, steps = np.asarray(data), np.diff(time)
    times = {"Time_": np.reshape(time, (-1, 1)), "Start_": EMPTY, "Increment_": EMPTY}
    if steps.size and np.allclose(steps, steps[0]):
        times = {"Time_": EMPTY, "Start_": float(time[0]), "Increment_": float(steps[0])}
    return matlab(
        "timeseries",
        Data_=data[:, None] if data.ndim == 1 else data,
        Time_=EMPTY,
        IsTimeFirst_=np.array([[data.ndim < 3]]),
        TimeInfo=matlab("tsdata.timemetadata", Units=time_unit, Length=float(len(time)), **times),
        DataInfo=matlab("tsdata.datametadata", Units=unit, Interpolation=matlab("tsdata.interpolation", Name=method)),
    )


def dataset(*signals, storage="RamDatasetStorage", key="Elements"):
    elements = np.empty((1, len(signals)), dtype=object)
    elements[0] = [matlab("Simulink.SimulationData.Signal", Name=name, Values=values) for name, values in signals]
    stored = matlab(f"Simulink.SimulationData.Storage.{storage}", **{key: elements})
    return matlab("Simulink.SimulationData.Dataset", any=struct(Name="logsout", Storage=stored))


@pytest.fixture
def read(tmp_path):
    def saved_and_read(sheet=None, version="v7", **variables):
        save_to_mat(str(tmp_path / "log.mat"), variables, version=version)
        return fz.read_log(tmp_path / "log.mat", sheet=sheet)

    return saved_and_read


def test_a_file_from_simulink(shared):
    log = fz.read_log(shared / "logs" / "simulink_timeseries.mat")
    assert list(log) == ["time", "u1u2_1", "u1u2_2", "u1u2_3", "u1u2_4", "y1y2_1", "y1y2_2"]
    np.testing.assert_array_equal(log["time"], np.arange(4801) / 4)
    found = one_recording(log, ["u1u2_2"], ["y1y2_2"])
    assert (found.dt, found.notes, found.signals["u1u2_2"][0]) == (0.25, [], 50)


def test_identify_finds_the_sample_time(cli):
    save_to_mat("run.mat", {"u": series(U), "y": series(Y), "tout": T}, version="v7")
    assert cli("identify", "run.mat", "--input", "u", "--output", "y", "--max-rules", "2")[0] == 0
    assert fz.load("out/model.json").dt == pytest.approx(0.1)


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_columns_units_and_constants(read, version):
    both = np.column_stack([U, Y])
    log = read(
        version=version,
        wide=series(both, unit="V"),
        deep=series(both.T[:, None], T * 1000, time_unit="milliseconds"),
        constant=series([3.0], [0.0]),
        run={"y": series(Y), "gain": 2.0, "u": U},
    )
    assert set(log) == {"time", "wide_1", "wide_2", "deep_1", "deep_2", "run.y", "run.u"}
    for names in (["wide_1", "wide_2"], ["deep_1", "deep_2"], ["run.u", "run.y"]):
        np.testing.assert_array_equal(log[names], both)
    np.testing.assert_allclose(log["time"], T)
    assert log.attrs["units"] == {"time": "s", "wide_1": "V", "wide_2": "V"}


def test_uneven_time_is_kept_and_then_resampled(read):
    t = T + 0.03 * np.sin(np.arange(400))
    log = read(u=series(U, t), y=series(2 * t, t))
    np.testing.assert_array_equal(log["time"], t)
    found = one_recording(log, ["u"], ["y"], dt=0.1)
    np.testing.assert_allclose(found.signals["y"][:399], 2 * T[:399], atol=1e-12)


def test_slower_signals_are_interpolated_in_their_own_way_with_a_warning(read):
    slow = np.arange(40.0)
    with pytest.warns(LogWarning, match=r"u \(40 samples\), ramp \(40 samples\): interpolated at the 400 times of y"):
        log = read(u=series(U[::10], slow, method="zoh"), ramp=series(slow, slow), y=series(Y))
    np.testing.assert_array_equal(log["u"], U)
    np.testing.assert_allclose(log["ramp"], np.minimum(T, 39))


@pytest.mark.parametrize("time", [T[:200], T + 5, T[::-1]])
def test_other_records_must_be_picked_from(read, time):
    variables = {"u": series(U), "y": series(Y), "old": series(time, time)}
    with pytest.raises(fz.FuzzyctlError, match=r"log.mat: .*different times \(u from 0 to 39.9 s.*--sheet"):
        read(**variables)
    assert list(read("u, y", **variables)) == ["time", "u", "y"]
    with pytest.raises(fz.FuzzyctlError, match="unknown variable 'z'"):
        read("u,z", **variables)


def test_vectors_of_another_length_are_left_out_with_a_warning(read):
    with pytest.warns(LogWarning, match="den: left out"):
        log = read(y=series(Y), den=np.array([5.0, 1.0]), time=2 * T)
    assert list(log) == ["timeseries.time", "time", "y"]


def test_a_simulation_output_with_a_dataset(read):
    logsout = dataset(
        ("u", series(U)), ("", series(Y)), ("bus", struct(y=series(Y))), ("x", series(U)), ("x", series(Y))
    )
    out = matlab("Simulink.SimulationOutput", Data=struct(logsout=logsout, tout=T))
    log = read(out=out)
    assert [name.removeprefix("out.logsout.") for name in log] == ["time", "out.tout", "u", "2", "bus.y", "x_4", "x_5"]
    np.testing.assert_array_equal(one_recording(log, ["u"], ["y"]).signals["out.logsout.bus.y"], Y)
    assert list(read("out.logsout.bus", out=out)) == ["time", "out.logsout.bus.y"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (series(Y * 1j), "timeseries y holds no real numbers"),
        (series(Y[:-1]), "timeseries y lacks a time for each of its 399 samples"),
        (series(Y, time_unit="moons"), "timeseries y counts time in 'moons'"),
        (dataset(("y", series(Y)), storage="MatFileDatasetStorage", key="Elements_"), "Dataset y .* with -v7"),
        (matlab("tf", Ts=0.1), "no numeric vectors or timeseries"),
    ],
)
def test_what_cannot_be_read_is_named(read, value, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        read(y=value)


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_a_truncated_file(read, tmp_path, version):
    read(version=version, y=series(Y))
    path = tmp_path / "log.mat"
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(fz.FuzzyctlError, match="not a readable MATLAB file"):
        fz.read_log(path)


def test_other_objects_are_passed_over(read):
    assert list(read(plant=matlab("tf", Ts=0.1), u=U, y=Y)) == ["u", "y"]


def test_the_options_of_pandas_stay_as_they_were(read, tmp_path):
    read(u=series(U))
    code = "import pandas as pd, fuzzyctl as fz; pd.options.future.infer_string = False; fz.read_log('log.mat')"
    command = [sys.executable, "-c", f"{code}; print(pd.options.future.infer_string)"]
    assert subprocess.check_output(command, cwd=tmp_path).strip() == b"False"


def test_without_the_extra_plain_arrays_are_read_and_the_rest_names_it(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "matio", None)
    assert list(read(u=U, y=Y)) == ["u", "y"]
    for contents in ({"u": series(U)}, {"u": U, "version": "v7.3"}):
        with pytest.raises(fz.FuzzyctlError, match=r'pip install "fuzzyctl\[mat\]".*restart the kernel'):
            read(**contents)
