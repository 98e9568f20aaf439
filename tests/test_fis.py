import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import program
from matplotlib.figure import Figure
from random_systems import CURVED, LINEAR, random_points, random_system
from samples import FIXTURES, controllers

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC
from fuzzyctl.errors import ExportWarning, FisWarning
from fuzzyctl.formats.languages._fis_reader import from_fis
from fuzzyctl.fuzzy import Clause, Rule
from fuzzyctl.loop import LinearPlant
from fuzzyctl.plants import HDDServo

pytestmark = [pytest.mark.filterwarnings(f"ignore::fuzzyctl.errors.{kind}Warning") for kind in ("Coverage", "Export")]

SMALL = (FIXTURES / "fan.fis").read_text()
NAMES = ["it's", '"q"', "*/ /*", "<script>", "$x^$", "温度", "int", "not", "a#b//c", "-1", "1", "??/", "e(t)", "x\ny\\"]


def awkward():
    x, y = (fz.Variable.triangles(name, (0, 1), NAMES) for name in ("<b>$\\frac$*/", "выход"))
    rules = [
        Rule((Clause(x.name, a),), (Clause(y.name, b),)) for a, b in zip(NAMES, NAMES[3:] + NAMES[:3], strict=True)
    ]
    return fz.Mamdani([x], [y], rules, name="</title>*/&")


def reimported(system, tmp_path):
    fz.save(system, tmp_path / "out.fis")
    return fz.load(tmp_path / "out.fis")


def test_real_files_give_other_engines_outputs_also_after_export(shared, tmp_path):
    files = sorted(path for path in (shared / "fis").rglob("*.fis") if path.parent.name != "type2")
    assert len(files) >= 29
    for path in files:
        system, table = fz.load(path), np.loadtxt(path.with_suffix(".expected.csv"), delimiter=",", skiprows=1)
        x, expected = np.split(table, [len(system.inputs)], axis=1)
        if path.stem == "sugeno_two_outputs":
            # The table is fuzzylite's, which divides by the strength of an output's own three rules, not of all six.
            second, first = system.firing_strengths(x).reshape(-1, 2, 3).sum(axis=2).T
            expected *= np.column_stack([first, second]) / (first + second)[:, None]
        share = 1e-3 if system.defuzzifier in ("som", "lom", "mom", "bisector") else 1e-4
        assert (
            np.abs(system.where_fired(x) - expected) <= share * np.ptp([v.range for v in system.outputs], axis=1)
        ).all(), path
        np.testing.assert_allclose(reimported(system, tmp_path)(x), system(x), atol=1e-9, err_msg=path.name)


def test_matlabs_grid_is_an_option(shared):
    path = shared / "fis" / "matlab_tipper.fis"
    assert [fz.load(path, resolution=n)([2, 1]) for n in (None, 101)] == pytest.approx([7.0151, 7.0169], abs=5e-5)


def test_a_latin_1_file_keeps_its_names(shared):
    assert fz.load(shared / "fis" / "pendulum_latin1.fis").inputs[0].name == "Posição"


@pytest.mark.parametrize("method", ["centroid", "bisector", "mom", "som", "lom"])
def test_a_fine_grid_approaches_the_exact_value(method):
    system = PDFLC.standard_system().replace(defuzzifier=method)
    assert system.replace(resolution=20_001)([0.4, -0.85]) == pytest.approx(system([0.4, -0.85]), abs=3e-4)


@pytest.mark.parametrize("kind", [fz.Mamdani, fz.Sugeno])
@pytest.mark.parametrize("seed", range(8))
def test_export_and_import_keep_the_outputs(seed, kind, tmp_path):
    system = random_system(seed, CURVED + LINEAR, kind, outside="extend")
    points = random_points(system, 20)
    np.testing.assert_allclose(reimported(system, tmp_path).where_fired(points), system.where_fired(points), atol=1e-12)


@pytest.mark.parametrize("name", ["standard", "distilled", "awkward", "fan"])
def test_fuzzylite_reads_our_files_and_agrees(name, tmp_path):
    system = {"standard": PDFLC.standard_system, "awkward": awkward, "fan": lambda: fz.load(FIXTURES / "fan.fis")}.get(
        name, lambda: controllers()[name].system
    )()
    low, high = np.transpose([v.range for v in system.inputs]) * (0.02 if name == "distilled" else 1)
    x = np.random.default_rng(0).uniform(low, high, (30, len(low)))
    fz.save(system, tmp_path / "a.fis")
    np.savetxt(tmp_path / "in.fld", x)
    convert = [program("fuzzylite"), "-decimals", "9"]
    subprocess.run([*convert, "-i", "a.fis", "-of", "fll", "-o", "a.fll"], cwd=tmp_path, check=True)
    (tmp_path / "a.fll").write_text((tmp_path / "a.fll").read_text().replace("Centroid 100", "Centroid 20000"))
    options = ["-i", "a.fll", "-of", "fld", "-d", "in.fld", "-o", "out.fld", "-dheader", "false", "-dinputs", "false"]
    subprocess.run([*convert, *options], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out.fld"), system(x), atol=1e-4 * np.ptp(system.outputs[0].range))


def test_any_name_survives_export_and_stays_text(tmp_path):
    system = awkward()
    assert reimported(system, tmp_path) == system.replace(outside="extend")
    assert not re.search(
        "<script>|<b>\\$|</title>\\*", system._repr_html_() + fz.FuzzyController(system, ["e"], dt=1)._repr_html_()
    )
    figure = Figure()
    a, b, c = figure.subplots(3)
    assert (fz.plot_sets(system, ax=a), fz.plot_surface(system, ax=b), fz.plot_rules(system, [0.3], ax=c)) == (a, b, c)
    with pytest.warns(UserWarning, match="Glyph"):
        figure.savefig(tmp_path / "plot.png")


def test_what_a_fis_cannot_hold_is_refused_or_stated(tmp_path):
    with pytest.raises(fz.FuzzyctlError, match="state, gains and limits"):
        fz.save(controllers()["pd_flc"], tmp_path / "a.fis")
    with pytest.warns(ExportWarning, match="not clamped"):
        fz.save(PDFLC.standard_system(), tmp_path / "a.fis")


@pytest.mark.parametrize(
    "text",
    [
        SMALL.replace("\n", "\r\n\r\n"),
        SMALL.replace("=", " = "),
        "My fan\n% note\n" + SMALL,
        SMALL.replace("[Input", "[INPUT").replace("trimf", "TriMF"),
    ],
    ids=range(4),
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "a.fis").write_text(text, encoding="utf-16")
    assert fz.load(tmp_path / "a.fis") == fz.load(FIXTURES / "fan.fis")


def test_windows_1251_names(tmp_path):
    (tmp_path / "a.fis").write_text(
        SMALL.replace("temperature", "температура").replace("cold", "холодно"), encoding="cp1251"
    )
    assert fz.load(tmp_path / "a.fis").inputs[0].name == "температура"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[10 20 30]", "[10 40 30]", "line 19: .*out of order"),
        ("'trimf',[10", "'mymf',[10", "line 19: .*custom functions"),
        ("'mamdani'", "'mamdanitype2'", "line 3: unknown Type"),
        ("NumRules=4", "NumRules=", "line 7: NumRules must be one number"),
        ("MF3='fast':'smf',[5 10]\n", "", "line 38: .*set 3 of 'speed', which has 2"),
        ("3 0, 3", "7 0, 3", "line 39: .*set 7 of 'temperature'"),
        ("'centroid'", "'mydefuzz'", "line 12: unknown DefuzzMethod"),
        ("Range=[0 40]", "Range=[0,5 40,5]", "line 16: "),
    ],
)
def test_broken_files(old, new, message, tmp_path):
    (tmp_path / "a.fis").write_text(SMALL.replace(old, new))
    with pytest.raises(fz.FuzzyctlError, match=f"a.fis: {message}"):
        fz.load(tmp_path / "a.fis")


@pytest.mark.parametrize(
    ("name", "oddity"),
    [
        ("centroid_integral", "line 12: 'centroid_integral' is Octave's name"),
        ("stale_numrules", "line 7: NumRules is 3, but the file has 2 rules.*truncated"),
        ("unclosed_quote", "line 11: AggMethod has an unclosed quote"),
    ],
)
def test_odd_files_are_read_and_the_oddity_is_named(name, oddity):
    with pytest.warns(FisWarning, match=oddity):
        assert fz.load(FIXTURES / "fis" / f"{name}.fis")([[0], [1]]) == pytest.approx([2, 8])


@pytest.mark.parametrize("key", ["NumInputs", "NumOutputs", "NumRules", "NumMFs"])
@pytest.mark.parametrize("count", [0, 9])
def test_any_count_may_be_stale(key, count):
    with pytest.warns(FisWarning, match=f"{key} is {count}, but"):
        assert from_fis(re.sub(rf"{key}=\d", f"{key}={count}", SMALL)) == from_fis(SMALL)


def test_any_one_quote_may_be_missing():
    for quote in re.finditer("'", SMALL):
        line = SMALL.count("\n", 0, quote.start()) + 1
        with pytest.warns(FisWarning, match=f"line {line}: .* unclosed quote"):
            assert from_fis(SMALL[: quote.start()] + SMALL[quote.end() :]) == from_fis(SMALL)


def test_a_file_cut_within_a_line_is_refused_and_one_cut_between_rules_is_doubted():
    for end in range(len(SMALL) - 1):
        if re.search(r": \d\n?$", SMALL[:end]):
            with pytest.warns(FisWarning, match="truncated"):
                from_fis(SMALL[:end])
        else:
            with pytest.raises(fz.FuzzyctlError, match=r"line \d+"):
                from_fis(SMALL[:end])


@pytest.mark.parametrize("last", ["Name='spe", "Range=[0 1", "Name="])
def test_a_cut_is_refused_when_the_rules_do_not_come_last(last):
    head, rules = SMALL.split("[Rules]")
    start = head.index("[Output1]")
    output = re.sub(rf"{last.split('=')[0]}=.*\n", "", head[start:])
    with pytest.raises(fz.FuzzyctlError, match="ends within"):
        from_fis(f"{head[:start]}[Rules]{rules}{output}{last}")


def test_a_mamdani_rule_that_concludes_nothing_is_left_out():
    with pytest.warns(FisWarning, match="line 41: the rule concludes nothing"):
        assert from_fis(SMALL.replace("NumRules=4", "NumRules=5") + "1 1, 0 (1) : 1\n") == from_fis(SMALL)


def test_a_silent_sugeno_rule_is_read_as_in_matlab_and_stays_so(tmp_path):
    system = fz.load(FIXTURES / "fis" / "sugeno_silent_rule.fis")
    fz.save(system, tmp_path / "a.json")
    for model in (system, reimported(system, tmp_path), fz.load(tmp_path / "a.json")):
        assert model([0.5]) == pytest.approx([5, 2])


@pytest.mark.parametrize("seed", range(12))
def test_matlab_divides_by_the_strength_of_all_rules(seed, tmp_path):
    system = random_system(seed, ["gaussmf"], fz.Sugeno, outside="extend", defuzzifier="wtaver")
    fz.save(system, tmp_path / "a.fis")
    as_matlab_saves_it = re.sub(r"%.*\n", "", (tmp_path / "a.fis").read_text())
    x = random_points(system, 10)
    total = system.firing_strengths(x).sum(axis=1)
    sums = np.nan_to_num(system.replace(defuzzifier="wtsum").where_fired(x))
    found = from_fis(as_matlab_saves_it).where_fired(x)
    np.testing.assert_allclose(found[total > 0], sums[total > 0] / total[total > 0, None], atol=1e-12)


def test_our_silent_rules_keep_their_meaning_and_the_loss_is_stated(tmp_path):
    x, outputs = fz.Variable.triangles("x", (0, 1), ["lo", "hi"]), [fz.Variable(name, (0, 10)) for name in "ab"]
    system = fz.Sugeno([x], outputs, ["if x is lo then a = 10", "if x is hi then b = 4"], outside="extend")
    with pytest.warns(ExportWarning, match="silent on an output"):
        again = reimported(system, tmp_path)
    fz.save(system, tmp_path / "a.json")
    assert again([0.5]).tolist() == fz.load(tmp_path / "a.json")([0.5]).tolist() == [10, 4]


@pytest.mark.filterwarnings("ignore::fuzzyctl.errors.FisWarning")
def test_a_mutated_file_gives_a_system_or_an_error_with_a_line(tmp_path):
    rng, junk = (
        np.random.default_rng(0),
        ["", "0", "-1", "1e400", "nan", "9" * 30, "'", "[", "]", "\n", "=", ",", "x", "\0", "1e-320"],
    )
    loaded = 0
    for _ in range(1500):
        pieces = re.split(r"(\W)", SMALL)
        for at in rng.integers(len(pieces), size=rng.integers(1, 4)):
            pieces[at] = junk[rng.integers(len(junk))]
        (tmp_path / "a.fis").write_text("".join(pieces))
        try:
            system = fz.load(tmp_path / "a.fis")
        except fz.FuzzyctlError as error:
            assert re.search(r"a\.fis: line \d+: ", str(error))
        else:
            loaded += system.where_fired([1.0, 1.0]).size
    assert 20 < loaded < 1000


@pytest.mark.slow
def test_an_imported_system_is_compared_tuned_and_distilled(cli):
    fz.save(PDFLC.standard_system(), "mine.fis")
    text = """
        plant = { type = "HDDServo" }
        task = { steps = [1, 20], duration = 0.015 }
        design = { budget = 1200, held_out = 30 }
        controllers.given = { file = "mine.fis", signals = ["e", "de"], gains = [0.02, 0.1], output_gains = [2] }
        controllers.tuned = { file = "mine.fis", signals = ["e", "de"], tune = true }
        controllers.small = { distill = "tuned", max_rules = 2 }
    """
    assert cli("run", "job.toml", text=text)[0] == 0
    laws = [fz.load(f"out/controllers/{name}.json") for name in ("given", "tuned")]
    given, tuned = (fz.evaluate(HDDServo(), law, fz.Task(steps=(1, 20), duration=0.015)).slowness for law in laws)
    assert laws[0].system == laws[1].system and tuned < given


@pytest.mark.slow
def test_a_real_gain_scheduled_pid_is_tuned(shared):
    law = fz.FuzzyController(
        fz.load(shared / "fis" / "pid_gains_dc_drive.fis").replace(outside="clamp"),
        ["e", "de_dt"],
        roles=["kp", "ki", "kd"],
        dt=0.1,
    )
    plant = LinearPlant([[-0.5]], [[1.0]], [[1.0]], dt=0.1, delay=0.2, input_limits=(-5, 5))
    task = fz.Task(steps=(0.5, 2), load=0.2, duration=8)
    assert fz.evaluate(plant, fz.tune(plant, law, task, budget=800).controller, task, n_cases=50).all_settled


def test_show_eval_plot_and_export(cli):
    fan = str(FIXTURES / "fan.fis")
    assert "if temperature is hot then speed is fast" in cli("show", fan)[1]
    assert cli("eval", fan, "-5", "50")[1] == f"speed = {fz.load(fan)([-5, 50]):.10g}\n"
    Path("points.csv").write_text("Humidity;Temperature\n50;20\n")
    assert cli("eval", fan, "--table", "points.csv")[1].splitlines()[1].startswith("20.0,50.0,")
    assert "one value for each of temperature, humidity" in cli("eval", fan, "1")[2]
    assert cli("export", fan, "fan.json")[0] == 0 and fz.load("fan.json") == fz.load(fan)
    for name in ("distilled", "ptos", "narx", "gsetsk", "recurrent"):
        path = str(FIXTURES / "v1" / f"{name}.json")
        assert cli("show", path)[0] == cli("plot", path)[0] == 0 and Path(f"{name}.png").read_bytes()[1:4] == b"PNG"
    assert cli("export", str(FIXTURES / "v1" / "distilled.json"), "rules.fis", "--rules-only")[0] == 0
