"""The summary that a command prints: the report's first screen, in 100 columns."""

import html
import io
import re
from pathlib import Path

import pytest
from rich.cells import cell_len
from rich.console import Console

from fuzzyctl.cli import _WIDTH
from fuzzyctl.report.console import print_summary
from fuzzyctl.report.page import Page, ReportTable

NAME = "two_loops_" + "with_a_long_name_" * 3
FAILING_MIMO = f"""
[plant]
type = "transfer_function"
num = [[[12.8], [-18.9]], [[6.6], [-19.4]]]
den = [[[16.7, 1], [21, 1]], [[10.9, 1], [14.4, 1]]]
dt = 0.5
output_names = ["composition_at_the_top", "composition_at_the_bottom"]
input_limits = [-0.5, 0.5]
[task]
steps = [0.2, 1.0]
upsets = [0.01, 0.02]
duration = 300
overshoot = 0.1
settling_time = 20
[design]
held_out = 20
[controllers.{NAME}]
type = "MultiPID"
chains = [["composition_at_the_top"], ["composition_at_the_bottom"]]
loops = [{{ kp = 0.375, ki = 0.045 }}, {{ kp = -0.075, ki = -0.02 }}]
"""


def squeezed(text):
    return "".join(text.split())


def printed(page, width):
    stream = io.StringIO()
    print_summary(Console(file=stream, width=width, markup=False), page)
    return stream.getvalue()


def test_a_failing_mimo_run_with_long_names_prints_the_first_screen_and_no_more(cli, monkeypatch):
    monkeypatch.setattr("fuzzyctl.cli._WIDTH", _WIDTH)
    status, out, _ = cli("run", "job.toml", text=FAILING_MIMO)
    lines = out.splitlines()
    assert status == 1 and max(map(cell_len, lines)) <= 100 and len(lines) <= 24
    opening = Path("out/report.html").read_text(encoding="utf-8").partition("<h2>Requirements")[0]
    headline, *others = map(html.unescape, re.findall(r"<(?:p|li)>(.*?)</", opening))
    assert others and squeezed(out).startswith(squeezed("Fail." + "-".join([headline, *others]) + "Held-out cases"))
    assert lines[-3].split()[0] in NAME and lines[-1] == f"Report: {Path('out/report.html')}"
    figures = re.findall(r"<td>(.*?)</td>", opening)
    assert len(figures) >= 5 and figures in [line.split()[1:] for line in lines]


@pytest.mark.parametrize("width", [100, 60, 40])
def test_a_table_that_is_too_wide_goes_on_below_and_no_figure_is_cut(width):
    figures = [f"{1000.25 + i}" for i in range(30)]
    terms = [f"{i}.125" for i in range(20)]
    header = ["Controller", "Law", *(f"Worst of {i}" for i in range(30))]
    table = ReportTable(
        "Wide", header, [["温度" * 32, " e + ".join(terms), *figures]], worded=[1], note="A note. " * 20
    )
    out = printed(Page("Title", ["x" * 150, "[bold]word " * 40], [], [table]), width)
    assert max(map(cell_len, out.splitlines())) <= width
    assert {*figures, *terms} <= set(out.split())
    assert out.count("x") == 150 and out.count("[bold]word") == 40 and out.count("note.") == 20
