"""Chained FCL and FLL, Tsukamoto outputs, fuzzylite 8's shapes, .t2fis, and the reach of an output."""

from itertools import product

import numpy as np
import pytest
from firmware import Firmware, run_main
from test_tree import FIRST, SECOND, TREE, X, three

import fuzzyctl as fz
from fuzzyctl.errors import ExportWarning, FisWarning, RuleFileWarning
from fuzzyctl.formula import Program, symbols
from fuzzyctl.fuzzy import FuzzySet, FuzzyTree, Mamdani, Sugeno, Tsukamoto, Variable, gaussmf, trimf
from fuzzyctl.fuzzy.symbolic import outputs

pytestmark = [pytest.mark.filterwarnings(f"ignore::fuzzyctl.errors.{kind}Warning") for kind in ("Coverage", "Export")]

UNIT = np.linspace(0.01, 0.99, 15)[:, None]


@pytest.fixture
def edited(shared, tmp_path):
    """Loads one of the files after replacing some pairs of old and new text."""

    def load(name, *changes):
        text = (shared / "faults" / "rule_files" / name).read_text()
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / name).write_text(text)
        return fz.load(tmp_path / name)

    return load


def centroid(z, degrees):
    return np.trapezoid(z * degrees, z) / np.trapezoid(degrees, z)


def assert_survives(system, folder, suffixes, x=UNIT):
    """Saved and loaded it gives the same, and its C passes the self-test in both precisions."""
    for suffix in suffixes:
        fz.save(system, folder / f"copy{suffix}")
        np.testing.assert_allclose(fz.load(folder / f"copy{suffix}")(x), system(x), atol=1e-12, err_msg=suffix)
    fz.save(system, folder / "a.c")
    fz.save(system, folder / "b.c", precision="float")
    main = '#include <stdio.h>\n#include "a.h"\n#include "b.h"\n'
    main += 'int main(void) { printf("%d %d", a_self_test(), b_self_test()); return 0; }\n'
    assert run_main(folder, main, "-DA_SELF_TEST", "-DB_SELF_TEST") == "0 0"


def test_the_four_files(edited):
    assert edited("type2.t2fis")(x=0.25) == pytest.approx(3.5139, abs=5e-5)
    assert edited("tsukamoto.fll")(x=0.25) == pytest.approx(2.5)
    z = np.linspace(0, 1, 100_001)
    m = centroid(z, np.maximum(np.minimum(0.75, 1 - z), np.minimum(0.25, z)))
    np.testing.assert_allclose(edited("chained.fcl")(x=0.25), [m, 2 + 6 * m], atol=1e-8)
    p, q = (np.sqrt(np.maximum(1 - ((10 * z - centre) / 2) ** 2, 0)) for centre in (2, 8))
    expected = centroid(10 * z, np.maximum(np.minimum(0.75, p), np.minimum(0.25, q)))
    assert edited("new_shape.fll")(x=0.25) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("chained.fcl", "IF x IS low", "IF m IS b", "8: .*circle: 'm' -> 'm'"),
        ("chained.fcl", "IF x IS low", "IF z IS p", "12: .*circle: 'm' -> 'z' -> 'm'"),
        (
            "chained.fcl",
            "(0,1) (1,0); TERM b := (0,0) (1,1); METHOD : COG",
            "0; TERM b := 1; METHOD : COGS",
            "12: .*numbers",
        ),
        ("new_shape.fll", "x is low", "z is q", "15: .*circle: 'z' -> 'z'"),
        ("tsukamoto.fll", "Ramp 4 10", "Triangle 4 5 10", "11: a Tsukamoto output needs sets that only rise"),
        ("tsukamoto.fll", "Ramp 4 10", "Constant 4", "11: .*both numbers and sets"),
        ("tsukamoto.fll", "Tsukamoto", "TakagiSugeno", "10: .*only as fuzzylite's Tsukamoto"),
        ("new_shape.fll", "SemiEllipse 0 4", "Arc 4 4", "10: .*no width"),
        ("type2.t2fis", "Karnik-Mendel", "BMM(0.9,0.3)", "13: unknown TypeRedMethod 'bmm"),
        ("type2.t2fis", "MF2L=", "%", r"16: \[Input1\] lacks MF2L"),
        ("type2.t2fis", "[0 1 2 0.8]", "[0 1 2]", "23: .*and then a height"),
        ("type2.t2fis", "[0 1 2 0.8]", "[-1 1 2 0.8]", "23: the lower edge is above the upper"),
        ("type2.t2fis", "[8 8]", "[8 8 8]", "30: a constant output needs 1"),
    ],
)
def test_faults_get_their_line_and_cause(edited, name, old, new, message):
    with pytest.raises(fz.FuzzyctlError, match=f"line {message}"):
        edited(name, old, new)


def test_chained_blocks(edited, tmp_path):
    assert_survives(edited("chained.fcl"), tmp_path, [".json", ".fcl"])
    with_formula = edited("chained.fcl", "q := 8", "q := FUNCTION 4 * x", "COGS", "COGF")
    m, z = with_formula(x=0.25)
    assert z == pytest.approx(2 * (1 - m) + m)


def test_a_tree_as_function_blocks_and_engines(tmp_path):
    tree = TREE.renamed({"m": "in between"}).replace(name="both", output_names=["du", "in between"])
    for dialect in ("fuzzylite", "jfuzzylogic"):
        with pytest.warns(ExportWarning) as caught:
            fz.save(tree, tmp_path / "a.fcl", dialect=dialect)
        assert "their caller must" in str(caught[-1].message)
        copy = fz.load(tmp_path / "a.fcl")
        assert (copy.name, copy.output_names) == ("both", ("du", "in between"))
        np.testing.assert_allclose(copy(X), tree(X), atol=1e-12)
    with pytest.raises(fz.FuzzyctlError, match="FLL cannot hold a FuzzyTree"):
        fz.save(tree, tmp_path / "a.fll")
    texts = []
    for part in (FIRST, SECOND):
        fz.save(part, tmp_path / "a.fll")
        texts.append((tmp_path / "a.fll").read_text())
    (tmp_path / "a.fll").write_text("".join(texts))
    np.testing.assert_allclose(fz.load(tmp_path / "a.fll")(X), TREE(X), atol=1e-12)


def test_a_tsukamoto_rule_gives_the_place_where_its_set_has_its_strength(tmp_path):
    rising = [FuzzySet(shape, (2, 5)) for shape in ("linsmf", "smf", "sigmf", "concavemf", "arcmf")]
    falling = [FuzzySet(shape, (2, 5)) for shape in ("linzmf", "zmf")]
    falling += [FuzzySet(shape, (-2, -5)) for shape in ("sigmf", "concavemf", "arcmf")]
    results = [Variable(f"z{i}", (-10, 10), {"s": term}) for i, term in enumerate([*rising, *falling])]
    x = Variable.triangles("x", (0, 1), ["low", "high"])
    system = Tsukamoto([x], results, [f"if x is high then {z.name} is s" for z in results])
    for z, column in zip(results, system(UNIT).T, strict=True):
        np.testing.assert_allclose(z.sets["s"](column), UNIT[:, 0], atol=1e-12)
    np.testing.assert_allclose(system.replace(defuzzifier="wtsum")(UNIT), UNIT * system(UNIT))
    np.testing.assert_allclose(system.output_set([0.5], "z0"), [[3.5], [0.5]])
    assert np.isfinite(system(x=1.0)).all()
    assert_survives(system, tmp_path, [".json", ".fll", ".fcl"])
    with pytest.raises(fz.FuzzyctlError, match="MATLAB has no Tsukamoto"):
        fz.save(system, tmp_path / "a.fis")
    with pytest.raises(fz.FuzzyctlError, match="cannot be negated"):
        system.replace(rules=["if x is high then z0 is not s"])


def test_tsukamoto_in_a_file_and_in_a_controller(edited, tmp_path):
    law = fz.FuzzyController(edited("tsukamoto.fll"), ["e"], dt=0.1, limits=(0, 10))
    assert law.start().step(0.25, 0.0) == pytest.approx(2.5) == Firmware(law, tmp_path).step(0.25, 0.0)
    with pytest.warns(RuleFileWarning, match="release 8"):
        assert edited("tsukamoto.fll", "z is q", "z is p")(x=0.25) == pytest.approx(0.75 * 1.5 + 0.25 * 4.5)
    beside = "OutputVariable: w\n  defuzzifier: WeightedAverage\n  term: c Constant 3\nRuleBlock"
    mixed = edited("tsukamoto.fll", "RuleBlock", beside, "z is p", "z is p and w is c")
    assert isinstance(mixed, FuzzyTree) and mixed(x=0.25) == pytest.approx([2.5, 3])


@pytest.mark.parametrize("implication", ["min", "prod"])
def test_arcs_and_semi_ellipses(tmp_path, implication):
    x = Variable("x", (0, 1), {"a": FuzzySet("arcmf", (0.9, 0.2)), "b": FuzzySet("semiellipsemf", (0.1, 1.5))})
    z = Variable("z", (0, 10), {"a": FuzzySet("semiellipsemf", (6, 1)), "b": FuzzySet("arcmf", (4, 9))})
    system = Mamdani([x], [z], ["if x is a then z is a", "if x is b then z is b"], implication=implication)

    def ellipse(at, centre, radius):
        return np.sqrt(np.maximum(1 - ((at - centre) / radius) ** 2, 0))

    grid = np.linspace(0, 10, 100_001)
    imply = np.minimum if implication == "min" else np.multiply
    sets = np.array([ellipse(grid, 3.5, 2.5), ellipse(np.minimum(grid, 9), 9, 5)])
    strengths = np.hstack([ellipse(np.maximum(UNIT, 0.2), 0.2, 0.7), ellipse(UNIT, 0.8, 0.7)])
    expected = [centroid(grid, imply(own[:, None], sets).max(axis=0)) for own in strengths]
    np.testing.assert_allclose(system(UNIT), expected, atol=1e-4)
    assert_survives(system, tmp_path, [".json", ".fll", ".fcl", ".fis"])
    sugeno = Sugeno([x], [Variable("y", (0, 1))], ["if x is a then y = 0", "if x is b then y = 1"])
    value = symbols(1)
    formula = Program.of(value, outputs(sugeno, value))
    np.testing.assert_allclose([formula(row)[0].number for row in UNIT.tolist()], sugeno(UNIT), atol=1e-12)


def test_t2fis_with_intervals_agrees_with_every_choice_of_strengths(edited, tmp_path):
    system = edited("type2.t2fis", "[2 2]", "[1 3]", "'constant',[8 8]", "'linear',[-9 7 -8 9]")
    for (x,), found in zip(UNIT, system.centroid(UNIT)[:, 0], strict=True):
        weights = np.array(list(product([0.8 * (1 - x), 1 - x], [0.8 * x, x])))
        means = weights @ [[1, 3], [7 - 9 * x, 9 - 8 * x]] / weights.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(found, [means[:, 0].min(), means[:, 1].max()])
    assert system.sentences()[0] == "if x is low then z = [1, 3]"
    assert_survives(system, tmp_path, [".json"])
    for suffix, message in ((".fis", "no conclusions that are intervals"), (".t2fis", "not written")):
        with pytest.raises(fz.FuzzyctlError, match=message):
            fz.save(system, tmp_path / f"a{suffix}")
    plain = edited("type2.t2fis", "Name='z'", "Name='z'\nCrispInterval='crisp'")
    assert_survives(plain, tmp_path, [".fis"])
    with pytest.warns(FisWarning, match="cut off"):
        np.testing.assert_allclose(edited("type2.t2fis", "[0 1 2 0.8]", "[0 1 5 0.8]")(UNIT), plain(UNIT))
    with pytest.warns(FisWarning, match="reciprocal"):
        edited("type2.t2fis", "2, 2", "-1, 2")


def test_reach(cli):
    np.testing.assert_allclose(FIRST.reach(), [[-2 / 3, 2 / 3]])
    x = Variable("x", (0, 1), {"any": trimf(-1, 0.5, 2)})
    hill = Sugeno([x], [Variable("y", (0, 1))], ["if x is any then y = x"], defuzzifier="wtsum")
    hill = hill.with_term("x", "any", gaussmf(0.3, 0))
    np.testing.assert_allclose(hill.reach(), [[0, 0.3 * np.exp(-0.5)]], atol=1e-7)
    assert np.isnan(hill.with_term("x", "any", trimf(2, 3, 4)).reach()).all()
    inputs = [three(f"x{i}") for i in range(12)]
    rules = [f"if {v.name} is {term} then y = {y}" for v in inputs for term, y in zip("NZP", (-1, 0, 1), strict=True)]
    np.testing.assert_allclose(Sugeno(inputs, [Variable("y", (-1, 1))], rules).reach(), [[-1, 1]], atol=0.05)
    fz.save(FIRST, "a.json")
    assert "m reaches -0.6667 to 0.6667; its range is -1 to 1" in cli("show", "a.json")[1]
