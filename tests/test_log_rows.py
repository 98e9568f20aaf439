"""No row of a log vanishes and no number changes silently."""

import csv
import datetime
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import one_recording

import fuzzyctl as fz
from fuzzyctl.errors import LogWarning
from fuzzyctl.formats import column
from fuzzyctl.formats.logs import _text

LOGS = Path(__file__).parent / "fixtures" / "logs"
NAN = np.nan


def lines(row, count=30):
    return "".join(f"{row(k)}\n" for k in range(count))


BODY = lines(lambda k: f"{k / 2},{k % 5},{3 * k}")
VALUES = np.array([[k / 2, k % 5, 3 * k] for k in range(30)])


@pytest.fixture
def read(tmp_path):
    def go(text, saved_as="utf-8", **options):
        (tmp_path / "log.csv").write_bytes(text.encode(saved_as))
        return fz.read_log(tmp_path / "log.csv", **options)

    return go


@pytest.mark.parametrize(
    ("name", "length", "missing"),
    [
        ("bench_na.csv", 300, list(range(19, 280, 20))),
        ("empty_rows.csv", 40, [5, 6, 20]),
        ("first_row_nan.csv", 40, [0]),
        ("empty_first_rows.csv", 40, [0, 1, 2]),
    ],
)
def test_missing_samples_keep_their_place(name, length, missing):
    log = fz.read_log(LOGS / name)
    assert list(log.columns) == (LOGS / name).read_text().splitlines()[0].split(",")
    assert len(log) == length and np.flatnonzero(log.isna().any(axis=1)).tolist() == missing
    holed = log.columns[log.isna().any()][-1]
    with pytest.raises(fz.FuzzyctlError, match=f"first in data row {missing[0] + 1}"):
        column(log, holed)
    assert np.flatnonzero(one_recording(log, [], [holed], dt=0.1).missing).tolist() == missing


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\n1.5\n\n2.5\n#N/A\n4\n\n", [[1.5], [NAN], [2.5], [NAN], [4]]),
        ("u\ty\n1\t2\n\t\n# a remark\n#DIV/0!\t3\n4\t5\n", [[1, 2], [NAN, NAN], [NAN, 3], [4, 5]]),
        ("u,y\n,\n# a remark\n2,3\n", [[NAN, NAN], [2, 3]]),
        ("#N/A,1\n2,3\n4,5\n", [[NAN, 1], [2, 3], [4, 5]]),
        ("u,y\n-,-\n2,3\n4,5\n", [[NAN, NAN], [2, 3], [4, 5]]),
    ],
)
def test_other_forms_of_missing_samples(read, text, expected):
    np.testing.assert_array_equal(read(text), expected)


def test_a_time_column_keeps_the_rows_around_an_empty_one_in_place(read):
    log = read("t (s),u,y\n" + BODY.replace("\n", "\n,,\n"))
    sampled = one_recording(log, ["u"], ["y"])
    assert len(log) == 59 and sampled.dt == 0.5 and "29 row(s) of the log are empty" in sampled.notes[0]
    np.testing.assert_array_equal(sampled.signals["y"], VALUES[:, 2])


def test_labels_that_start_like_comments_are_rows(read):
    assert read("run,y\n" + lines(lambda k: f"#{k},{k}"))["y"].tolist() == list(range(30))


def test_points_that_could_group_thousands():
    with pytest.raises(fz.FuzzyctlError, match=r"line 4: '1.000' could have a decimal point or a thousands separator"):
        fz.read_log(LOGS / "thousands_points.csv")
    assert fz.read_log(LOGS / "thousands_points.csv", decimal=",")["y"].tolist() == list(range(950, 1900, 25))
    assert fz.read_log(LOGS / "thousands_points.csv", decimal=".")["y"][3] == 1.025


@pytest.mark.parametrize("separator", [",", "\t", " ", "|"])
@pytest.mark.parametrize("form", ["g", ".3f"])
@pytest.mark.parametrize("values", [[1.234, 2.345], [1, 1.125, 2, 2.375], [975, 1.234, -100, 12.125]])
def test_three_decimals_are_not_in_doubt(read, separator, form, values):
    cells = [format(value, form) for value in values]
    table = lines(lambda k: f"{k}{separator}{cells[k]}", len(cells))
    assert read(f"t{separator}y\n{table}")["y"].tolist() == values
    assert read("\n".join(["y", *cells]))["y"].tolist() == values


@pytest.mark.parametrize("mark", ".,")
def test_a_number_with_an_exponent_groups_no_thousands(read, mark):
    assert read(f"t;y\n0;1{mark}250E-03\n1;2{mark}500E+01\n")["y"].tolist() == [0.00125, 25]


def test_one_quoted_comma_does_not_change_the_decimal_mark(read):
    with pytest.raises(fz.FuzzyctlError, match=r"line 11, .*'7,5' does not fit"):
        read("u,y\n" + lines(lambda k: '"7,5",1.234' if k == 9 else f"{k},{k + 1}.234"))


def test_points_that_could_group_thousands_between_tabs(read):
    with pytest.raises(fz.FuzzyctlError, match=r"line 4: '1.000' could have a decimal point or a thousands separator"):
        read((LOGS / "thousands_points.csv").read_text().replace(";", "\t"))


def test_whole_numbers_between_spaces_are_not_joined_under_a_title(read):
    assert read("Run\n" + lines(lambda k: f"{k + 1} {100 + k}")).iloc[0].tolist() == [1, 100]


@pytest.mark.parametrize("block", [40, 100_000])
def test_a_number_without_the_suffix_of_the_others_is_not_put_on_their_scale(read, monkeypatch, block):
    monkeypatch.setattr(_text, "_BLOCK", block)
    with pytest.raises(fz.FuzzyctlError, match="does not fit the column 'y'"):
        read("t,y\n" + lines(lambda k: f"{k},975" if k < 10 else f"{k},1.{k}k"))
    assert read("t,y\n" + lines(lambda k: f"{k},0" if k < 10 else f"{k},{k}V")).attrs["units"] == {"y": "V"}


@pytest.mark.parametrize("earlier", ["t,u,y\n0,1,2\nboot\n", "t,u\n" + lines(lambda k: f"{k},{k}", 9)])
def test_an_earlier_table_is_no_preamble(read, earlier):
    text, line = earlier + "t,u,y\n" + BODY, earlier.count("\n") + 1
    with pytest.raises(fz.FuzzyctlError, match=f"starts one table, and line {line} another"):
        read(text)
    np.testing.assert_array_equal(read(text, header=line), VALUES)


def test_names_that_are_lined_up_with_extra_tabs_do_not_shift(read):
    with pytest.raises(fz.FuzzyctlError, match="line 1 has a gap among its names"):
        read("t\t\tu\ty\n" + BODY.replace(",", "\t"))


def test_a_long_column_of_labels_may_start_with_numbers(read, monkeypatch):
    monkeypatch.setattr(_text, "_BLOCK", 40)
    labels = ["1"] * 10 + ["auto"] * 20
    assert read("t,mode\n" + lines(lambda k: f"{k},{labels[k]}"))["mode"].tolist() == labels


@pytest.mark.parametrize("group", [".", " ", "'", "\N{NO-BREAK SPACE}"])
def test_thousands_are_read_where_another_column_shows_the_decimal_mark(read, group):
    text = "t;y\n" + lines(lambda k: f"{k},5;" + f"{950 + 25 * k:_}".replace("_", group))
    assert read(text)["y"].tolist() == list(range(950, 1700, 25))


@pytest.mark.parametrize(("name", "cell"), [("stray_comma.csv", "1,250"), ("space_in_cell.csv", "12 34")])
def test_a_stray_separator_makes_no_number(name, cell):
    with pytest.raises(fz.FuzzyctlError, match=f"line 11, .*'{cell}' does not fit the column 'y'"):
        fz.read_log(LOGS / name)


@pytest.mark.parametrize(("usual", "slip"), [("7,25", "1.250"), ("7", "12 345"), ("7", "1k"), ("7", "1\x002")])
def test_other_slips_make_no_number(read, usual, slip):
    with pytest.raises(fz.FuzzyctlError, match="line 11, "):
        read("t;y\n" + lines(lambda k: f"{k};{slip if k == 9 else usual}"))


@pytest.mark.parametrize("name", ["int2_footer.csv", "footer_txt.csv"])
def test_a_footer_is_named(name):
    with pytest.raises(fz.FuzzyctlError, match="line 42, 'End of log'"):
        fz.read_log(LOGS / name)
    with pytest.warns(LogWarning, match="line 42, 'End of log'"):
        log = fz.read_log(LOGS / name, skip_broken=True)
    assert log[["u", "y"]].to_numpy().tolist() == [[k % 7, 3 * k] for k in range(40)]


def test_one_column_of_decimal_commas_or_two_of_whole_numbers(read):
    assert read("speed\n1,5\n2,25\n3\n")["speed"].tolist() == [1.5, 2.25, 3]
    assert read("Motor test\n" + lines(lambda k: f"{k},{3 * k}")).iloc[4].tolist() == [4, 12]


@pytest.mark.parametrize("name", ["extra_name2.csv", "dash_column.csv", "empty_text_col.csv"])
def test_an_empty_column(name):
    log = fz.read_log(LOGS / name)
    assert log.shape == (40, 4) and log.iloc[:, 3].isna().all() and log["y"].tolist() == list(range(40))


def test_labview_files(read):
    log = fz.read_log(LOGS / "empty_last_column.lvm")
    np.testing.assert_array_equal(log, [[0, 1.5, 0.25, NAN], [0.5, 1.5, 0.75, NAN], [1, 2.5, 1.25, NAN]])
    preamble = "LabVIEW Measurement\t\nSamples\t30\t30\t\nDelta_X\t0,5\t0,5\t\n***End_of_Header***\t\t\t\n"
    rows = BODY.replace(",", "\t").replace(".", ",").replace("\n", "\tstart\n", 1)
    log = read(preamble + "X_Value\tu\ty\tComment\n" + rows)
    assert log["Comment"][0] == "start" and one_recording(log, ["u"], ["y"]).dt == 0.5


def test_too_few_names(read):
    with pytest.raises(fz.FuzzyctlError, match=r"line 1 has 3 name.*4 values"):
        fz.read_log(LOGS / "short_header.csv")
    with pytest.raises(fz.FuzzyctlError, match=r"line 1 has 2 name.*3 values"):
        read("t u\n" + BODY.replace(",", " "))
    assert fz.read_log(LOGS / "short_header.csv", header=False).iloc[0].tolist() == [0, 1, 7, 0.25]


@pytest.mark.parametrize("start", ["t,u,y\nERR,ERR,ERR\n", "t,u,y\nstarting\n", "Bench\nERR,1.5,2.5\n"])
def test_a_spoilt_first_row_is_not_the_header(read, start):
    with pytest.raises(fz.FuzzyctlError, match="line 2, "):
        read(start + BODY)


@pytest.mark.parametrize(
    "text",
    [
        "Here is the log:\n\n```csv\nt,u,y\n" + BODY + "```\n",
        "| t | u | y |\n|---|---|---|\n" + lines(lambda k: f"| {k / 2} | {k % 5} | {3 * k} |"),
        "t u y\n" + BODY.replace(",", " ").replace(".", ","),
        "t,u,y\ns,V\n" + BODY,
    ],
    ids=["fence", "markdown table", "spaces and decimal commas", "short units"],
)
def test_more_layouts(read, text):
    log = read(text)
    assert list(log.columns) == ["t", "u", "y"]
    np.testing.assert_array_equal(log, VALUES)


def test_a_quoted_cell_may_hold_a_line_break_but_not_swallow_rows(read):
    log = read('"t\n(s)",u,note\n0,1,ok\n1,2,"two\nlines"\n2,3,ok\n3,4,ok\n')
    assert log["t (s)"].tolist() == [0, 1, 2, 3] and log["note"][1] == "two lines"
    with pytest.raises(fz.FuzzyctlError, match=r"line 3, .*opens a quote"):
        read('t,u,note\n0,1,ok\n1,2,"oops\n2,3,ok\n3,4,so"\n4,5,ok\n')


@pytest.mark.parametrize("channels", [1, 2])
def test_tektronix_settings_beside_the_data(read, channels):
    def cells(k, channel):
        settings = {0: "Record Length,2.5e+03", 1: "Sample Interval,1e-06", 6: f"Source,CH{channel}"}
        settings |= {7: "Vertical Units,V", 10: "Horizontal Units,s", 17: "Firmware Version,FV:v22.11"}
        return f"{settings.get(k, ',')},,  {k * 1e-6:.9f},   {channel * k / 8:.5f},"

    log = read(lines(lambda k: ",".join(cells(k, c + 1) for c in range(channels)), 50))
    sampled = one_recording(log, [], [f"CH{channels}"])
    assert sampled.dt == 1e-6 and log.attrs["units"]["CH1"] == "V" and log.shape == (50, 2 * channels)
    np.testing.assert_array_equal(sampled.signals[f"CH{channels}"], channels * np.arange(50) / 8)


def test_a_skipped_line_does_not_shift_a_scopes_time(read):
    with pytest.warns(LogWarning):
        log = read("CH1,CH2,Start,Increment\nVolt,Volt,0,0.5\n1,2\n3,4\n5\n7,8\n9,10\n", skip_broken=True)
    assert log["time"].tolist() == [0, 0.5, 1.5, 2]


@pytest.mark.parametrize("count", [5, 5000])
@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("Zeit (s);Stellgröße;Füllstand", "cp1252"),
        ("Durée;Débit;Température", "cp1252"),
        ("Время;Температура;Уровень", "cp1251"),
    ],
)
def test_code_pages(read, names, encoding, count):
    log = read(names + "\r\n" + lines(lambda k: f"{k},5;-0,3119;{k},25\r", count), encoding)
    assert list(log.columns) == names.split(";")


def test_an_index_is_no_unit():
    log = fz.read_log(LOGS / "indexed_names.csv")
    assert log.attrs["units"] == {"time (us)": "us", "rate[0] (deg/s)": "deg/s", "rate[1] (deg/s)": "deg/s"}
    assert column(log, "rate[1]").tolist() == [0.2, 0.4, 0.6]
    with pytest.raises(fz.FuzzyctlError, match="unknown column"):
        column(log, "drive[1]")


def test_separator_header_and_encoding_can_be_given(read):
    np.testing.assert_array_equal(read("t:u:y\n" + BODY.replace(",", ":"), separator=":"), VALUES)
    assert read("Run\n1,5\n2,5\n3,5\n", separator=",").shape == (3, 2)
    assert list(read("Scope\n10,20,30\n" + BODY, header=2).columns) == ["10", "20", "30"]
    assert list(read("čas,u,y\n" + BODY, "cp1250", encoding="cp1250").columns) == ["čas", "u", "y"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"header": 0}, "counted from 1"),
        ({"header": 99}, "line 99"),
        ({"separator": "ab"}, "the separator must be"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"encoding": "ascii"}, "not ascii text"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        read("t,ü,y\n" + BODY, **options)


@pytest.mark.parametrize("command", ["identify", "distill"])
def test_the_options_have_flags(cli, command):
    Path("log.txt").write_bytes(("Bench\nčas:7:8\n" + BODY.replace(",", ":")).encode("cp1250"))
    arguments = [command, "log.txt", "--input", "u", "--output", "y", "--separator", ":", "--encoding", "cp1250"]
    assert "Choose from: čas, 7, 8." in cli(*arguments, "--header", "2")[2]
    assert "Choose from: column1, column2, column3." in cli(*arguments, "--header", "none")[2]
    assert "--header must be" in cli(*arguments, "--header", "top")[2]


def test_a_workbooks_numbers_are_never_in_doubt(tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["time", "y"])
    for k, y in enumerate([1, 1.125, 2, 2.375]):
        book.active.append([datetime.timedelta(hours=22 + k), y])
    book.save(tmp_path / "log.xlsx")
    for decimal in (None, ","):
        log = fz.read_log(tmp_path / "log.xlsx", decimal=decimal)
        assert log["y"].tolist() == [1, 1.125, 2, 2.375] and log["time"][3] == 25 * 3600


def test_what_is_rare_in_a_long_file_is_still_seen(read, monkeypatch):
    monkeypatch.setattr(_text, "_BLOCK", 5000)
    rows = [f"{k};0;" for k in range(20_000)]
    rows[12_345] = "12345;0,5;2,25"
    log = read("t;u;rare\n" + "\n".join(rows))
    assert log["u"].sum() == 0.5 and log["rare"].sum() == 2.25 and len(log) == 20_000
    rows[17_000] = "17000;0;;9"
    with pytest.raises(fz.FuzzyctlError, match="line 17002, '17000;0;;9'"):
        read("t;u;rare\n" + "\n".join(rows))


def written(table, rng):
    """A table as text in a random dialect."""
    separator, decimal = rng.choice([",.", ";,", ";.", "\t.", "\t,", "|.", " .", ",,"])
    missing = rng.choice(["NaN", "#N/A", "-"] if separator == " " else ["", "nan", "#N/A", "-"])
    form = rng.choice(["{}", "{:.4f}", "{:+.8e}"])
    quoting = csv.QUOTE_ALL if rng.random() < 0.2 else csv.QUOTE_MINIMAL
    out = io.StringIO()
    out.write(rng.choice(["", "Bench run 7\n\n", "# logged at 10 Hz\n", f"Operator:{separator}AB\n\n"]))
    writer = csv.writer(out, delimiter=str(separator), quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"]))
    ending = [""] if separator != " " and rng.random() < 0.2 else []
    writer.writerow([*table.columns, *ending])
    if rng.random() < 0.3:
        writer.writerow(["[V]"] * table.shape[1])
    for row in table.to_numpy().tolist():
        writer.writerow([missing if np.isnan(x) else form.format(x).replace(".", decimal) for x in row] + ending)
        if rng.random() < 0.02:
            out.write("# a remark\n")
    return out.getvalue()


@pytest.mark.parametrize("seed", range(60))
def test_a_random_table_in_a_random_dialect_comes_back(read, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(_text, "_BLOCK", int(rng.choice([200, 100_000])))
    values = rng.normal(0, 10.0 ** rng.integers(0, 4), (rng.integers(8, 60), rng.integers(2, 6))).round(2)
    values[:-1][rng.random(values[:-1].shape) < rng.choice([0, 0.1, 0.3])] = NAN
    table = pd.DataFrame(values, columns=["time", "valve", "Füllstand", "y[0]", "x_2"][: values.shape[1]])
    log = read(written(table, rng), rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    pd.testing.assert_frame_equal(log.astype(float), table, rtol=1e-15, atol=0)
