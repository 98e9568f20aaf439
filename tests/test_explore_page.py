"""The explorer's page in Chromium."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
from conftest import OFFLINE, program
from exploring import FAN, SERVOS, exploring
from playwright.sync_api import expect, sync_playwright

import fuzzyctl as fz
from fuzzyctl.controllers import Feedforward, Filtered, GainTable
from fuzzyctl.errors import CoverageWarning
from fuzzyctl.fuzzy import linear, trapmf, trimf
from fuzzyctl.plants import HDDServo, Lane
from fuzzyctl.scenario.live import LiveScenario

PATIENCE = 120_000  # ms; a first verdict may have to compile
PEAK, DAMPING = "Input temperature, mild (trimf), b", "Output u, small, de"
WIDE, NARROW = {"width": 1400, "height": 900}, {"width": 360, "height": 740}
ROAD = """
[plant]
type = "Lane"
[task]
steps = [0.1, 0.2]
duration = 4.0
[task.disturbances]
speed = { range = [5.0, 35.0], rate = 3.0, measured = true }
curvature = { range = [0.0, 0.002], measured = true }
"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a file's page. The test fails if a script fails, or if the page asks anyone but its own server."""
    faults = []
    with ExitStack() as stack:

        def open_page(file, scenario=None, size=WIDE):
            url = stack.enter_context(exploring(file, tmp_path, scenario)).url
            context = stack.enter_context(browser.new_context(viewport=size))
            context.on("weberror", lambda error: faults.append(error.error))
            context.on("request", lambda asked: asked.url.startswith((url, "data:")) or faults.append(asked.url))
            page = context.new_page()
            page.goto(url)
            expect(page.locator("#undo")).to_have_attribute("aria-disabled", "true")
            return page

        yield open_page
    assert not faults


def field(page, name):
    return page.get_by_label(name, exact=True)


def enter(page, name, text):
    field(page, name).fill(text)
    field(page, name).press("Enter")


def cells(page, table, row):
    """The edited controller's, then the original's."""
    return page.locator(f"#{table} tr", has=page.get_by_role("rowheader", name=row, exact=True)).locator("td")


def tab_to(page, target):
    for _ in range(80):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab never reaches {target}")


def test_moving_the_inputs(visit):
    page, system = visit(FAN), fz.load(FAN)
    enter(page, "Value of temperature", "17")
    expect(page.locator(".output")).to_have_text(f"speed = {system([17, 50]):.6g}")
    expect(page.locator("#fired li").first).to_have_text("0.72. if temperature is mild then speed is medium")
    enter(page, "Value of humidity", "wet")
    expect(field(page, "Value of humidity")).to_have_accessible_description(
        "Not changed: give a finite number such as -1.5 or 2e-3."
    )
    box = page.locator("#surface .pickable").bounding_box()
    page.locator("#surface .pickable").click(position={"x": 0.9 * box["width"], "y": 0.25 * box["height"]})
    point = [float(field(page, f"Value of {name}").input_value()) for name in ("temperature", "humidity")]
    assert point == pytest.approx([36, 75], abs=0.5)  # a pixel
    expect(page.locator(".output")).to_have_text(f"speed = {system(point):.6g}")
    page.locator("#surface-up").select_option(label="nothing else")
    expect(page.locator("#surface .legend")).to_have_text("originaledited")


def test_by_keyboard_alone(visit, tmp_path):
    page = visit(FAN)
    page.get_by_role("button", name="Undo").focus()
    tab_to(page, field(page, PEAK))
    for value in ("20.1", "20.2"):
        page.keyboard.press("ArrowUp")
        expect(field(page, "Input temperature, hot (linsmf), a")).to_have_value(value)  # It shares that knot.
    page.keyboard.type("9")
    page.keyboard.press("Control+z")
    expect(field(page, PEAK)).to_have_value("20.2")
    page.keyboard.press("Control+z")
    expect(field(page, PEAK)).to_have_value("20.1")
    tab_to(page, page.get_by_role("slider", name="temperature"))
    page.keyboard.press("Home")
    expect(page.locator("#fired li").first).to_contain_text("temperature is cold")
    tab_to(page, page.locator("#name"))
    page.keyboard.press("Enter")
    expect(page.locator("#saved")).to_have_text(f"Saved {tmp_path / 'fan-edited.fis'}")
    assert fz.load(tmp_path / "fan-edited.fis").inputs[0].terms["mild"] == trimf(10, 20.1, 30)


def test_an_impossible_edit_changes_nothing(visit):
    page = visit(FAN)
    page.get_by_label("Move a knot in all sets").uncheck()
    shown = page.locator("#results").inner_html()
    for text, cause in (("35", "out of order"), ("warm", "must be a finite number")):
        enter(page, PEAK, text)
        expect(page.locator("fieldset", has=field(page, PEAK)).get_by_role("alert")).to_contain_text(cause)
        expect(field(page, PEAK)).to_have_attribute("aria-invalid", "true")
        assert page.locator("#results").inner_html() == shown
        assert page.locator("#undo").get_attribute("aria-disabled") == "true"
    page.keyboard.press("Escape")
    expect(field(page, PEAK)).to_have_value("20")
    expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
def test_editing_a_loop(visit, tmp_path, size):
    page = visit(SERVOS / "distilled.json", "hdd_servo", size)
    edited, original = page.locator("#verdict-edited"), page.locator("#verdict-original")
    expect(original).to_contain_text("Proved")
    enter(page, DAMPING, "0.45")
    expect(edited).to_contain_text("Does not pass: it has a disk margin of")
    enter(page, "Input e, small (trapmf), c", "4")
    page.get_by_role("button", name="Save as new").click()
    expect(page.locator("#saved")).to_contain_text("Saved")
    laws = fz.load(tmp_path / "distilled-edited.json"), fz.load(SERVOS / "distilled.json")
    assert laws[0].system.inputs[0].terms["large positive"] == trapmf(4, 13.6, 1e30, 1e30)
    page.locator("#case").select_option(label="A step of 500")
    rmse = [f"{fz.simulate(HDDServo(), law, 500.0, 0.02).metrics().rmse:.4g}" for law in laws]
    expect(cells(page, "figures", "RMSE")).to_have_text(rmse)
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
    assert page.locator("#responses svg").first.bounding_box()["width"] > 300
    expect(original).to_have_attribute("data-status", "passes")

    page.get_by_role("button", name="Reset").click()
    expect(edited).to_have_attribute("data-status", "passes")
    page.get_by_role("button", name="Undo").click()
    expect(edited).to_have_attribute("data-status", "fails")
    expect(field(page, DAMPING)).to_have_value("0.45")


@pytest.mark.slow
def test_feedforward_is_edited_and_saved_beside_the_response_to_its_disturbance(visit, tmp_path):
    sets = {"low": trapmf(0, 0, 5, 19), "middle": trapmf(5, 19, 20, 35), "high": trapmf(20, 35, 99, 99)}
    inputs = [fz.Variable("e", (-1, 1)), fz.Variable("de", (-1, 1)), fz.Variable("speed", (5, 35), sets)]
    u = fz.Variable("u", (-1, 1), {name: linear([kp, 1, 0]) for name, kp in zip(sets, (0.1, 0.04, 0.02), strict=True)})
    system = fz.Sugeno(inputs, [u], [f"if speed is {name} then u is {name}" for name in sets])
    fz.save(system, tmp_path / "rules.json")
    (tmp_path / "road.toml").write_text(ROAD)
    wired = LiveScenario(str(tmp_path / "road.toml")).fitted(system)
    assert wired.measured == ("speed",)
    road = Feedforward("curvature", 3.0, tables=[GainTable("speed", [5, 35], [0.8, 1.4])])
    fz.save(Filtered(wired, feedforward=[road]), tmp_path / "law.json")

    page = visit(tmp_path / "law.json", str(tmp_path / "road.toml"))
    expect(page.get_by_role("slider", name="speed")).to_have_attribute("min", "5")  # A narrow top earns no zoom.
    enter(page, "Value of speed", "35")
    expect(page.locator("#fired li")).to_contain_text(["if speed is high"])
    page.locator("#case").select_option(label="A jump in curvature, which is measured")
    expect(page.locator("#responses .legend").last).to_have_text("disturbance")
    enter(page, "Feedforward from curvature, Table over speed, factor 1", "0.5")
    expect(page.locator("#undo")).to_have_attribute("aria-disabled", "false")
    field(page, "Feedforward from curvature, lead").press("ArrowUp")
    page.get_by_role("button", name="Save as new").click()
    expect(page.locator("#saved")).to_contain_text("Saved")
    laws = fz.load(tmp_path / "law-edited.json"), fz.load(tmp_path / "law.json")
    assert laws[0].feedforward == (replace(road, lead=0.01, tables=[GainTable("speed", [5, 35], [0.5, 1.4])]),)
    speed = float(cells(page, "figures", "With speed at").first.inner_text())
    bend = {"speed": speed, "curvature": fz.Step(0.002, at=0.02)}
    peaks = [abs(fz.simulate(Lane(), law, 0.0, 4.0, disturbance=bend).y).max() for law in laws]
    expect(cells(page, "figures", "Peak error")).to_have_text([f"{peak:.4g}" for peak in peaks])
    page.locator("#case").select_option(index=0)
    expect(page.locator("#responses .chart")).to_have_count(2)


def test_an_earlier_verdict_never_stands_for_a_new_edit(visit):
    page, held = visit(SERVOS / "pid_tuned.json", "hdd_servo"), []
    expect(page.locator("#verdict-edited")).to_have_attribute("data-full", "true")
    page.route("**/api/first_look", lambda route: held.append(route))
    with page.expect_request("**/api/first_look"):
        enter(page, "Gains, kp", "-1")
    expect(page.locator("#verdict-edited")).to_have_attribute("data-status", "waiting")
    expect(cells(page, "margins", "At rest")).to_have_text(["unstable", "stable"])
    held[0].continue_()
    expect(page.locator("#verdict-edited")).to_have_attribute("data-status", "fails")


def test_a_closed_tab_keeps_its_edits_and_a_lost_server_is_reported(visit):
    first = visit(FAN)
    enter(first, PEAK, "24")
    expect(first.locator("#undo")).to_have_attribute("aria-disabled", "false")
    url, page = first.url, first.context.new_page()
    first.close()
    page.goto(url)
    expect(field(page, PEAK)).to_have_value("24")
    page.route("**/api/*", lambda route: route.abort())
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#trouble")).to_contain_text("has ended")


def test_a_type_2_system(visit, shared):
    page = visit(file := shared / "fis" / "type2" / "pd_type2.fis")
    with pytest.warns(CoverageWarning) as gap:
        system = fz.load(file)
    expect(page.locator("#warnings")).to_have_text(f"Warning: {gap[0].message}")
    enter(page, f"Value of {system.inputs[0].name}", "0.2")
    low, high = system.centroid([0.2, sum(system.inputs[1].range) / 2])[0]
    expect(page.locator(".output")).to_contain_text(f"the middle of {low:.6g} to {high:.6g}")
    assert page.locator("#inputs .chart").first.locator("path[fill]").count() == len(system.inputs[0].terms)


def test_names_are_shown_as_text(visit, tmp_path):
    name = "<img src=x><b>&amp;</b>" + "W" * 60
    sets = {name: trimf(-1, 0, 2)}
    rule = f'if "{name}" is "{name}" then "{name}!" is "{name}"'
    fz.save(
        fz.Mamdani([fz.Variable(name, (0, 1), sets)], [fz.Variable(f"{name}!", (0, 1), sets)], [rule]),
        tmp_path / "<i>.json",
    )
    page = visit(tmp_path / "<i>.json", size=NARROW)
    for place in (
        "#fields summary",
        "#fields legend",
        "#inputs label",
        "#inputs .legend",
        ".output",
        "#fired",
        "#surface",
    ):
        expect(page.locator(place).first).to_contain_text(name)
    expect(page.locator("#file")).to_have_text("<i>.json")
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == NARROW["width"]
