"""Generated C, compiled strictly and run under the sanitizers."""

import subprocess

import numpy as np
import pytest
from conftest import ROOT, program
from firmware import SANITIZE, STRICT
from random_systems import CURVED, LINEAR, random_points, random_system, random_table
from samples import DT, FIXTURES, controllers
from test_fis import awkward

import fuzzyctl as fz
from fuzzyctl.loop import Filtered, lowpass, notch
from fuzzyctl.plants import HDDServo

pytestmark = [pytest.mark.filterwarnings(f"ignore::fuzzyctl.errors.{kind}Warning") for kind in ("Coverage", "Signal")]


def run_in_c(folder, models, inputs, precision="double", compiler="cc"):
    """Each model on its rows of inputs, all in one program."""
    blocks = []
    for i, (model, rows) in enumerate(zip(models, inputs, strict=True)):
        fz.save(model, folder / f"m{i}.c", precision=precision)
        is_system = hasattr(model, "n_rules")
        call = f"m{i}_eval(in, out);" if is_system else f"out[0] = m{i}_step(&s, in[0], in[1]);"
        blocks.append(f"""{{
            {"" if is_system else f"m{i}_state s; m{i}_init(&s);"}
            for (int k = 0; k < {len(rows)}; k++) {{
                {precision} in[{rows.shape[1]}], out[9];
                double x;
                for (int j = 0; j < {rows.shape[1]}; j++) in[j] = scanf("%lf", &x) == 1 ? ({precision})x : 0;
                {call}
                for (int j = 0; j < {len(model.outputs) if is_system else 1}; j++) printf("%.17g ", (double)out[j]);
            }}
            puts("");
        }}""")
    includes = "".join(f'#include "m{i}.h"\n' for i in range(len(models)))
    (folder / "main.c").write_text(f"#include <stdio.h>\n{includes}int main(void) {{ {''.join(blocks)} return 0; }}\n")
    sources = [path.name for path in folder.glob("*.c")]
    subprocess.run([program(compiler), *STRICT, *SANITIZE, *sources, "-lm"], cwd=folder, check=True)
    text = " ".join(repr(value) for rows in inputs for value in rows.ravel().tolist())
    run = subprocess.run([folder / "a.out"], input=text, capture_output=True, text=True, check=True)
    return [np.array(line.split(), dtype=float) for line in run.stdout.splitlines()]


def assert_same_in_c(folder, systems, tolerance, precision="double"):
    inputs = [random_points(system, 40) for system in systems]
    for system, x, found in zip(systems, inputs, run_in_c(folder, systems, inputs, precision), strict=True):
        expected = system.where_fired(x)
        expected = np.where(np.isnan(expected), [sum(v.range) / 2 for v in system.outputs], expected)
        np.testing.assert_allclose(found, expected.ravel(), rtol=0, atol=tolerance, err_msg=str(system))


def test_linear_and_sugeno_systems_equal_python(tmp_path):
    systems = [random_system(seed) for seed in range(12)] + [random_table(seed) for seed in range(5)]
    systems += [random_system(seed, CURVED + LINEAR, fz.Sugeno) for seed in range(6)]
    assert_same_in_c(tmp_path, [*systems, controllers()["distilled"].system, awkward()], 1e-12)


def test_curved_sets_and_every_defuzzifier(tmp_path):
    systems = [
        random_system(seed + 3 * i, shapes, defuzzifier=method, resolution=resolution)
        for i, method in enumerate(("centroid", "bisector", "mom", "som", "lom"))
        for seed, (shapes, resolution) in enumerate(((LINEAR, None), (CURVED, None), (LINEAR, 101)))
    ]
    assert_same_in_c(tmp_path, systems, 1e-6)


def test_shapes_and_operators_beyond_matlab(shared, tmp_path):
    names = ("fuzzylite_all_terms", "octave_investment")
    assert_same_in_c(tmp_path, [fz.load(shared / "fis" / f"{name}.fis") for name in names], 1e-6)


def test_float(tmp_path):
    systems = [
        random_system(1),
        random_system(2, ["gaussmf", "pimf"]),
        random_table(0),
        random_system(3, kind=fz.Sugeno),
    ]
    assert_same_in_c(tmp_path, systems, 1e-3, "float")


def test_controllers_equal_python_over_the_servos_loop_and_after_a_nan(tmp_path):
    laws = [law for name, law in controllers().items() if name != "adaptive"]
    rules = ["always kp = 0.001*e and ki = 2 and du = 0.0001*ie"]
    scheduler = fz.Sugeno(
        [fz.Variable(n, (-9, 9)) for n in ("e", "ie")], [fz.Variable(n, (0, 1)) for n in ("kp", "ki", "du")], rules
    )
    laws.append(fz.FuzzyController(scheduler, kp=0.02, kd=4e-5, tf=1e-4, c=0.3, bias=0.1, dt=DT, limits=(-3, 3)))
    laws.append(Filtered(controllers()["distilled"], [notch(1500, 0.5, 0.1)], [lowpass(400)]))
    laws += [fz.load(FIXTURES / "v2" / f"{name}.json") for name in ("distilled", "linear_tuned", "pd_flc")]
    traces = [fz.simulate(HDDServo(), law, 90.0, 0.02) for law in laws]
    inputs = [np.insert(np.column_stack([trace.r, trace.y]), 5, [90, np.nan], axis=0) for trace in traces]
    for trace, found in zip(traces, run_in_c(tmp_path, laws, inputs), strict=True):
        np.testing.assert_allclose(found, np.insert(trace.u, 5, 0.0), rtol=0, atol=1e-12)


def test_the_code_has_no_heap_or_writable_globals_and_is_clean_when_optimised(tmp_path):
    readable = fz.load(FIXTURES / "v2" / "with_integral.json")
    for model in (controllers()["pd_flc"], controllers()["distilled"], readable, random_system(0, CURVED)):
        fz.save(model, tmp_path / "2 int.c")
        subprocess.run([program("cc"), *STRICT, "-O2", "-c", "2 int.c"], cwd=tmp_path, check=True)
        symbols = subprocess.run([program("nm"), "2 int.o"], cwd=tmp_path, capture_output=True, text=True).stdout
        kinds = [line.split()[-2:] for line in symbols.splitlines()]
        assert {kind for kind, _ in kinds} <= set("TtrU") and ["T", "fuzzy_2_int_eval"] in kinds
        assert {name for kind, name in kinds if kind == "U"} <= {"exp", "pow", "memset", "__stack_chk_fail"}


def test_the_example_program(tmp_path):
    fz.save(controllers()["distilled"], tmp_path / "servo.c")
    subprocess.run(
        [program("cc"), *STRICT, "-I.", ROOT / "examples" / "servo_loop.c", "servo.c", "-lm"], cwd=tmp_path, check=True
    )
    found = np.loadtxt(subprocess.run([tmp_path / "a.out"], capture_output=True, text=True).stdout.splitlines())
    np.testing.assert_allclose(
        found[:, 1], fz.simulate(HDDServo(), controllers()["distilled"], 100.0, 0.005).y, atol=1e-5
    )


def test_what_cannot_be_exported_is_refused(tmp_path, monkeypatch):
    with pytest.raises(fz.FuzzyctlError, match="Adaptive has no C form"):
        fz.save(controllers()["adaptive"], tmp_path / "a.c")
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(fz.FuzzyctlError, match="needs a C compiler"):
        fz.save(controllers()["pid"], tmp_path / "a.fmu")
    assert not list(tmp_path.iterdir())
