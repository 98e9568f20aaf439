"""Exported C is right or does not compile, whatever a target or an option does to floating point."""

import subprocess

import pytest
from conftest import program
from coupled import blt
from firmware import STRICT
from samples import FIXTURES

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.fuzzy import trimf

UNO = ["-mmcu=atmega328p", "-Os"]
SLOW_PI = PID(1, 0.01, dt=0.001, limits=(7, 100))
MAIN = """#include <math.h>
#include <stdio.h>
#include "law.h"
#include "rules.h"
int main(void)
{
    law_state s;
    double y = 50;
    REAL in = 5, out;
    law_start(&s, 50);
    for (long k = 0; k < 3000000; k++) y += 0.001 * (law_step(&s, 50.5f, (REAL)y) - y);
    printf("%.4f %g %g ", y, law_step(&s, 50, NAN), law_step(&s, INFINITY, 50));
    printf("%d %d", rules_eval(&in, &out), law_self_test());
}
"""
REFUSED = ["-ffast-math", "-Ofast", "-ffinite-math-only"]
UNSAFE = ["-funsafe-math-optimizations", "-Ofast -fno-finite-math-only", "-Ofast -fno-fast-math -fno-finite-math-only"]
OF_CLANG = ["-fno-honor-nans", "-fno-honor-infinities -funsafe-math-optimizations"]


@pytest.fixture(scope="module", params=["double", "float"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with pytest.warns(fz.errors.CoverageWarning):
        e = fz.Variable("e", (-9, 9), {"small": trimf(-1, 0, 1)})
        with_gap = fz.Sugeno([e], [fz.Variable("u", (-1, 2))], ["if e is small then u = 0"])
    fz.save(SLOW_PI, folder / "law.c", precision=request.param)
    fz.save(with_gap, folder / "rules.c", precision=request.param)
    (folder / "main.c").write_text(MAIN.replace("REAL", request.param))
    subprocess.run([program("cc"), "-O1", "-DLAW_SELF_TEST", "-c", "main.c"], cwd=folder, check=True)
    return folder


def compiled(folder, compiler, *arguments):
    return subprocess.run([program(compiler), *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_options_that_drop_the_checks_for_nan_are_refused_with_the_remedy(folder, compiler):
    for option in REFUSED:
        for source in ("law.c", "rules.c"):
            run = compiled(folder, compiler, option, "-fsyntax-only", source)
            assert run.returncode and "add -fno-fast-math -fno-finite-math-only" in run.stderr


@pytest.mark.parametrize(("compiler", "options"), [("gcc", UNSAFE), ("clang", UNSAFE + OF_CLANG)])
def test_under_the_other_unsafe_options_it_is_right(folder, compiler, options):
    for own in options:
        run = compiled(folder, compiler, "-O2", *own.split(), "-DLAW_SELF_TEST", "law.c", "rules.c", "main.o", "-lm")
        assert not run.returncode, run.stderr
        found = subprocess.run([folder / "a.out"], capture_output=True, text=True).stdout
        assert found.split() == ["50.5000", "7", "7", "1", "0"], own


def test_double_is_refused_where_it_or_its_constants_have_32_bits(tmp_path):
    fz.save(SLOW_PI, tmp_path / "law.c")
    assert "export with precision float or fixed" in compiled(tmp_path, "avr-gcc", *UNO, "-c", "law.c").stderr
    run = compiled(tmp_path, "gcc", "-fsingle-precision-constant", "-c", "law.c")
    assert run.returncode and "needs_constants_in_double_precision" in run.stderr


@pytest.mark.parametrize("precision", ["float", "fixed"])
@pytest.mark.parametrize("name", ["rules", "channels"])
def test_the_self_test_leaves_most_of_an_unos_ram_free(name, precision, tmp_path):
    law = fz.load(FIXTURES / "v2" / "distilled.json") if name == "rules" else blt(limits=(-1, 1))
    fz.save(law, tmp_path / "law.c", precision=precision, span=(-600, 600) if name == "rules" else (-4, 4))
    (tmp_path / "main.c").write_text('#include "law.h"\nint main(void) { return law_self_test(); }\n')
    flags = [flag for flag in STRICT if flag != "-Wdouble-promotion"]  # Its double is its float.
    run = compiled(tmp_path, "avr-gcc", *UNO, *flags, "-fstack-usage", "-DLAW_SELF_TEST", "-c", "law.c", "main.c")
    assert not run.returncode, run.stderr
    assert not compiled(tmp_path, "avr-gcc", *UNO, "law.o", "main.o", "-lm").returncode
    _, data, bss = map(int, compiled(tmp_path, "avr-size", "a.out").stdout.splitlines()[1].split()[:3])
    stack = sum(int(line.split()[-2]) for line in (tmp_path / "law.su").read_text().splitlines())
    assert data + bss + stack < 1024
