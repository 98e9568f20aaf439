"""The explorer's page in Chromium."""

import re
import threading
import warnings
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from conftest import OFFLINE, program
from exploring import FAN, SERVOS, serving
from playwright.sync_api import expect, sync_playwright
from test_languages import by_fuzzylite

import fuzzyctl as fz
from fuzzyctl.controllers import Feedforward, Filtered, GainTable
from fuzzyctl.errors import CoverageWarning, FuzzyctlWarning
from fuzzyctl.explore import Explorer, _tuning, address_of
from fuzzyctl.fuzzy import constant, gaussmf, linear, linsmf, linzmf, trapmf, trimf
from fuzzyctl.plants import HDDServo, Lane
from fuzzyctl.scenario.live import LiveScenario

PATIENCE = 120_000  # ms; a first verdict may have to compile
MILD = "Input temperature, mild"
PEAK, DAMPING = f"{MILD}, b", "Output u, small, de"
WIDE, NARROW = {"width": 1400, "height": 900}, {"width": 360, "height": 740}
STRICT_SERVO = """
[plant]
type = "HDDServo"
[task]
steps = [1.0, 50.0]
duration = 0.02
overshoot = 2.0
settling_time = 0.006
bounds = { y = [-80.0, 80.0] }
[design]
held_out = 20
"""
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
            url = address_of(stack.enter_context(serving(Explorer(file, scenario, folder=tmp_path))))
            context = stack.enter_context(browser.new_context(viewport=size))
            context.on("weberror", lambda error: faults.append(error.error))
            context.on("request", lambda asked: asked.url.startswith((url, "data:")) or faults.append(asked.url))
            page = context.new_page()
            page.goto(url)
            expect(page.locator("#undo")).to_have_attribute("aria-disabled", "true")
            return idle(page)

        yield open_page
    assert not faults


def idle(page):
    """Once every action so far has been drawn."""
    expect(page.locator("#editor")).to_have_attribute("aria-busy", "false")
    assert not page.locator("#trouble").text_content()
    return page


def field(page, name):
    return page.get_by_label(name, exact=True)


def enter(page, name, text):
    field(page, name).fill(str(text))
    field(page, name).press("Enter")
    idle(page)


def choose(page, name, label):
    field(page, name).select_option(label=label)
    idle(page)


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()
    idle(page)


def type_across(page, first, *texts):
    """With Tab from each field to the next, and no wait for any answer."""
    field(page, first).select_text()
    for text in texts:
        page.keyboard.type(str(text))
        page.keyboard.press("Tab")
    idle(page)


def values(page, row, labels="abc"):
    return [field(idle(page), f"{row}, {label}").input_value() for label in labels]


def saved(page, name="new.json"):
    field(page, "Name of the new file").fill(name)
    press(page, "Save as new")
    said = page.locator("#saved").inner_text()
    assert said.startswith("Saved "), said
    with warnings.catch_warnings(action="ignore", category=FuzzyctlWarning):
        return fz.load(said.removeprefix("Saved "))


def drag(page, knot, across):
    """By a share of the chart's range."""
    width = float(page.locator(".knots:visible svg svg").get_attribute("width"))
    page.get_by_role("slider", name=knot).hover()
    box = page.get_by_role("slider", name=knot).bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 + across * width, box["y"], steps=4)
    page.mouse.up()
    idle(page)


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
        expect(field(page, "Input temperature, hot, a")).to_have_value(value)  # It shares that knot.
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
        expect(page.locator(".term", has=field(page, PEAK)).get_by_role("alert")).to_contain_text(cause)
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
    enter(page, "Input e, small, c", "4")
    press(page, "Output u")
    enter(page, DAMPING, "0.45")
    expect(edited).to_contain_text("Does not pass: it has a disk margin of")
    expect(page.locator("#failing .legend")).to_have_text("required, 0.7disk margin")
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
    press(page, "Gains", "tab")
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
    page = visit(SERVOS / "pid_tuned.json", "hdd_servo")
    verdict = page.locator("#verdict-edited")
    held = {}
    expect(verdict).to_have_attribute("data-full", "true")
    field(page, "Gains, kp").fill("-1")
    expect(verdict).to_contain_text("No verdict on text that is not applied")
    page.route(re.compile("edit$|response$|first_look$"), lambda route: held.update({route.request.url[-4:]: route}))
    with page.expect_request("**/api/edit"):
        field(page, "Gains, kp").press("Enter")
    for this, following in (("edit", "response"), ("onse", "first_look")):  # Each answer is slow to come.
        expect(page.locator("#readout-verdict")).to_have_text("Checking…")
        expect(verdict).to_have_attribute("data-status", "waiting")
        with page.expect_request(f"**/api/{following}"):
            held[this].continue_()
    expect(cells(page, "margins", "At rest")).to_have_text(["unstable", "stable"])
    expect(verdict).to_have_attribute("data-status", "waiting")
    held["look"].continue_()
    expect(verdict).to_have_attribute("data-status", "fails")


def test_a_failing_case_is_drawn_between_its_bounds(visit, tmp_path):
    (tmp_path / "job.toml").write_text(STRICT_SERVO)
    page = visit(SERVOS / "pid_tuned.json", str(tmp_path / "job.toml"))
    enter(page, "Gains, kp", 0.08)
    expect(page.locator("#failing-title")).to_have_text("Where it fails: Overshoot at most 2%")
    expect(page.locator("#failing-caption")).to_contain_text(re.compile(r"It overshoots by .*, in a step of"))
    legend = ["settling band", "overshoot of 2%", "settling time", "reference", "response"]
    expect(page.locator("#failing .legend").first.locator("span")).to_have_text(legend)
    expect(page.locator("#failing .chart").first.locator("path.bound")).to_have_count(4)  # The bounds of y are far off.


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
    inputs = [fz.Variable(name, (0, 1), sets), fz.Variable("x", (0, 1), sets)]
    rule = f'if "{name}" is "{name}" and x is "{name}" then "{name}!" is "{name}"'
    fz.save(fz.Mamdani(inputs, [fz.Variable(f"{name}!", (0, 1), sets)], [rule]), tmp_path / "<i>.json")
    page = visit(tmp_path / "<i>.json", size=NARROW)
    expect(page.locator("#file")).to_have_text("<i>.json")
    typed = """</textarea><img src=x onerror="alert('\\')">"""
    press(page, "Input x")
    enter(page, "Input x, name", typed)
    shown = {"Variables": [".chooser", "#inputs label", "#inputs .legend", ".output", "#readout", "#fired", "#surface"]}
    for tab, places in (shown | {"Rules": ["#grids", "#rule-words", "#rule-list"]}).items():
        press(page, tab, "tab")
        for place in places:
            expect(page.locator(place).first).to_contain_text(name)
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == NARROW["width"]
    press(page, "Add rule")
    system = saved(page)
    assert system.inputs[1].name == typed and system.rules[1] == system.rules[0]


@pytest.mark.parametrize("kind", ["Mamdani", "Sugeno"])
def test_a_system_built_from_nothing_gives_the_same_in_fuzzylite(visit, tmp_path, kind):
    page = visit(None)
    press(page, "Save as new")
    expect(page.locator("#saved")).to_contain_text("Not saved: there are no rules yet")
    press(page, "Operators", "tab")
    choose(page, "Kind of system", kind)
    choose(page, "And", "prod")
    choose(page, "Or", "max")
    press(page, "Variables", "tab")
    type_across(page, "Input input1, name", "service", 0, 10)
    choose(page, "Input service, medium, shape", "Gaussian")
    type_across(page, "Input service, medium, sigma", 1.5, 4)
    press(page, "Input input2")
    type_across(page, "Input input2, name", "food", 2, 8)
    press(page, "Delete Input food, medium")
    type_across(page, "Input food, low, a", 0, 1, 7)
    press(page, "Output output1")
    type_across(page, "Output output1, name", "tip", 0, 30)
    press(page, "Add set" if kind == "Mamdani" else "Add term")
    page.keyboard.type("fair\n")
    press(page, "Rules", "tab")
    choose(page, "tip where service is low and food is low", "low")
    choose(page, "tip where service is high and food is high", "high")
    for name, term in (("service", "medium"), ("food", "(anything)"), ("tip", "fair")):
        choose(page, f"New rule, {name}", term)
    press(page, "Add rule")
    enter(page, "New rule", "if service is high or food is not low then tip is medium with 0.5")

    services = {"low": trimf(-5, 0, 5), "medium": gaussmf(1.5, 4), "high": trimf(5, 10, 15)}
    tips = {"low": (-15, 0, 15), "medium": (0, 15, 30), "high": (15, 30, 45), "fair": (0, 7.5, 15)}
    tips = {name: trimf(*own) if kind == "Mamdani" else constant(own[1]) for name, own in tips.items()}
    wanted = getattr(fz, kind)(
        [
            fz.Variable("service", (0, 10), services),
            fz.Variable("food", (2, 8), {"low": trimf(0, 1, 7), "high": trimf(5, 8, 11)}),
        ],
        [fz.Variable("tip", (0, 30), tips)],
        """if service is low and food is low then tip is low
        if service is high and food is high then tip is high
        if service is medium then tip is fair
        if service is high or food is not low then tip is medium with 0.5""",
        and_method="prod",
        or_method="max",
        outside="extend",
    )
    assert saved(page, "tipper.fis").replace(name="") == wanted
    expect(page.locator(".output")).to_have_text(f"tip = {wanted([5, 5]):.6g}")
    x = np.random.default_rng(0).uniform([0, 2], [10, 8], (50, 2))
    found = by_fuzzylite(tmp_path / "tipper.fis", x, tmp_path)[:, 0]
    np.testing.assert_allclose(found, wanted(x), atol=1e-4)  # Its centroid is on a grid.


def test_rules_are_listed_changed_and_deleted_and_that_is_undone_and_redone(visit):
    page = visit(SERVOS / "pd_flc.json")
    press(page, "Rules", "tab")
    expect(page.locator(".rule")).to_have_count(49)
    expect(field(page, "Rule 1, u")).to_be_disabled()
    press(page, "Make the rules editable")
    rules = list(fz.load(SERVOS / "pd_flc.json").system.rules)
    choose(page, "u where e is NB and de is NM", "PB")
    expect(field(page, "Rule 2, u").locator(":checked")).to_have_text("PB")
    choose(page, "Rule 1, u", "PS")
    expect(field(page, "u where e is NB and de is NB").locator(":checked")).to_have_text("PS")
    enter(page, "Rule 3, condition", "e is NB or not (de is very NS)")
    expect(page.locator("#grid-note")).to_contain_text("Only in the list: 1 rule")
    enter(page, "Rule 3, weight", 0.25)
    page.get_by_role("button", name="Delete rule 4", exact=True).dblclick()
    expect(field(idle(page), "Delete rule 4")).to_be_focused()
    choose(page, "u where e is PB and de is PB", "\N{EN DASH}")
    first = [
        "if e is NB and de is NB then u is PS",
        "if e is NB and de is NM then u is PB",
        "if e is NB or de is not very NS then u is NB with 0.25",
    ]
    assert list(map(str, saved(page).system.rules)) == [*first, *map(str, rules[4:-1])]
    for key, count in (("z", 48), ("z", 49), ("Shift+Z", 48), ("y", 47), ("y", 47)):
        field(page, "Rule 1, weight").press(f"Control+{key}")
        expect(idle(page).locator(".rule")).to_have_count(count)
    press(page, "Undo")
    press(page, "Redo")
    expect(page.locator("#redo")).to_have_attribute("aria-disabled", "true")
    field(page, "Find rules").fill("then u is ps")
    expect(page.locator(".rule:visible")).to_have_count(7)


def test_variables_and_sets_are_added_renamed_and_deleted_by_keyboard(visit):
    page = visit(FAN)
    for button, keys in (("Add input", "wind\n"), ("Add set", "gale\n"), ("Add output", "noise\n")):
        tab_to(page, page.get_by_role("button", name=button))
        page.keyboard.press("Enter")
        idle(page).keyboard.type(keys)
        idle(page)
    for button in ("Input humidity", "Delete Input humidity", "Input temperature", "Delete Input temperature, cold"):
        tab_to(page, page.get_by_role("button", name=button, exact=True))
        page.keyboard.press("Enter")
        idle(page)
    expect(page.locator("#notice")).to_have_text("Deleted cold, and 1 rule with it.")
    enter(page, f"{MILD}, name", "just right")
    page.get_by_role("tab", name="Variables").press("ArrowRight")
    expect(field(page, "Rule 1, condition")).to_have_value('temperature is "just right"')
    page.keyboard.press("ArrowRight")
    tab_to(page, field(idle(page), "Defuzzifier"))
    page.keyboard.press("ArrowDown")
    choose(page, "Aggregation of noise", "sum")
    system = saved(page)
    assert {own.name: list(own.terms) for own in system.inputs} == {
        "temperature": ["just right", "hot"],
        "wind": ["low", "medium", "high", "gale"],
    }
    assert system.methods("noise") == ("min", "sum", "bisector") and system.n_rules == 3


def test_a_knot_is_dragged_or_stepped_and_a_drag_is_undone_at_once(visit):
    page = visit(FAN)
    drag(page, "Knot b of mild", 0.1)
    assert values(page, MILD) == ["10", "24", "30"] and values(page, "Input temperature, hot", "ab") == ["24", "30"]
    press(page, "Undo")
    assert values(page, MILD) == ["10", "20", "30"]
    expect(page.locator("#undo")).to_have_attribute("aria-disabled", "true")
    drag(page, "Knot b of mild", 0.45)
    assert values(page, MILD) == ["10", "30", "30"]  # It stops at its neighbour.
    press(page, "Input humidity")
    for key in ("ArrowLeft", "Shift+ArrowLeft"):
        page.get_by_role("slider", name="Knot c of damp").press(key)
    drag(idle(page), "Knot c of damp", -0.39)
    drag(page, "Knot sigma of damp", -0.1)
    assert saved(page).inputs[1].terms["damp"] == gaussmf(20, 50)


def test_a_knot_that_touches_another_leaves_it_behind(visit):
    page = visit(FAN)
    for text in (30, 25):
        enter(page, PEAK, text)
    terms = saved(page).inputs[0].terms
    assert terms == {"cold": linzmf(10, 25), "mild": trimf(10, 25, 30), "hot": linsmf(25, 30)}


def test_a_typed_knot_holds_although_a_set_that_shares_it_cannot_follow(visit):
    page = visit(FAN)
    enter(page, "Input temperature, cold, b", 35)
    expect(page.locator("#notice")).to_have_text("mild and hot could not follow, so that knot is no longer shared.")
    enter(page, "Input temperature, cold, b", 22)
    assert saved(page).inputs[0].terms == {**fz.load(FAN).inputs[0].terms, "cold": linzmf(10, 22)}


def test_a_set_is_typed_from_left_to_right_and_refused_text_outlasts_other_edits(visit):
    page = visit(FAN)
    page.get_by_label("Move a knot in all sets").uncheck()
    type_across(page, f"{MILD}, a", 32, 35.123456789, 38)
    assert saved(page).inputs[0].terms["mild"] == trimf(32, 35.123456789, 38)
    assert values(page, MILD) == ["32", "35.123456789", "38"]
    enter(page, f"{MILD}, a", 36)
    enter(page, "Input temperature, hot, b", 31)
    press(page, "Delete Input temperature, cold")
    press(page, "Input humidity")
    press(page, "1 field not applied")
    expect(field(page, f"{MILD}, a")).to_be_focused()
    enter(page, PEAK, 37)
    assert saved(page, "second.json").inputs[0].terms == {"mild": trimf(36, 37, 38), "hot": linsmf(20, 31)}


def test_nothing_is_saved_beside_a_refused_field_and_a_double_click_saves_once(visit, tmp_path):
    page = visit(FAN)
    field(page, PEAK).fill("35")
    press(page, "Save as new")
    expect(page.locator("#saved")).to_contain_text(f"Not saved: the text in “{PEAK}” is not applied")
    assert not list(tmp_path.iterdir())
    field(page, PEAK).fill("24")
    page.get_by_role("button", name="Save as new").dblclick()
    press(page, "Save as new")  # as the second click of a slow one
    expect(page.locator("#saved")).to_have_text(f"Saved {tmp_path / 'fan-edited.fis'}")
    field(page, PEAK).fill("25")
    page.keyboard.press("Control+s")
    expect(page.locator("#saved")).to_have_text(f"Saved {tmp_path / 'fan-edited-2.fis'}")
    assert sorted(fz.load(file).inputs[0].terms["mild"].params[1] for file in tmp_path.iterdir()) == [24, 25]


def test_each_tab_keeps_its_own_edits(visit):
    first = visit(FAN)
    second, third = (first.context.new_page() for _ in range(2))
    second.goto(first.url)
    for page, text in ((first, "24"), (second, "16")):
        enter(page, PEAK, text)
    for page, text in ((first, "24"), (second, "16")):
        page.reload()
        expect(field(page, PEAK)).to_have_value(text)
    first.close()
    third.goto(second.url)
    expect(field(third, PEAK)).to_have_value("16")
    third.locator("#elsewhere button").click()
    expect(field(third, PEAK)).to_have_value("24")


@pytest.mark.filterwarnings("default::fuzzyctl.errors.CoverageWarning")
def test_where_no_rule_fires_it_shows_what_eval_gives_and_names_an_input_out_of_range(visit, cli, tmp_path):
    page = visit(FAN)
    press(page, "Rules", "tab")
    for _ in range(2):
        press(page, "Delete rule 3")
    enter(page, "Value of temperature", 45)
    expect(page.locator(".output")).to_contain_text("speed = 5, the middle of its range, as no rule fires")
    expect(page.locator("#inputs .note").first).to_have_text(
        "temperature is outside its range, 0 to 40, and is used as it is."
    )
    press(page, "Variables", "tab")
    press(page, "Output speed")
    enter(page, "Output speed, default", 1.25)
    expect(page.locator(".output")).to_contain_text("speed = 1.25, its default, as no rule fires")
    expect(page.locator("#readout")).to_contain_text("temperature is out of range")
    saved(page)
    assert cli("eval", str(tmp_path / "new.json"), "45", "50")[1] == "speed = 1.25\n"


@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
def test_the_output_stays_in_view_with_eight_inputs(visit, tmp_path, size):
    inputs = [fz.Variable.triangles(f"x{i}", (0, 1), ["low", "high"]) for i in range(8)]
    rules = ["if x7 is low then y = 0", "if x7 is high then y = 4"]
    fz.save(fz.Sugeno(inputs, [fz.Variable("y", (0, 4))], rules), tmp_path / "eight.json")
    page = visit(tmp_path / "eight.json", size=size)
    for name, shown in (("x7", "y = 3"), ("x0", "y = 3")):
        enter(page, f"Value of {name}", 0.75)
        expect(field(page, f"Value of {name}")).to_be_in_viewport()
        expect(page.locator("#readout b")).to_have_text(shown)
        expect(page.locator("#readout b")).to_be_in_viewport(ratio=1)
        assert size is NARROW or page.locator("#outputs").bounding_box()["y"] > 0


def test_gains_are_explained_terms_are_named_and_no_number_is_noise(visit, tmp_path):
    law = fz.load(SERVOS / "distilled.json")
    system = law.system.with_term("u", "small", linear([0.05, -6.9e-18, 0, 0], -6.9e-18))
    fz.save(law.replace(system=system.with_term("de", "any", trimf(-1, -6.9e-18, 1))), tmp_path / "law.json")
    page = visit(tmp_path / "law.json")
    expect(page.locator("#fired li")).to_have_text(["12. if e is small then u is smallu = 0.05*e"])
    assert values(page, "Input e, large positive", "cd") == ["∞", "∞"]
    enter(page, "Input e, large positive, b", "inf")
    enter(page, "Input e, large positive, c", "7")
    for chip in ("Input de", "Output u"):
        press(page, chip)
    texts = page.locator("input:not([type])").evaluate_all("fields => fields.map((field) => field.value)")
    assert not re.search(r"\de\+?30|\de-1\d", " ".join([*texts, page.locator("body").text_content()]))
    press(page, "Gains", "tab")
    for gain, meaning in (("kr", "Feedforward from the reference"), ("tf", "low-pass filter"), ("cu", "last command")):
        expect(field(page, f"Gains, {gain}")).to_have_accessible_description(re.compile(meaning))


def offer_table(page, folder):
    x = np.random.default_rng(0).uniform(0, [40, 100], (60, 2))
    y = fz.load(FAN).with_term("speed", "medium", trimf(1, 7, 9))(x)
    np.savetxt(folder / "data.csv", np.c_[x, y], delimiter=",", header="temperature,humidity,speed", comments="")
    press(page, "Tuning", "tab")
    field(page, "Table of data").set_input_files(folder / "data.csv")
    return x, y


def test_tuning_against_a_table_is_an_edit_that_can_be_undone(visit, tmp_path):
    page = visit(FAN)
    x, y = offer_table(page, tmp_path)
    page.get_by_label("A quick search").check()
    press(page, "Tune")
    expect(page.locator("#tuned")).to_contain_text("Tuned: held-out RMSE")
    np.testing.assert_allclose(saved(page)(x), fz.tune_system(fz.load(FAN), x, y, budget=2000)(x), atol=1e-6)
    press(page, "Undo")
    assert saved(page, "undone.json") == fz.load(FAN)


def test_tuning_shows_its_progress_and_is_stopped(visit, tmp_path, monkeypatch):
    may_go_on = threading.Event()
    has_ended = threading.Event()
    shares = []

    def pausing(*arguments, progress, **options):
        def report(share):
            progress(share)
            shares.append(share)
            if share >= 0.01:
                may_go_on.wait()

        try:
            return fz.tune_system(*arguments, progress=report, **options)
        finally:
            has_ended.set()

    monkeypatch.setattr(_tuning, "tune_system", pausing)
    page = visit(FAN)
    offer_table(page, tmp_path)
    page.get_by_label("A quick search").check()
    press(page, "Tune")
    expect(page.locator("#elapsed")).to_contain_text("1% of the budget")
    page.reload()
    expect(page.locator("#progress")).to_have_attribute("value", "0.01")
    press(page, "Stop")
    expect(page.locator("#tuned")).to_have_text("Stopped. Nothing was changed.")
    may_go_on.set()
    assert has_ended.wait(PATIENCE / 1000) and shares[-1] == 0.01
    assert saved(page) == fz.load(FAN)


@pytest.mark.slow
def test_tuning_in_the_loop_mends_a_harmful_edit(visit):
    page = visit(SERVOS / "distilled.json", "hdd_servo")
    press(page, "Gains", "tab")
    enter(page, "Gains, gains, de", 0.3)
    expect(page.locator("#failing")).to_be_visible()
    press(page, "Tuning", "tab")
    press(page, "Tune")
    expect(page.locator("#tuned-changes")).to_contain_text("gains: 1, 0.3, 1, 1 ->")
    expect(page.locator("#readout-verdict")).to_have_text("Passes")
    expect(page.locator("#failing")).to_be_hidden()
