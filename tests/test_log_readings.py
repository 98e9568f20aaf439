"""Readings that are missing or flagged are marked, and a log's gaps are never closed up."""

import numpy as np
import pandas as pd
import pytest
from conftest import one_recording

import fuzzyctl as fz
from fuzzyctl.formats import recordings

K = np.arange(200)
U = np.where(K < 30, 20.0, 60.0)
CLEAN_Y = 45 - 20 * np.exp(-np.maximum(K - 34, 0) / 40)
Y = CLEAN_Y + np.random.default_rng(0).normal(0, 0.03, len(K))
IS_BAD = (K >= 61) & (K < 70)


def table(**columns):
    return pd.DataFrame({"time_s": K, "u": U, "y": Y} | columns)


def missing_rows(sampled, output=0):
    return np.flatnonzero(sampled.missing[:, output]).tolist()


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", "Good", "Bad"),
        ("state", "OK", "Sensor fault"),
        ("y.Quality", "Good (non-specific)", "UncertainLastUsableValue"),
        ("Quality", "Good", "Out of service"),
        ("OPC quality", 192, 24),
        ("y_status", 0, 0x80310000),
        ("StatusCode", "0x00000000", "0x40900000"),
        ("valid", True, False),
        ("y_questionable", 0, 1),
        ("quality", 0, 3),
    ],
)
def test_flagged_rows_are_missing(name, good, bad):
    sampled = one_recording(table(y=np.where(IS_BAD, 0, Y), **{name: np.where(IS_BAD, bad, good)}), ["u"], ["y"])
    assert missing_rows(sampled) == K[IS_BAD].tolist() and not sampled.others()
    assert f"flagged by {name!r}: data rows 62-70" in sampled.notes[-1]
    np.testing.assert_allclose(sampled.signals["y"], Y, atol=0.2)


@pytest.mark.parametrize(
    "columns",
    [{"status": IS_BAD * 1}, {"quality": Y / 50}, {"mode": np.where(IS_BAD, "manual", "auto")}, {"freq": IS_BAD * 1}],
)
def test_other_columns_flag_nothing(columns):
    assert not one_recording(table(**columns), ["u"], ["y"]).missing.any()


@pytest.mark.parametrize("order", [["u", "Quality", "y", "Quality.5"], ["Quality", "u", "Quality.5", "y"]])
def test_each_of_several_quality_columns_speaks_of_its_neighbour(order):
    qualities = {"Quality": np.where(K == 99, "Bad", "Good"), "Quality.5": np.where(IS_BAD, "Bad", "Good")}
    sampled = one_recording(table(u=np.where(K == 99, 0, U), **qualities)[["time_s", *order]], ["u"], ["y"])
    assert missing_rows(sampled) == K[IS_BAD].tolist() and sampled.signals["u"].tolist() == U.tolist()


def test_a_signal_with_no_good_reading_is_refused():
    with pytest.raises(fz.FuzzyctlError, match=r"'y' has 0 reading.*flagged by 'y quality'"):
        one_recording(table(**{"y quality": "Bad"}), ["u"], ["y"])


@pytest.mark.parametrize("word", ["", "unavailable", "unknown", "I/O Timeout", "Bad Input", "inf"])
def test_words_in_place_of_a_reading(tmp_path, word):
    table(y=np.where(IS_BAD, word, Y.astype(str))).to_csv(tmp_path / "log.csv", index=False)
    sampled = one_recording(fz.read_log(tmp_path / "log.csv"), ["u"], ["y"])
    assert missing_rows(sampled) == K[IS_BAD].tolist() and "data rows 62-70" in sampled.notes[0]


def test_other_columns_come_on_the_same_grid():
    log = table(feed=np.where(K % 50 == 2, K, np.nan), note="text", empty=np.nan)
    others = one_recording(log, ["u"], ["y"], dt=2).others()
    assert list(others) == ["feed"] and others["feed"].tolist() == [2] * 26 + [52] * 25 + [102] * 25 + [152] * 24


def test_a_gap_splits_the_log():
    log = table(time_s=K + 500 * (K >= 80))
    first, second = recordings(log, ["u"], ["y"])
    assert first.signals["y"].tolist() == Y[:80].tolist() and second.signals["y"].tolist() == Y[80:].tolist()
    assert "501 s at data row 81, from 79 to 580" in first.notes[0]
    with pytest.raises(fz.FuzzyctlError, match=r"time jumps by 501 s at data row 81.*split the log"):
        one_recording(log, ["u"], ["y"])


@pytest.mark.parametrize("gap", [range(35, 60), range(35, 120)])
def test_a_gap_after_too_few_rows_keeps_its_length_and_is_missing(gap):
    (only,) = recordings(table().drop(gap), ["u"], ["y"])
    assert len(only.signals["y"]) == len(K) and missing_rows(only) == list(gap)


def test_a_step_that_falls_in_a_gap_is_not_given_a_time():
    with pytest.raises(fz.FuzzyctlError, match=r"moves only within a gap.*from 19 to 40"):
        recordings(table().drop(range(20, 40)), ["u"], ["y"])


def test_the_newest_row_may_come_first():
    sampled = one_recording(table()[::-1].reset_index(drop=True), ["u"], ["y"])
    assert sampled.signals["y"].tolist() == Y.tolist() and "newest row first" in sampled.notes[0]


def test_scraps_between_long_gaps_are_left_out_by_name():
    (only,) = recordings(table(time_s=K + 500 * (K >= 5)), ["u"], ["y"])
    assert only.signals["y"].tolist() == Y[5:].tolist() and "left out: data rows 1-5" in only.notes[1]
    with pytest.raises(fz.FuzzyctlError, match="at least 40 samples without a gap"):
        recordings(table(time_s=K + 500 * (K // 20)), ["u"], ["y"])


def test_a_long_loss_of_the_input_is_a_gap():
    parts = recordings(table(u=np.where((K >= 60) & (K < 120), np.nan, U)), ["u"], ["y"])
    assert [len(part.missing) for part in parts] == [60, 80]


@pytest.mark.parametrize("has_blanks", [True, False])
def test_the_silences_of_a_log_on_change_are_no_gaps(has_blanks):
    k = np.arange(900)
    u = np.where(k < 200, 20.0, 60.0)
    y = np.round(45 - 20 * np.exp(-np.maximum(k - 204, 0) / 40), 1)
    full = pd.DataFrame({"u": u, "y": y})
    is_new = full.diff().ne(0)
    is_new.iloc[-1] = True
    log = (full.where(is_new) if has_blanks else full).assign(time_s=k)[is_new.any(axis=1)]
    (only,) = recordings(log, ["u"], ["y"])
    assert only.dt == 1 and not only.missing.any()
    np.testing.assert_allclose([only.signals["u"], only.signals["y"]], [u, y])


def test_an_outage_of_a_log_on_change_is_a_gap():
    k = np.arange(600)
    y = np.round(45 - 20 * np.exp(-np.maximum(k - 104, 0) / 40), 1)
    is_logged = ((np.diff(y, prepend=0) != 0) | (k == 100)) & ((k < 115) | (k > 160))
    log = pd.DataFrame({"time_s": k, "u": k >= 100, "y": y})[is_logged]
    first, _ = recordings(log, ["u"], ["y"])
    assert first.signals["y"].tolist() == y[:115].tolist()


def test_a_gap_does_not_make_seconds_a_counter():
    log = table(time_s=K + 500 * (K >= 80)).rename(columns={"time_s": "t"})
    assert [part.dt for part in recordings(log, ["u"], ["y"])] == [1, 1]


def test_a_slower_output_sets_the_sample_time():
    sampled = one_recording(table(y=np.where(K % 4, np.nan, Y)), ["u"], ["y"])
    assert sampled.dt == 4 and sampled.signals["y"].tolist() == Y[::4].tolist() and not sampled.missing.any()


def test_the_later_of_two_rows_with_one_stamp_counts():
    log = pd.concat([table().iloc[[30]].assign(u=20.0), table()]).sort_index(kind="stable").reset_index(drop=True)
    sampled = one_recording(log, ["u"], ["y"])
    assert sampled.signals["u"].tolist() == U.tolist() and "data row 31" in sampled.notes[0]


@pytest.mark.parametrize("period", [0.1, 0.4, 0.5])
def test_coarse_stamps_are_spread(period):
    sampled = one_recording(table(time_s=np.floor(0.65 + period * K)), ["u"], ["y"])
    assert sampled.dt == pytest.approx(period, rel=1e-3) and sampled.signals["y"].tolist() == Y.tolist()


def test_coarse_stamps_keep_a_gap():
    first, second = recordings(table(time_s=(K + 3) // 10 + 60 * (K >= 97)), ["u"], ["y"])
    assert first.dt == 0.1 and [len(first.missing), len(second.missing)] == [97, 103]


def test_time_that_never_advances_is_refused():
    with pytest.raises(fz.FuzzyctlError, match="stands still"):
        one_recording(table(time_s=7), ["u"], ["y"])


def test_the_input_before_the_log():
    sampled = one_recording(table()[30:], ["u"], ["y"], input_before=[20])
    assert sampled.signals["u"].tolist() == U[20:].tolist() and missing_rows(sampled) == list(range(10))
    with pytest.raises(fz.FuzzyctlError, match="2 values, for 1 input"):
        one_recording(table(), ["u"], ["y"], input_before=[20, 30])


@pytest.mark.parametrize(("end", "status"), [(200, 0), (112, 1)])
def test_a_response_goes_on_after_a_gap(cli, end, status):
    table()[:end].drop(range(45, 70)).to_csv("log.csv", index=False)
    code, out, _ = cli("identify", "log.csv", "--input", "u", "--output", "y")
    assert code == status and ("shorter than the plant's response" in out) == bool(status)
    assert "split the log into recordings: 26 s at data row 46" in out
