"""Transfer functions and filters give what python-control and scipy.signal give."""

import subprocess
import sys

import control
import numpy as np
import pytest
from scipy.signal import lfilter

from fuzzyctl.loop import lowpass, notch
from fuzzyctl.loop.realisation import METHODS, realised


@pytest.mark.parametrize("seed", range(20))
def test_a_matrix_of_transfer_functions_keeps_its_response(seed):
    rng = np.random.default_rng(seed)
    orders = rng.integers(0, 4, rng.integers(1, 4, 2))
    den = [[rng.uniform(0.5, 2) * np.atleast_1d(np.poly(-rng.uniform(0.1, 9, n))) for n in row] for row in orders]
    num = [[np.append(0.0, rng.normal(size=rng.integers(0, n + 2))) for n in row] for row in orders]
    ours = control.ss(*realised(num, den, continuous=True))
    for s in (0.3j, 1 + 4j):
        np.testing.assert_allclose(ours(s), control.tf(num, den)(s), atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_sampling_is_python_controls(method):
    num = [0.13, 221.8, 3.0]
    den = [1.0, 5545.0, 0.0]
    ours = control.ss(*realised([[num]], [[den]], continuous=True).sampled(2.5e-4, method), 2.5e-4)
    theirs = control.tf(num, den).sample(2.5e-4, "bilinear" if method == "tustin" else method)
    assert ours(np.exp(0.4j)) == pytest.approx(theirs(np.exp(0.4j)), rel=1e-9)


@pytest.mark.parametrize("section", [lowpass(0.02), lowpass(40.0, 0.3), notch(20.0)])
@pytest.mark.parametrize("n_samples", [1, 2, 3000])
def test_a_filters_response_is_that_of_its_transfer_function(section, n_samples):
    signals = 1 + np.random.default_rng(0).normal(size=(n_samples, 2))
    b0, b1, b2, a1, a2 = section.coefficients(0.01)
    expected = lfilter([b0, b1, b2], [1, a1, a2], signals, axis=0)
    np.testing.assert_allclose(section.response(signals, 0.01), expected, atol=1e-8)


def test_a_scenario_with_transfer_functions_does_not_wait_for_those_libraries(tmp_path):
    program = (
        "import sys, fuzzyctl.scenario as s;"
        f"s.run_scenario('hdd_servo', {str(tmp_path)!r});"
        "print(sorted({'control', 'scipy.signal', 'scipy.stats'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "[]\n"
