"""Chained systems: against their parts called one after another, in a loop, in files and in C."""

import control
import numpy as np
import pytest
from firmware import Firmware, run_main

import fuzzyctl as fz
from fuzzyctl.errors import CoverageWarning, NoRuleWarning
from fuzzyctl.formula import Program, symbols
from fuzzyctl.fuzzy import FuzzyTree, Mamdani, MamdaniType2, Sugeno, Variable, gaussmf, trimf, type2
from fuzzyctl.fuzzy.symbolic import outputs
from fuzzyctl.identify import NARXModel
from fuzzyctl.loop.status import NO_RULE

pytestmark = [pytest.mark.filterwarnings(f"ignore::fuzzyctl.errors.{kind}Warning") for kind in ("Coverage", "Export")]

X = np.random.default_rng(0).uniform(-1.3, 1.3, (200, 2))


def three(name):
    return Variable.triangles(name, (-1, 1), ["N", "Z", "P"])


def follows(source, target):
    return [f"if {source} is {term} then {target} is {term}" for term in "NZP"]


FIRST = Mamdani([three("e")], [three("m")], follows("e", "m"))
SECOND = Sugeno(
    [three("de"), three("m")],
    [Variable("du", (-3, 3))],
    ["if m is N then du = 2*m + de", "if m is Z then du = m + 0.5*de", "if m is P then du = 3*m + de"],
)
TREE = FuzzyTree([SECOND, FIRST], input_names=["e", "de"])
with pytest.warns(CoverageWarning):
    GAPPED = FuzzyTree([FIRST.replace(rules=FIRST.rules[:2]), SECOND])


def of_every_kind():
    bells = Variable("du", (-3, 3), {term: gaussmf(1.5, c) for term, c in zip("NZP", (-2, 0, 2), strict=True)})
    curved = Mamdani([bells], [three("height")], follows("du", "height"), implication="prod", aggregation="sum")
    band = Variable("height", (-1, 1), {name: type2(term, lag=0.2) for name, term in three("x").sets.items()})
    bands = [MamdaniType2([band], [three(name)], follows("height", name)) for name in "vw"]
    return FuzzyTree([TREE, curved, *bands], input_names=["e", "de"], output_names=["w", "m", "v"])


def test_a_tree_is_its_parts_in_turn():
    expected = SECOND(de=X[:, 1], m=FIRST(X[:, :1]))
    np.testing.assert_array_equal(TREE(X), expected)
    assert TREE(de=X[0, 1], e=X[0, 0]) == TREE(X[0]) == expected[0]
    np.testing.assert_array_equal(TREE.firing_strengths(X)[:, 3:], FIRST.firing_strengths(X[:, :1]))
    np.testing.assert_array_equal(TREE.output_set(X[0], "m").degrees, FIRST.output_set(X[0, :1]).degrees)
    assert TREE.renamed({"e": "error", "m": "n"})(error=X[0, 0], de=X[0, 1]) == expected[0]
    assert TREE.with_term("e", "Z", trimf(-2, 0, 2)) == TREE.with_part(1, FIRST.with_term("e", "Z", trimf(-2, 0, 2)))
    assert TREE.replace(resolution=11).parts == (SECOND, FIRST.replace(resolution=11))
    x = symbols(2)
    formula = Program.of(x, outputs(TREE, x))
    np.testing.assert_allclose([formula(row)[0].number for row in X[:20].tolist()], expected[:20], atol=1e-12)


def test_a_part_in_which_no_rule_fires_keeps_its_own_outcome():
    with pytest.warns(NoRuleWarning, match="'m' at e = 1"):
        assert GAPPED([1.0, 0.4]) == SECOND(de=0.4, m=0.0)
    assert np.isnan(GAPPED.replace(no_rule="nan")([[1.0, 0.4], [0.0, 0.4]])).tolist() == [True, False]
    with pytest.raises(fz.FuzzyctlError, match="no rule fires for 'm'"):
        GAPPED.replace(no_rule="error")([1.0, 0.4])
    running = fz.FuzzyController(GAPPED, ["e", "r"], roles=["u"], dt=0.1).start()
    with pytest.warns(NoRuleWarning):
        assert running.step(0.4, -0.6) == pytest.approx(0.2) and running.status == NO_RULE


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: FuzzyTree([TREE, FIRST.renamed({"e": "du", "m": "e"})]), "circle: 'du' -> 'e' -> 'm' -> 'du'"),
        (lambda: FuzzyTree([FIRST, FIRST]), "2 parts have an output 'm'"),
        (lambda: FuzzyTree([]), "1 to 100 parts"),
        (lambda: FuzzyTree(FIRST), "a list of fuzzy systems"),
        (lambda: TREE.replace(input_names=["e"]), "every input"),
        (lambda: TREE.replace(output_names=["e"]), "unknown entry of output_names"),
        (lambda: TREE.replace(rules=[]), "unknown setting"),
        (lambda: TREE([0.0, np.nan]), "NaN at row 0"),
        (lambda: fz.save(TREE, "never.fis"), "not a FuzzyTree"),
    ],
)
def test_what_is_refused(build, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        build()


def test_a_tree_in_a_loop(tmp_path):
    plant = control.tf(1, [1, 1])
    law = fz.FuzzyController(TREE, gains=[0.5, 2.0], output_gains=[0.3], dt=0.1, limits=(-3, 3))
    running = law.start()
    y = before = u = 0.0
    for _ in range(300):
        u += 0.3 * SECOND(m=FIRST(e=0.5 * (1 - y)), de=2.0 * (before - y))
        assert running.step(1.0, y) == pytest.approx(u, abs=1e-9)
        before = y
        y += (1 - np.exp(-0.1)) * (u - y)
    assert fz.simulate(plant, law, 1.0, 30.0).y[-1] == pytest.approx(y, abs=1e-3)
    doubling = Sugeno([three("e")], [Variable("m", (-2, 2))], ["if e is N or e is Z or e is P then m = 2*e"])
    tangent = Sugeno([three("e"), three("de")], SECOND.outputs, ["if e is Z then du = 2*e + 0.5*de"])
    chained, flat = (fz.margins(plant, law.replace(system=own)) for own in (TREE.with_part(1, doubling), tangent))
    assert chained.stable and chained.disk == pytest.approx(flat.disk, rel=1e-4)
    fz.save(law, tmp_path / "law.json")
    assert fz.load(tmp_path / "law.json") == law
    assert Firmware(law, tmp_path).self_test() == 0


@pytest.mark.parametrize("precision", ["double", "float"])
def test_parts_of_every_kind_in_c(tmp_path, precision):
    fz.save(of_every_kind(), tmp_path / "all.c", precision=precision)
    fz.save(GAPPED, tmp_path / "gap.c", precision=precision)
    main = f"""#include <stdio.h>
    #include "all.h"
    #include "gap.h"
    int main(void) {{
        {precision} in[] = {{1, 1}}, out[1];
        const int status = gap_eval(in, out);
        printf("%d %d %d %g", all_self_test(), gap_self_test(), status, (double)out[0]);
        return 0;
    }}"""
    assert run_main(tmp_path, main, "-DALL_SELF_TEST", "-DGAP_SELF_TEST") == "0 0 1 0.5"


def test_a_tree_is_no_model_of_a_plant():
    with pytest.raises(fz.FuzzyctlError, match="not a FuzzyTree"):
        NARXModel(TREE, 1, 0, ((-1, 1),))


def test_the_command_line(cli):
    fz.save(TREE, "tree.json")
    assert cli("eval", "tree.json", "0", "1")[:2] == (0, "du = 0.5\n")
    assert "part 2: Mamdani: (e) -> (m)" in cli("show", "tree.json")[1]
    assert cli("plot", "tree.json", "--at", "0.2,0.3")[0] == 0
    status, _, error = cli("explore", "tree.json")
    assert status != 0 and "chained systems" in error
