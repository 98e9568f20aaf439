"""The time of a log is read in its true unit, or asked for."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import one_recording
from scipy.io import savemat

import fuzzyctl as fz

LOGS = Path(__file__).parent / "fixtures" / "logs"


@pytest.fixture
def timed(tmp_path):
    """Reads a log with these times."""

    def go(times, name="time"):
        rows = "".join(f'"{time}",{k % 3},{k}\n' for k, time in enumerate(times))
        (tmp_path / "log.csv").write_text(f"{name},u,y\n{rows}", encoding="utf-8")
        return fz.read_log(tmp_path / "log.csv")

    return go


def sampled(log, **options):
    return one_recording(log, ["u"], ["y"], **options)


@pytest.mark.parametrize(
    ("name", "dt"),
    [
        ("Time_ms.csv", 0.0025),
        ("timeMs.csv", 0.0025),
        ("time_hr.csv", 900),
        ("serial.csv", 60),
        ("mmss.csv", 1),
        ("monthname.csv", 1),
        ("iso_ampm.csv", 60),
    ],
)
def test_sample_times(name, dt):
    result = sampled(fz.read_log(LOGS / name))
    assert result.dt == dt and result.signals["y"].tolist() == list(range(0, 120, 3))


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("TIMEMS", 1e-3), ("ms_time", 1e-3), ("elapsedMinutes", 60), ("Zeit_Std", 3600), ("t_usec", 1e-6)],
)
def test_units_in_names(timed, name, seconds):
    assert sampled(timed(np.arange(9) / 2, name)).dt == seconds / 2


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("time_ticks", np.arange(9) / 2),
        ("date", np.arange(9) / 2),
        ("timestamp", 45352 + np.arange(9) / 1440),
        ("time", 0.5 + np.arange(9) / 86400),
        ("time", 1_700_000_000_000 + np.arange(9)),
    ],
)
def test_a_unit_that_is_not_evident_is_asked_for(timed, name, times):
    with pytest.raises(fz.FuzzyctlError, match="--time-unit"):
        sampled(timed(times, name))


@pytest.mark.parametrize("name", ["T_in", "T (°C)", "update", "tempsensor"])
def test_other_columns_are_not_taken_for_time(timed, name):
    assert sampled(timed([20.5, 21, 20, 22], name), dt=2).dt == 2


def test_two_fields_could_be_hours_or_minutes():
    log = fz.read_log(LOGS / "hhmm.csv")
    with pytest.raises(fz.FuzzyctlError, match="'11:50' could be hours and minutes, or minutes and seconds"):
        sampled(log)
    assert [sampled(log, unit=form).dt for form in ("hh:mm", "mm:ss")] == [60, 1]


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        (["23:00:00", "24:00:00", "1000:00:00"], [82_800, 86_400, 3_600_000]),
        (["59:59.0", "59:59.5", "00:00.0"], [3599, 3599.5, 3600]),
        (["11:59 AM", "12:00 PM", "1:01 pm"], [43_140, 43_200, 46_860]),
    ],
)
def test_clocks(timed, times, seconds):
    assert timed(times)["time"].tolist() == seconds


@pytest.mark.parametrize(
    "form",
    ["%d-%b-%y %H:%M", "%d %B %Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%Y/%m/%d %I:%M %p", "%d.%m.%Y %H:%M:%S,%f"],
)
def test_dates(timed, form):
    times = pd.date_range("2024-03-01 10:00", periods=9, freq="7h")
    assert timed(times.strftime(form))["time"].tolist() == times.tolist()


@pytest.mark.parametrize("odd", ["2024-02-30 10:00:02", "2024-02-28 10:75:02"])
def test_an_impossible_date_is_a_broken_line(timed, odd):
    with pytest.raises(fz.FuzzyctlError, match=f"line 4, .*'{odd}' does not fit"):
        timed(["2024-02-28 10:00:00", "2024-02-28 10:00:01", odd, "2024-02-28 10:00:03"])


def test_summer_time_invents_no_samples(timed):
    with pytest.raises(fz.FuzzyctlError, match=r"skips an hour at data row 25, .*summer time"):
        sampled(fz.read_log(LOGS / "dst_spring.csv"))
    with pytest.raises(fz.FuzzyctlError, match="skips an hour"):
        sampled(timed(["01:40:00", "01:50:00", "03:00:00", "03:10:00"]))
    zoned = [f"2024-03-31T{clock}" for clock in ("01:40+01:00", "01:50+01:00", "03:00+02:00", "03:10+02:00")]
    result = sampled(timed(zoned))
    assert result.dt == 600 and result.signals["y"].tolist() == [0, 1, 2, 3]


def test_samples_filled_into_a_gap_are_counted(timed):
    result = sampled(timed([0, 1, 2, 7, 8, 9], "t (s)"))
    assert len(result.signals["y"]) == 10
    assert "4 sample(s) that were never logged" in result.notes[1] and "data row 4" in result.notes[1]


@pytest.mark.parametrize(("structure", "field"), [("data", "t"), ("out", "tout")])
def test_time_within_a_matlab_structure(tmp_path, structure, field):
    k = np.arange(9.0)
    savemat(tmp_path / "log.mat", {structure: {field: k / 4, "u": k % 3, "y": k}})
    result = sampled(fz.read_log(tmp_path / "log.mat"))
    assert result.dt == 0.25 and result.signals[f"{structure}.y"].tolist() == k.tolist()
