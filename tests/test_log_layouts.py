"""Each layout of a log gives the same signals."""

import gzip
import io
import pickle
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import one_recording
from nptdms import ChannelObject, TdmsWriter

import fuzzyctl as fz
from fuzzyctl.formats import recordings
from fuzzyctl.loop import respond

K = np.arange(120)
U = np.where(K < 30, 20.0, 60.0)
Y = np.round(45 - 20 * np.exp(-np.maximum(K - 34, 0) / 10) + np.random.default_rng(0).normal(0, 0.03, len(K)), 2)
STAMPS = pd.date_range("2025-03-14 23:59:00", periods=len(K), freq="s")
TABLE = pd.DataFrame({"time": STAMPS, "u": U, "y": Y})


@pytest.fixture
def read(tmp_path):
    def go(text, **options):
        (tmp_path / "log.txt").write_text(text, encoding="utf-8")
        return fz.read_log(tmp_path / "log.txt", **options)

    return go


def lines(form, stamps=STAMPS):
    return "".join(form.format(t=t, k=k, u=u, y=y) + "\n" for t, k, u, y in zip(stamps, K, U, Y, strict=True))


def assert_is_the_plant(log, names=("u", "y"), dt=1.0, u=U):
    (sampled,) = recordings(log, names[:1], names[1:])
    assert sampled.dt == dt and not sampled.missing.any()
    np.testing.assert_allclose(list(sampled.signals.values()), [u, Y], atol=1e-9)


@pytest.mark.parametrize(
    ("heading", "form"),
    [
        ("Date,Time,u,y\n", "{t:%Y-%m-%d},{t:%H:%M:%S},{u},{y}"),
        ("Zeit;Datum;u;y\n", "{t:%H:%M:%S};{t:%d.%m.%Y};{u};{y}"),
        ("Day\tClock\tu\ty\n", "{t:%m/%d/%Y}\t{t:%I:%M:%S %p}\t{u}\t{y}"),
        ("date time u y\n", "{t:%Y-%m-%d %H:%M:%S} {u} {y}"),
        ("Date,Time,u,y\n", "2025-03-14,{t:%H:%M:%S},{u},{y}"),
        ("Date,Time,u,y\n", "45730,{t:%H:%M:%S},{u},{y}"),
        ("", "u:{u},y:{y},OK\n,"),
        ("23:58:59.120 -> u,y\n", "{t:%H:%M:%S}.120 -> {u},{y}"),
        ("[2025-03-14 23:58:58.000] Ready\n[2025-03-14 23:58:59.000] u\ty\n", "[{t}.000] {u}\t{y}"),
        ("23:58:59 u,y\n", "{t:%H:%M:%S} {u},{y}"),
        ("10:00:00.000 > t_ms u y\n", "10:00:00.000 > {k}000 {u} {y}"),
        ("", "{t:%H:%M:%S}.5 -> u:{u},y:{y}"),
        ("", "{t} u={u} y={y}"),
        ("boot v1.2\n5.01\n", "u:{u},y:{y}"),
        ("", "time_s = {k}; u = {u}; y = {y}"),
        ("", "u: {u} % y: {y} C"),
        ("", ">u:{u}\n>y:{y}"),
        ("", '{{"time": "{t}", "u": {u}, "y": {y}}}'),
        ("time,tag,value\n", "{t},u,{u}\n{t},y,{y}"),
        ("TagName;Value;Quality;Unit;t (s)\n", "u;{u};Good;%;{k}\ny;{y};Good;degC;{k}"),
        ("when,what,amount\n", "{t},u,{u}\n{t},y,{y}"),
        ("", "{t},u,{u}\n{t},y,{y}"),
        ("Date,Time,Tag,Value\n", "{t:%d.%m.%Y,%H:%M:%S},u,{u}\n{t:%d.%m.%Y,%H:%M:%S},y,{y}"),
    ],
)
def test_layouts(read, heading, form):
    assert_is_the_plant(read(heading + lines(form)))


def test_a_clock_under_the_name_of_a_date(read):
    stamps = pd.date_range("2025-03-14 10:00", periods=len(K), freq="s")
    assert_is_the_plant(read("datetime,u,y\n" + lines("{t:%H:%M:%S},{u},{y}", stamps)))


def test_hours_and_minutes_beside_a_date(read):
    stamps = pd.date_range("2025-03-14 23:00", periods=len(K), freq="min")
    assert read("Date,Time,u,y\n" + lines("{t:%Y-%m-%d,%H:%M},{u},{y}", stamps))["Time"].tolist() == stamps.tolist()


@pytest.mark.parametrize(
    "heading",
    [
        "Time,FV1.OP,TT1.PV\n,valve,outlet\nmin,%,degC\n",
        "Time,FV1.OP,TT1.PV\nmin,%,degC\n,valve,outlet\n",
        "Time (min),FV1.OP,TT1.PV\nElapsed time,Valve position,Outlet temperature\n",
        "Plant 2\n\nTime,FV1.OP,TT1.PV\nDescription,valve,outlet\nmin,%,degC\n",
        "Elapsed time,Valve position,Outlet temperature\nTime (min),FV1.OP,TT1.PV\n",
        "Bench,North,Anna\nTime (min),FV1.OP,TT1.PV\n",
    ],
)
def test_descriptions_are_not_the_names(read, heading):
    assert_is_the_plant(read(heading + lines("{k},{u},{y}")), ("FV1.OP", "TT1.PV"), dt=60)


@pytest.mark.parametrize("words", [("off", "on"), ("CLOSED", "OPEN"), ("Stopped", "Running")])
def test_two_state_words(read, words):
    text = TABLE.assign(u=np.where(U > 20, words[1], words[0])).to_csv(index=False)
    assert_is_the_plant(read(text), u=U > 20)
    with pytest.raises(fz.FuzzyctlError, match="'u' holds no numbers"):
        one_recording(read(text.replace(words[0], "auto", 1)), ["u"], ["y"])


@pytest.mark.parametrize(
    ("odd", "message"), [("u:20,y:2u:20,y:25", "line 4"), ("reset", "line 4.*not made of"), ("u:2x0,y:25", "line 4")]
)
def test_a_broken_labelled_line(read, odd, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        read("u:20,y:25\n" * 3 + odd + "\n" + lines("u:{u},y:{y}"))


def test_a_line_without_the_terminals_stamp(read):
    with pytest.raises(fz.FuzzyctlError, match=r"line 2, '1,2': it has no time stamp"):
        read("23:58:59 -> u,y\n1,2\n" + lines("{t:%H:%M:%S} -> {u},{y}"))


def long_form(**tags):
    """Each tag's (seconds, values), one tag after the other."""
    rows = [
        (tag, v, STAMPS[0] + pd.Timedelta(seconds=s)) for tag, own in tags.items() for s, v in zip(*own, strict=True)
    ]
    return pd.DataFrame(rows, columns=["entity_id", "state", "last_changed"]).to_csv(index=False)


def test_each_tag_has_its_own_type(read):
    log = read(long_form(u=([0, 30], ["off", "on"]), y=(K, Y), weather=(range(500), ["sunny", "rainy"] * 250)))
    assert log["weather"][:2].tolist() == ["sunny", "rainy"] and log["u"].tolist() == [0] * 30 + [1] * 470
    assert_is_the_plant(log, u=U > 20)


def test_a_tag_of_words_may_come_first(read):
    assert_is_the_plant(read("tag,value,t\nmode,auto,0\nmode,manual,1\nmode,auto,2\n" + lines("u,{u},{k}\ny,{y},{k}")))


def test_other_tags_neither_lengthen_a_recording_nor_hide_an_outage(read):
    others = {"u": ([-200, 30], [20, 60]), "z": (range(-200, 200), range(400))}
    assert_is_the_plant(read(long_form(y=(K, Y), **others)))
    is_read = (K < 50) | (K >= 90)
    sampled = one_recording(read(long_form(y=(K[is_read], Y[is_read]), **others)), ["u"], ["y"])
    assert np.array_equal(sampled.missing[:, 0], ~is_read) and "'y' is missing in 1 gap(s)" in sampled.notes[0]


def test_readings_at_random_times_are_one_recording(read):
    rng = np.random.default_rng(0)
    seconds = np.cumsum(rng.exponential(1, 400)).round(3)
    log = read(long_form(u=([0, 30], [20, 60]), y=(seconds, rng.normal(size=400))))
    assert len(recordings(log, ["u"], ["y"])) == 1


def test_unavailable_and_flagged_readings_are_not_held_over(read):
    sampled = one_recording(
        read(long_form(u=([0, 30], [20, 60]), y=(K, np.where(K == 50, "unavailable", Y)))), "u", "y"
    )
    assert np.flatnonzero(sampled.missing).tolist() == [50] and "line 54" in sampled.notes[0]
    text = lines("{k},u,{u},192\n{k},y,{y},192").replace(f"50,y,{Y[50]},192", "50,y,0,0")
    assert np.flatnonzero(one_recording(read("t,tag,value,quality\n" + text), "u", "y").missing).tolist() == [50]


def test_a_slow_tag_is_no_staircase(read):
    sampled = one_recording(read(long_form(u=(K, U), y=(K[::3], Y[::3]))), ["u"], ["y"], dt=1)
    np.testing.assert_allclose(sampled.signals["y"][30:60], np.interp(K, K[::3], Y[::3])[30:60])
    assert one_recording(read(long_form(u=(K, U), y=(K[::3], Y[::3]))), ["u"], ["y"]).dt == 3


def test_a_tag_logged_on_change_is_held_and_a_periodic_one_has_gaps(read):
    k = np.arange(600)
    y = np.round(45 - 20 * np.exp(-np.maximum(k - 204, 0) / 40), 1)
    is_new = np.diff(y, prepend=0) != 0
    (only,) = recordings(read(long_form(u=([0, 200], [20, 60]), y=(k[is_new], y[is_new]))), ["u"], ["y"])
    assert only.signals["y"].tolist() == y[: k[is_new][-1] + 1].tolist() and not only.missing.any()
    parts = recordings(read(long_form(u=([0, 30], [20, 60]), y=(K + 900 * (K >= 70), Y))), ["u"], ["y"])
    assert [part.signals["y"].tolist() for part in parts] == [Y[:70].tolist(), Y[70:].tolist()]


def test_a_broken_value_in_long_form_is_named_by_its_line(read):
    with pytest.raises(fz.FuzzyctlError, match=r"line 54, .*'4x4' does not fit the column 'y'"):
        read(long_form(u=([0, 30], [20, 60]), y=(K, np.where(K == 50, "4x4", Y))))


def test_too_many_tags_are_picked_from(read):
    text = long_form(u=(K, U), y=(K, Y), **{f"tag{n}": ([0], [1]) for n in range(2000)})
    with pytest.raises(fz.FuzzyctlError, match=r"2,002 tags.*--sheet"):
        read(text)
    with pytest.raises(fz.FuzzyctlError, match="unknown tag 'v'"):
        read(text, sheet="v")
    assert_is_the_plant(read(text, sheet="u,y"))


@pytest.mark.parametrize("names", ["time,mode,u,y", "time,mode,u,value", "time,name,u,y"])
def test_a_column_of_words_does_not_make_long_form(read, names):
    log = read(names + "\n" + lines("{t},auto,{u},{y}").replace("auto", "manual", 9))
    assert list(log) == names.split(",")


@pytest.mark.parametrize(("order", "form"), [("mdy", "%m/%d/%Y"), ("dmy", "%d/%m/%Y"), ("ymd", "%y-%m-%d")])
def test_the_order_of_day_and_month(read, order, form):
    stamps = pd.date_range("2025-03-04 23:59:00", periods=len(K), freq="s")
    text = "time,u,y\n" + lines(f"{{t:{form} %H:%M:%S}},{{u}},{{y}}", stamps)
    assert read(text, date_order=order)["time"].tolist() == stamps.tolist()


@pytest.mark.slow
def test_the_options_on_the_command_line_and_in_a_scenario(cli):
    stamps = pd.date_range("2025-03-04 23:00", periods=len(K), freq="min")
    TABLE.assign(time=stamps.strftime("%m/%d/%Y %H:%M"))[30:].to_csv("log.csv", index=False)
    command = ["identify", "log.csv", "--input", "u", "--output", "y"]
    assert "--date-order" in cli(*command)[2]
    assert "unknown date order" in cli(*command, "--date-order", "md")[2]
    command += ["--date-order", "mdy"]
    assert "--input-before" in cli(*command)[2]
    assert "2 value(s), for 1 input" in cli(*command, "--input-before", "1", "--input-before", "2")[2]
    assert cli(*command, "--input-before", "20")[0] == 0
    assert gain_of("out/model.json") == pytest.approx(0.5, rel=0.02)
    log = 'file = "log.csv", inputs = ["u"], outputs = ["y"], date_order = "mdy", input_before = 20'
    scenario = f"[plant]\nlog = {{ {log} }}\n[task]\nsteps = [1.0, 2.0]\nduration = 6000.0\n[design]\nheld_out = 4\n"
    cli("run", "job.toml", "--out", "run", text=scenario + '[controllers.p]\ntype = "PID"\nkp = 1.0\n')
    assert gain_of("run/model.json") == pytest.approx(0.5, rel=0.02)


def gain_of(file):
    plant = fz.load(file)
    low, high = (np.ravel(respond(plant, np.full(300, level)))[-1] for level in (20.0, 60.0))
    return (high - low) / 40


@pytest.mark.parametrize("epoch", ["WINDOWS_EPOCH", "MAC_EPOCH"])
def test_an_excel_clock_that_passes_midnight(tmp_path, epoch):
    book = openpyxl.Workbook()
    book.epoch = getattr(openpyxl.utils.datetime, epoch)
    book.active.append(["time", "u", "y"])
    for k, u, y in zip(K.tolist(), U, Y, strict=True):
        book.active.append([1 + (k - 60) / 86400, u, y])
        book.active.cell(k + 2, 1).number_format = "h:mm:ss"
    book.save(tmp_path / "log.xlsx")
    assert_is_the_plant(fz.read_log(tmp_path / "log.xlsx"))


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.set_index(STAMPS.tz_localize("Europe/Berlin")).drop(columns="time"),
        TABLE.assign(time=STAMPS - STAMPS[0], spectrum=[[1, 2]] * len(K)),
        TABLE.assign(time=STAMPS.astype(str), u=U.astype(int)).astype({"u": "Int64"}),
        TABLE.drop(columns="time").rename_axis("t (s)"),
        TABLE.melt("time").astype({"variable": "category"}),
    ],
    ids=range(6),
)
def test_parquet(tmp_path, table):
    table.to_parquet(tmp_path / "log.parquet")
    assert_is_the_plant(fz.read_log(tmp_path / "log.parquet"))


def tdms(path, *channels):
    with TdmsWriter(path) as writer:
        writer.write_segment([ChannelObject(*channel) for channel in channels])
    return path


def test_tdms_waveforms_and_groups(tmp_path):
    wave = {"wf_increment": 0.25, "wf_start_offset": 0.0, "unit_string": "V"}
    path = tdms(tmp_path / "log.tdms", ("a", "u", U, wave), ("a", "y", Y, wave), ("b", "u", U), ("b", "y", Y[:9]))
    log = fz.read_log(path, sheet="a")
    assert_is_the_plant(log, dt=0.25)
    assert log.attrs["units"] == {"u": "V", "y": "V", "time": "s"}
    for sheet, message in ((None, "2 groups.*--sheet"), ("b", "differ in length"), ("c", "unknown group")):
        with pytest.raises(fz.FuzzyctlError, match=message):
            fz.read_log(path, sheet=sheet)


def test_a_parquet_file_that_is_empty_broken_or_too_large(tmp_path):
    path = tmp_path / "log.parquet"
    for table, message in (
        (TABLE[:0], "holds no values"),
        (pd.DataFrame({"y": [*Y.astype(str), "4x4"]}), "row 121: '4x4' does not fit"),
        (pd.DataFrame(np.zeros((1, 2001))).rename(columns=str), "limits are 2,000 columns"),
    ):
        table.to_parquet(path)
        with pytest.raises(fz.FuzzyctlError, match=message):
            fz.read_log(path)


@pytest.mark.parametrize(("suffix", "package"), [("parquet", "pyarrow"), ("tdms", "nptdms")])
def test_a_damaged_file_and_a_missing_extra(tmp_path, monkeypatch, suffix, package):
    path = tmp_path / f"log.{suffix}"
    path.write_text(lines("{u},{y}"))
    with pytest.raises(fz.FuzzyctlError, match="not a readable"):
        fz.read_log(path)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(fz.FuzzyctlError, match=rf"fuzzyctl\[{suffix}\]"):
        fz.read_log(path)


def saved(write):
    write(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    "contents",
    [
        lambda: Y.tobytes(),
        lambda: (100 * Y).astype("<i2").tobytes(),
        lambda: K.astype("<i4").tobytes(),
        lambda: np.random.default_rng(0).bytes(200),
        lambda: gzip.compress(TABLE.to_csv().encode()),
        lambda: pickle.dumps(TABLE),
        lambda: saved(lambda out: np.save(out, Y)),
        lambda: saved(TABLE.to_feather),
        lambda: saved(TABLE.to_parquet),
        lambda: saved(TABLE.to_excel),
    ],
    ids=range(10),
)
def test_other_binary_files_are_called_that(tmp_path, contents):
    (tmp_path / "log.dat").write_bytes(contents())
    with pytest.raises(fz.FuzzyctlError, match="it is a binary file"):
        fz.read_log(tmp_path / "log.dat")
