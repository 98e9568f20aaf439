"""FCL and FLL: real files, C++ fuzzylite, values by hand, round trips and broken files."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import program
from random_systems import CURVED, LINEAR, random_nested, random_points, random_system
from samples import FIXTURES, controllers
from test_fis import awkward

import fuzzyctl as fz
from fuzzyctl.errors import ExportWarning, RuleFileWarning
from fuzzyctl.fuzzy import Mamdani, Sugeno, Variable, gbellmf, trimf
from fuzzyctl.fuzzy.rules import DUALS

pytestmark = [pytest.mark.filterwarnings(f"ignore::fuzzyctl.errors.{kind}Warning") for kind in ("Coverage", "Export")]

TEXTS = {suffix: (FIXTURES / f"fan{suffix}").read_text() for suffix in (".fcl", ".fll")}
FORMS = [(".fll", None), (".fcl", "fuzzylite"), (".fcl", "jfuzzylogic")]


@pytest.fixture
def edited(tmp_path):
    """Loads a sample after replacing some pairs of old and new text."""

    def load(suffix, *changes, **options):
        text = TEXTS[suffix]
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / f"a{suffix}").write_text(text, encoding="utf-8")
        return fz.load(tmp_path / f"a{suffix}", **options)

    return load


def inside(system, n):
    return np.random.default_rng(0).uniform(*np.transpose([v.range for v in system.inputs]), (n, len(system.inputs)))


def by_fuzzylite(path, x, folder):
    """C++ fuzzylite's outputs for a file, on a fine grid."""
    convert, engine = [program("fuzzylite"), "-decimals", "12"], folder / "engine.fll"
    subprocess.run([*convert, "-i", path, "-of", "fll", "-o", engine], check=True)
    engine.write_text(re.sub(r"(defuzzifier: \w+) \d+", r"\1 5000", engine.read_text()))
    np.savetxt(folder / "in.fld", x)
    options = ["-i", engine, "-of", "fld", "-d", folder / "in.fld", "-dheader", "false", "-dinputs", "false"]
    run = subprocess.run([*convert, *options], capture_output=True, text=True, check=True)
    return np.loadtxt(run.stdout.splitlines(), ndmin=2)


def assert_close(system, x, expected, share, label=""):
    spans = np.ptp([v.range for v in system.outputs], axis=1)
    np.testing.assert_allclose(system(x).reshape(expected.shape) / spans, expected / spans, atol=share, err_msg=label)


def loadable(files, refusals):
    """The systems in some files. Those whose stems are in `refusals` must be refused, with a line and that text."""
    for path in files:
        if path.stem not in refusals:
            yield path, fz.load(path)
            continue
        with pytest.raises(fz.FuzzyctlError, match=rf"line \d+: .*{refusals[path.stem]}"):
            fz.load(path)


@pytest.mark.filterwarnings("ignore::fuzzyctl.errors.RuleFileWarning")
def test_fuzzylites_examples_agree_with_its_tables_in_both_forms(shared):
    files = sorted((shared / "fll").glob("*.f[cl]l"))
    assert len(files) >= 68
    for path, system in loadable(files, {"takagi-sugeno_approximation": "'sin'"}):
        x, expected = np.split(np.loadtxt(path.with_suffix(".fld"), skiprows=1), [len(system.inputs)], axis=1)
        finite = ~np.isinf(expected).any(axis=1)  # fuzzylite inverts a sigmoid at 1.
        assert_close(system, x[finite], expected[finite], 0.01, path.name)


def test_jfuzzylogics_examples_load_and_survive_saving(shared, tmp_path):
    files = sorted((shared / "fcl").glob("*.fcl"))
    assert len(files) >= 38
    refusals = {"cinthia": "variables", "membershipFunctionsDemo": "no defuzzifier", "scarledOLD": "several function"}
    for path, system in loadable(files, refusals):
        fz.save(system, tmp_path / "a.fcl", dialect="jfuzzylogic")
        x = inside(system, 10)
        np.testing.assert_allclose(fz.load(tmp_path / "a.fcl")(x), system(x), atol=1e-12, err_msg=path.name)
    # jFuzzyLogic's own result, from its grid
    assert fz.load(shared / "fcl" / "tipper.fcl")(service=3, food=7) == pytest.approx(11.7016, abs=1e-3)


def respelled(text, system):
    """jFuzzyLogic's words as C++ fuzzylite 6 wants them, with the settings that it does not assume."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)
    for short, long in {"TRIAN": "Triangle", "TRAPE": "Trapezoid", "GAUSS": "Gaussian"}.items():
        text = re.sub(rf":=\s*{short}\b", f":= {long}", text, flags=re.IGNORECASE)
    accumulation = re.search(r"ACCU\s*:.*", text)[0]
    span = "RANGE := ({} .. {});".format(*system.outputs[0].range)
    text = text.replace(accumulation, "").replace("END_DEFUZZIFY", f"{accumulation}\n{span}\nEND_DEFUZZIFY")
    text = re.sub(r"AND\s*:\s*MIN\s*;", "AND : MIN;\nOR : MAX;", text)
    if not re.search(r"ACT\s*:", text):
        text = text.replace("END_RULEBLOCK", "ACT : MIN;\nEND_RULEBLOCK")
    return re.sub(r"\b(IF|IS|NOT|THEN|WITH|AND|OR)\b(?!\s*:)", lambda word: word[0].lower(), text)


def test_jfuzzylogics_examples_agree_with_fuzzylite_once_respelled(shared, tmp_path):
    names = ("tipper*", "block", "ip", "ip2", "qurat", "*_Larsen*", "*_Mamdani*")
    files = [path for name in names for path in (shared / "fcl").glob(f"{name}.fcl")]
    assert len(files) == 14
    for path in files:
        system = fz.load(path)
        (tmp_path / "a.fcl").write_text(respelled(path.read_text(encoding="latin-1"), system))
        x = inside(system, 12)
        x = x[system.firing_strengths(x).max(axis=1) > 1e-3]  # fuzzylite drops the weakest rules.
        assert_close(system, x, by_fuzzylite(tmp_path / "a.fcl", x, tmp_path), 1e-3, path.name)


def test_the_standards_dialect_by_hand(edited):
    system, wet = edited(".fcl"), math.exp(-0.5)
    slow, fast = 0.75 * (1 - wet), max(0.25, 0.5 * (0.25 + wet - 0.25 * wet))
    assert system(heat=15, damp=80) == pytest.approx((slow * 2 + fast * 4.75) / (slow + fast))
    assert [v.range for v in system.inputs] == [(10, 30), (0, 180)] and system.defaults == {"speed": 0.5}
    assert edited(".fcl", "    ACCU : MAX;\n", "").aggregation == "sum"
    assert edited(".fcl", "AND : PROD", "OR : BSUM").and_method == "bounded_difference"
    assert edited(".fcl", "AND : PROD", "AND : HAMACHER").or_method == "einstein_sum"
    twice = edited(".fcl", "speed IS fast WITH 0.5", "speed IS fast WITH 0.5, speed IS slow")
    assert [rule.weight for rule in twice.rules] == [1, 1, 0.5, 1]


@pytest.mark.parametrize(
    ("shape", "x", "degree"),
    [
        ("TRIAN 0 2 6", 5, 0.25),
        ("GBELL 2 3 10", 14, 1 / 65),
        ("SIGM -2 1", 2, 1 / (1 + math.exp(2))),
        ("GAUSS2 1 2 5 3", 8, math.exp(-0.5)),
        ("COSINE 3 10", 11, 0.75),
        ("DSIGM 1 0 1 2", 1, math.tanh(0.5)),
        ("SINGLETONS (3, 0.5) (1, 0.25)", 3, 0.5),
        ("7", 7, 1),
        ("(3, 0.5)", 0, 0.5),
        ("Binary 3 -inf", 2, 1),
    ],
)
def test_shapes_by_hand(shape, x, degree, edited):
    assert edited(".fcl", "GAUSS 100 20", shape).inputs[1].terms["wet"](x) == pytest.approx(degree)


def test_hedges_chains_heights_and_mixed_outputs_agree_with_fuzzylite(tmp_path):
    system = fz.load(FIXTURES / "fan.fll")
    x = inside(system, 40)
    assert_close(system, x, by_fuzzylite(FIXTURES / "fan.fll", x, tmp_path), 1e-5)


@pytest.mark.parametrize("method", ["MeanOfMaximum", "SmallestOfMaximum", "LargestOfMaximum"])
def test_maxima_that_lie_apart_agree_with_fuzzylite(method, edited, tmp_path):
    apart = ("0 2 5", "-9 -7 -1", "range: 0 10\n", "range: -10 10\n")
    system = edited(
        ".fll", "Centroid", method, *apart, "very fast and noise is high with 0.9", "fast and speed is slow"
    )
    x = np.array([[25.0, 10.0], [28.0, 50.0], [12.0, 30.0]])
    assert_close(system, x, by_fuzzylite(tmp_path / "a.fll", x, tmp_path), 1e-3)


@pytest.mark.parametrize("first", DUALS)
def test_every_operator_agrees_with_fuzzylite(first, tmp_path):
    system = random_nested(5, ("gaussmf", "trapmf"), Sugeno, ("not",), and_method=first, or_method=DUALS[first])
    x = random_points(system, 40)
    for suffix in (".fll", ".fcl"):
        fz.save(system.replace(outside="extend"), tmp_path / f"a{suffix}")
        # fuzzylite takes a strength below 1e-6 for 0, and a degree within that of 1 for 1.
        degrees = np.array(
            [term(column) for v, column in zip(system.inputs, x.T, strict=True) for term in v.sets.values()]
        )
        clear = ~((np.minimum(degrees, 1 - degrees) < 1e-5) & (degrees % 1 > 0)).any(axis=0) | ("drastic" not in first)
        clear &= ~((system.firing_strengths(x) < 1e-4) & (system.firing_strengths(x) > 0)).any(axis=1)
        assert clear.sum() > 3
        expected = by_fuzzylite(tmp_path / f"a{suffix}", x[clear], tmp_path)
        assert_close(system.replace(outside="extend"), x[clear], expected, 1e-5)


@pytest.mark.parametrize(("suffix", "dialect"), FORMS)
def test_random_systems_give_the_same_outputs_or_are_refused(suffix, dialect, tmp_path):
    path, kept = tmp_path / f"a{suffix}", 0
    for seed in range(60):
        make, kind = random_nested if seed % 3 == 0 else random_system, Sugeno if seed % 4 == 1 else Mamdani
        methods = kind.choices["defuzzifier"]
        settings = {"defuzzifier": methods[seed // 2 % len(methods)], "defaults": {"y0": 1.5} if seed % 5 else {}}
        system = make(seed, LINEAR + CURVED if seed % 2 else LINEAR, kind, **settings)
        try:
            fz.save(system, path, dialect=dialect)
        except fz.FuzzyctlError as error:
            assert "cannot hold this system: it " in str(error)
            continue
        x, kept = random_points(system, 20), kept + 1
        np.testing.assert_allclose(fz.load(path)(x), system(x), atol=1e-6, err_msg=f"seed {seed}")
    assert kept >= (10 if dialect == "jfuzzylogic" else 25)


@pytest.mark.parametrize("suffix", [".fll", ".fcl"])
def test_fuzzylite_reads_what_we_write(suffix, tmp_path):
    heat = Variable.triangles("heat (°C)", (0, 1), ["cool", "not", "warm"])
    wide = Variable("y", (0, 9), {"a": trimf(0, 1, 5), "b": trimf(3, 8, 9), "c": gbellmf(1, 2, 5)})
    points = Variable("z", (0, 9), {"a": trimf(2, 2, 2), "b": trimf(7, 7, 7)})
    rules = [
        'if very ("heat (°C)" is cool or "heat (°C)" is "not") then y is not a and z is a',
        'if not ("heat (°C)" is cool or "heat (°C)" is indeed "not") then y is b and z is b with 0.5',
        "always y is c with 0.1",
    ]
    mixed = Mamdani([heat], [wide, points], rules, per_output={"y": {"implication": "prod"}})
    for system in (mixed, awkward(), controllers()["pd_flc"].system):
        fz.save(system, tmp_path / f"a{suffix}")
        x = inside(system, 20)
        assert_close(system, x, by_fuzzylite(tmp_path / f"a{suffix}", x, tmp_path), 1e-4)


@pytest.mark.parametrize(("suffix", "dialect"), FORMS)
def test_names_and_settings_come_back(suffix, dialect, tmp_path):
    for system in (awkward(), awkward().replace(defuzzifier="mom", resolution=101, no_rule="error", outside="extend")):
        fz.save(system, tmp_path / f"a{suffix}", dialect=dialect)
        assert fz.load(tmp_path / f"a{suffix}") == system


def test_what_a_dialect_cannot_hold_is_refused_or_stated(edited, tmp_path):
    accumulating, hedged = edited(".fcl"), edited(".fll")
    fz.save(accumulating, tmp_path / "b.fcl")
    assert "'jfuzzylogic'" in (tmp_path / "b.fcl").read_text()
    with pytest.warns(ExportWarning, match="do not clamp.*NaN and no error.*only the first.*grid of their own"):
        fz.save(awkward().replace(no_rule="error", defuzzifier="mom", resolution=11), tmp_path / "b.fcl")
    for model, suffix, dialect, message in [
        (accumulating, ".fll", None, "sums the rules that conclude one value of 'speed', not their max"),
        (hedged, ".fcl", "jfuzzylogic", "no words or shape for 'heat is very warm'"),
        (hedged.replace(rules=["if heat is extremely warm then speed is slow"]), ".fll", None, "no words or shape"),
        (random_system(0, defuzzifier="som"), ".fcl", None, "no som"),
        (controllers()["pd_flc"], ".fll", None, "state, gains and limits"),
        (hedged, ".fcl", "java", "unknown dialect"),
        (hedged, ".fll", "fuzzylite", "only a .fcl file has dialects"),
    ]:
        with pytest.raises(fz.FuzzyctlError, match=message):
            fz.save(model, tmp_path / f"c{suffix}", dialect=dialect)
    assert not list(tmp_path.glob("c.*"))


@pytest.mark.parametrize("suffix", TEXTS)
def test_files_as_people_save_them(suffix, edited, tmp_path):
    plain = edited(suffix)
    for old, new in [
        ("\n", "\r\n\r\n"),
        ("\n", "\r"),
        ("  ", "\t"),
        (" ", "\u00a0 "),
        (":", " :"),
        ("heat IS", "HEAT is"),
    ]:
        assert edited(suffix, *((old, new) if old in TEXTS[suffix] else ("heat is", "HEAT IS"))) == plain
    (tmp_path / f"b{suffix.upper()}").write_text(TEXTS[suffix].replace("fan", "вентилятор"), encoding="utf-16")
    assert fz.load(tmp_path / f"b{suffix.upper()}") == plain.replace(name="вентилятор")


def test_one_of_several_function_blocks(edited):
    both = ("END_FUNCTION_BLOCK", "END_FUNCTION_BLOCK\n" + TEXTS[".fcl"].replace("fan", "other").replace("0.5;", "1;"))
    assert edited(".fcl", *both, block="other").defaults == {"speed": 1}
    for suffix, changes, block, message in [
        (".fcl", both, None, "line 33: .*several function blocks"),
        (".fcl", both, "another", "Did you mean 'other'"),
        (".fll", (), "fan", "only a .fcl file"),
    ]:
        with pytest.raises(fz.FuzzyctlError, match=message):
            edited(suffix, *changes, block=block)


@pytest.mark.parametrize(
    ("old", "new", "remark"),
    [
        ("  term: wet", "  term: dry Ramp 0 1\n  term: wet", "line 10: 'dry' names an earlier term"),
        ("aggregation: none", "aggregation: Maximum", "line 20: as in fuzzylite 6, the weighted average sums"),
        ("aggregation: none", "lock-previous: true", "line 20: no gap within the ranges needs keeping the previous"),
    ],
)
def test_oddities_are_read_and_named(old, new, remark, edited):
    with pytest.warns(RuleFileWarning, match=remark):
        system = edited(".fll", old, new)
    assert system == edited(".fll")


DOUBLING = "".join(
    f"\n  rule: if speed is {a} and speed is {a} then speed is {b}"
    for a, b in [("slow", "fast"), ("fast", "slow")] * 40
)
FCL_FAULTS = [
    ("END_FUZZIFY\nFUZZIFY", "FUZZIFY", "12: expected END_FUZZIFY or a statement, but found 'FUZZIFY damp'"),
    ("END_RULEBLOCK\nEND_FUNCTION_BLOCK", "", "29: the file ends before END_RULEBLOCK.*truncated"),
    ("// the usual", "(* the usual", "27: the comment that starts here is never closed"),
    ("speed : REAL", "speed : STRING", "7: unknown type of variable 'STRING'"),
    ("speed : REAL", "speed REAL", "7: expected a declaration"),
    ("heat, damp", "heat, heat, damp", "4: 'heat' is also on line 4"),
    ("VAR_OUTPUT", "VAR END_VAR " * 5000 + "VAR_OUTPUT", "2: a function block has at most 5000 sections"),
    ("heat, damp", ", ".join(f"x{i}" for i in range(1001)), "6: a system has at most 1000 inputs"),
    ("VAR_OUTPUT", "VAR", r"6: local variables \(VAR\)"),
    ("FUZZIFY damp", "FUZZIFY speed", "13: FUZZIFY needs the name of an input"),
    ("(10, 1) (30, 0)", "(10, 1) (30 0)", "10: expected points"),
    ("(10, 1) (30, 0)", "(40, 1) (30, 0)", "10: .*rising order"),
    ("TERM warm", "TERM cool", "11: 'heat' has two terms named 'cool'"),
    ("TERM warm", "TERM", "11: TERM needs a name"),
    ("0 0 20 60", "0 0 20,5 60", "14: expected a number with a decimal point"),
    ("GAUSS 100 20", "GAUSS 100", r"15: GAUSS takes 2 number\(s\), not 1"),
    ("GAUSS 100 20", "GAUSS heat 20", "15: .*Parameters that are variables"),
    ("GAUSS 100 20", "GAUS 100 20", "15: .*shape 'GAUS'. Did you mean 'GAUSS'"),
    ("GAUSS 100 20", "DSIGM 1 5 1 0", "15: a DSIGM whose second sigmoid rises above"),
    ("(heat - 2)", "(heat * damp)", "19: formulas with a variable times a variable"),
    ("(heat - 2)", "speed", "19: formulas with 'speed', which is not an input"),
    ("(heat - 2)", "__import__('os').getpid()", "19: .* is not a formula"),
    ("/ 4", "/ 0", "19: .* has no finite value"),
    ("/ 4", "+ 1" * 40_000, "19: a formula has at most 100000 characters"),
    ("(heat - 2)", "(" * 33 + "1" + ")" * 33, "19: .*nested more than 32 deep"),
    ("COGF", "COG", "19: a formula is supported only on an output with a weighted average"),
    ("COGF", "CoW", "20: unknown or unsupported defuzzifier"),
    ("DEFAULT := 0.5", "DEFAULT := heat", "21: expected a number"),
    ("DEFAULT := 0.5", "RANGE := (5 .. 1)", "21: a range is two numbers with the lower one first"),
    ("DEFAULT := 0.5", "GAIN := 2", "21: unknown or unsupported statement in DEFUZZIFY, 'GAIN'"),
    ("AND : PROD", "AND : YAGER", "24: unknown or unsupported AND 'YAGER'"),
    ("ACCU : MAX", "AND : MIN", "25: AND was given another value on line 24"),
    ("NOT (damp IS wet)", "(" * 100_000, "26: .*nested more than 32 deep"),
    ("heat IS cool", "heat IS cold", "26: unknown term of heat, 'cold'"),
    ("heat IS cool", "hot IS cool", "26: unknown variable 'hot'"),
    ("speed IS slow", "heat IS cool", "26: a rule cannot conclude the input"),
    ("speed IS slow", "speed IS slow" + ", speed IS slow" * 1000, "26: a rule has at most 1000 conclusions"),
    ("heat IS warm THEN", "speed IS slow THEN", "27: the chain runs in a circle: 'speed' -> 'speed'"),
    ("WITH 0.5", "WITH 5", "28: a rule's weight must be from 0 to 1"),
    ("RULE 3", "END_RULEBLOCK RULEBLOCK b ACCU : SUM; RULE 3", "28: two operators for aggregation.* on line 25"),
]
FLL_FAULTS = [
    ("Engine: fan", "Engine: fan\nEngine: more", "2: a second Engine"),
    ("lock-range: false", "lock-range: true", "4: lock-range on only some inputs"),
    ("lock-range: false", "lock-range: no", "4: lock-range must be true or false"),
    ("lock-range: false", "enabled: false", "4: a disabled variable"),
    ("lock-range: false", "lock range", "4: expected 'key: value'"),
    ("lock-range: false", "unit: K", "4: unknown or unsupported key"),
    ("range: 0 100", "lock-range: true", "8: lock-range needs a range"),
    ("wet Gaussian 100 20", "wet", "10: expected 'term: name Shape numbers'"),
    ("Gaussian 100 20", "Gaussian 100 20 0.5", "10: a height other than 1"),
    ("Gaussian 100 20", "Constant 3", "10: here a constant is a degree"),
    ("aggregation: Maximum", "aggregation: none", "13: the rules need an operator for aggregation"),
    ("aggregation: Maximum", "aggregation: DrasticSum", "13: unknown or unsupported aggregation"),
    ("Centroid 5000", "Centroid fine", "14: the defuzzifier's parameter 'fine'"),
    ("Centroid 5000", "WeightedAverage Tsukamoto", "16: .*Tsukamoto"),
    ("default: 1.5", "default: inf", "15: a default is one finite number"),
    ("aggregation: none", "lock-range: true", "20: lock-range is not supported on an output that can leave"),
    ("Constant 2", "Linear 1 2 3", "21: beside Mamdani outputs, only a weighted average of constants"),
    ("AlgebraicProduct", "none", "25: the rules need an operator for conjunction"),
    ("activation: General", "activation: Highest 1", "28: the activation 'Highest 1' is not supported"),
    ("activation: General", "enabled: false", "1: a system without rules"),
    ("very fast", "not fast", "30: with a weight, only 'very' and 'somewhat'"),
    ("speed is very slow", "speed is fast", "32: .*without a weight"),
    ("disjunction: Maximum", "disjunction: AlgebraicSum", "32: .*only if its aggregation is the operator for 'or'"),
    ("speed is very fast and noise is high with 0.9", "speed is fast" + DOUBLING, r"\d+: a group needs 1 to 10000"),
    ("Engine: fan", '# fuzzyctl: {"resolution": "fine"}', "1: fuzzyctl's comment is damaged"),
    ("  range: 0 40\n", "  range: 0 40\n" + "InputVariable: x\n" * 1000, "1: a system with 1002 inputs"),
]


def test_broken_and_unsupported_files_get_their_line_and_cause(edited):
    for suffix, faults in ((".fcl", FCL_FAULTS), (".fll", FLL_FAULTS)):
        for old, new, message in faults:
            with pytest.raises(fz.FuzzyctlError, match=rf"a\{suffix}: line {message}"):
                edited(suffix, old, new)
    with pytest.raises(fz.FuzzyctlError, match=r"line 21: keeping the previous output .* where the rules leave a gap"):
        edited(".fcl", "0.5;\nEND_DEF", "NC;\nEND_DEF", "GAUSS 100 20", "TRAPE 80 90 100 100", "RULE 1", "// RULE 1")


def test_rules_that_read_outputs_cannot_grow_without_limit(edited):
    wide = "\n  rule: if " + " and ".join(["heat is cool"] * 9000) + " then noise is high"
    with pytest.raises(fz.FuzzyctlError, match=r"line \d+: the rules have more than 1000000 premises"):
        edited(".fll", "General", "General" + wide + "\n  rule: if noise is high then speed is fast" * 100)


def test_damaged_files_load_or_are_refused_with_a_line():
    script = Path(__file__).with_name("fuzz_languages.py")
    files = [FIXTURES / f"fan{suffix}" for suffix in TEXTS]
    run = subprocess.run([sys.executable, script, "0", "1000", *files], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    outcomes = json.loads(run.stdout)
    assert set(outcomes) == {"loaded", "refused"} and min(outcomes.values()) > 50


def test_the_command_line(cli):
    assert cli("eval", str(FIXTURES / "fan.fcl"), "30", "0")[:2] == (0, "speed = 8.5\n")
    assert cli("export", str(FIXTURES / "fan.fll"), "fan.fcl")[0] == 0
    assert "is not indeed wet" in cli("show", "fan.fcl")[1]
