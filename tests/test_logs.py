import io
import os
import threading
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import one_recording
from scipy.io import savemat

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.errors import LogWarning
from fuzzyctl.formats.files import read_bytes

CLEAN = "t,u,y\n" + "".join(f"{k / 10},{1.5 - k},{k * k / 8}\n" for k in range(12))
EXPECTED = np.array([[k / 10, 1.5 - k, k * k / 8] for k in range(12)])


@pytest.fixture
def read(tmp_path):
    def go(text, encoding="utf-8", **options):
        (tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return fz.read_log(tmp_path / "log.csv", **options)

    return go


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n") + ",,\n,,\n",
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        '"' + CLEAN.replace(",", '";"').replace(".", ",").replace('";"', '","').replace("\n", '"\n"')[:-1],
        "\N{BYTE ORDER MARK}Bench run 7, 2024\nOperator:,AB\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# logged at 10 Hz\n# " + CLEAN,
        CLEAN.replace("t,u,y\n", "t,u,y\ns,V,°C\n"),
    ],
    ids=range(14),
)
def test_files_as_people_save_them(read, text):
    log = read(text)
    assert list(log.columns) == ["t", "u", "y"]
    np.testing.assert_array_equal(log.to_numpy(float), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_encodings_and_units(read, encoding):
    log = read(CLEAN.replace("t,u,y", "Durée [ms],Débit,Température (°C)"), encoding)
    assert log.attrs["units"] == {"Durée [ms]": "ms", "Température (°C)": "°C"}


def test_workbooks_and_matlab_files(tmp_path):
    table = pd.DataFrame(EXPECTED, columns=["t", "u", "y"])
    table.to_excel(tmp_path / "log.xlsx", index=False, startrow=2)
    savemat(tmp_path / "log.mat", {name: table[name].to_numpy() for name in table} | {"note": "x", "gain": 2})
    for name in ("log.xlsx", "log.mat"):
        np.testing.assert_array_equal(fz.read_log(tmp_path / name)[["t", "u", "y"]].to_numpy(float), EXPECTED)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:150])
        with pytest.raises(fz.FuzzyctlError, match="not a readable"):
            fz.read_log(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.4,-2.5,2.0", "0.4,-2.5"), "line 6, .*2 values where the table has 3"),
        (CLEAN.replace("0.4,-2.5,2.0", "0.4,-2.5,2.0,9"), "line 6, .*4 values"),
        (CLEAN.replace("-2.5", "oops!"), "line 6, .*'oops!' does not fit the column 'u'"),
        (CLEAN.replace("0.0,1.5,0.0", "0.0,ERR,0.0"), "line 2, "),
        ("a;b\n" + "1,234;5\n2,345;6\n" * 3, "line 2: '1,234' could have a decimal comma or a thousands separator"),
        ("d,v\n" + "".join(f"0{k}/02/2024,1\n" for k in range(1, 7)), "either the day or the month"),
        ("", "no table"),
        ("just words\nand more\n", "no table"),
    ],
    ids=range(8),
)
def test_broken_or_ambiguous_files_are_refused(read, text, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        read(text)


def test_options_settle_what_is_open(read):
    assert read("a;b\n" + "1,234;5\n" * 4, decimal=",")["a"][0] == 1.234
    assert read("a;b\n" + "1,234;5\n" * 4, decimal=".")["a"][0] == 1234
    with pytest.warns(LogWarning, match="1 broken line.*: 6"):
        assert len(read(CLEAN.replace("-2.5", "oops!"), skip_broken=True)) == 11
    assert np.isnan(read(CLEAN.replace("-2.5", ""))["u"][4])


@pytest.mark.parametrize(
    ("name", "shape", "column", "last"),
    [
        ("arduino_motor_position.csv", (2970, 4), "Encoder", -130),
        ("scope_agilent_motor.csv", (2000, 3), "x-axis", 2.035),
        ("scope_rigol_step.csv", (1200, 3), "time", -4.9e-4 + 1199 * 5e-6),
        ("maxpid_semicolon_decimal_comma.csv", (51, 8), "POSITION", 60.1),
        ("oven_pid_clock_time.csv", (429, 8), "datetime", 11 * 3600 + 44 * 60 + 40),
    ],
)
def test_real_logs_are_read_whole(shared, name, shape, column, last):
    log = fz.read_log(shared / "logs" / name)
    assert log.shape == shape and log[column].iloc[-1] == pytest.approx(last)


def test_real_matlab_and_terminal_logs(shared):
    assert fz.read_log(shared / "logs" / "tank_level_pid.mat").shape == (3050, 4)
    with pytest.raises(fz.FuzzyctlError, match="line 2, "):
        fz.read_log(shared / "logs" / "putty_motor_test.log")
    with pytest.warns(LogWarning):
        log = fz.read_log(shared / "logs" / "putty_motor_test.log", skip_broken=True)
    assert log.shape == (133, 4) and np.isinf(log["column4"]).sum() == 89


def test_uneven_time_is_resampled(read):
    log = read("Time (ms),U,y\n0,0,0\n10,2,1\n25,4,2.5\n30,4,3\n40,4,4\n")
    sampled = one_recording(log, ["u"], ["y"])
    assert sampled.dt == 0.01 and "resampled" in sampled.notes[0]
    np.testing.assert_allclose([sampled.signals["U"], sampled.signals["y"]], [[0, 2, 3, 4, 4], [0, 1, 2, 3, 4]])
    midnight = read("clock time,u,y\n23:59:58,0,0\n23:59:59,1,0\n00:00:00,1,1\n00:00:01,0,2\n")
    assert one_recording(midnight, ["u"], ["y"]).dt == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.4,", "0.2,"), "runs backwards at data row 5"),
        (CLEAN.replace("t,u,y", "t,v,y"), "unknown column 'u'.*t, v, y"),
        (CLEAN.replace("0.4,", ","), "first in data row 5"),
        ("time,u,y\n" + "".join(f"{4720 + 15 * k},1,2\n" for k in range(9)), "--time-unit"),
    ],
    ids=range(4),
)
def test_bad_time_or_columns(read, text, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        one_recording(read(text), ["u"], ["y"])


def test_a_damaged_first_row_is_not_taken_for_the_header(tmp_path):
    (tmp_path / "log.csv").write_text("t,u,y\nabout 0,1,2\n1,2,3\n2,3,4\n3,4,5\n")
    with pytest.raises(fz.FuzzyctlError, match="line 2"):
        fz.read_log(tmp_path / "log.csv")


def test_a_short_utf_8_file_with_a_typographic_minus(tmp_path):
    (tmp_path / "log.csv").write_text("t,u\n0,1.5\n1,\N{MINUS SIGN}3.0\n2,4\n", encoding="utf-8")
    assert fz.read_log(tmp_path / "log.csv")["u"].tolist() == [1.5, -3, 4]


def test_eval_takes_the_reading_options(cli):
    fz.save(PID(2.0, dt=0.1), "p.json")
    Path("points.txt").write_bytes("r:y:č\n1,500:1,250:7\n2,500:1,000:7\nEnd\n".encode("utf-16-le"))
    options = ["--separator", ":", "--decimal", ",", "--header", "1", "--encoding", "utf-16-le", "--skip-broken"]
    with pd.ExcelWriter("points.xlsx") as book:
        pd.DataFrame({"r": [9, 9], "y": [0, 0]}).to_excel(book, sheet_name="a", index=False)
        pd.DataFrame({"r": [1.5, 2.5], "y": [1.25, 1]}).to_excel(book, sheet_name="b", index=False)
    for table in (["points.txt", *options], ["points.xlsx", "--sheet", "b"]):
        with warnings.catch_warnings(action="ignore", category=LogWarning):
            status, out, _ = cli("eval", "p.json", "--table", *table)
        assert status == 0 and pd.read_csv(io.StringIO(out))["u"].tolist() == [0.5, 3]


def test_a_small_file_reserves_little_memory(tmp_path):
    (tmp_path / "log.csv").write_bytes(b"1,2\n")
    tracemalloc.start()
    try:
        assert read_bytes(tmp_path / "log.csv", 500) == b"1,2\n"
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("piped", [False, True])
def test_the_size_limit_holds_for_files_and_pipes(tmp_path, piped):
    def holding(size):
        path = tmp_path / str(size)
        if piped:
            os.mkfifo(path)
            threading.Thread(target=path.write_bytes, args=(b"7" * size,), daemon=True).start()
        else:
            path.write_bytes(b"7" * size)
        return path

    assert read_bytes(holding(1_000_000), 1) == b"7" * 1_000_000
    with pytest.raises(fz.FuzzyctlError, match="limit of 1 MB"):
        read_bytes(holding(1_000_001), 1)
