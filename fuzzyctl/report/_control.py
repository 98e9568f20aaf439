"""The report of a closed-loop comparison."""

from fuzzyctl.analysis import Following
from fuzzyctl.report import _control_figures as figures
from fuzzyctl.report._channel_figures import frames
from fuzzyctl.report._comparison import Comparison
from fuzzyctl.report._distillation import rules_section, rules_summary, stages_section
from fuzzyctl.report._method import method_section, task_text
from fuzzyctl.report._page import Grid, Page, Section, number, timed_in, with_unit
from fuzzyctl.report._price import price_section
from fuzzyctl.report._proof import proof_section
from fuzzyctl.report._requirements import requirements_table
from fuzzyctl.report._scores import by_step_table, step_table, task_table
from fuzzyctl.report._sweep import sweep_table, sweep_text
from fuzzyctl.report._tolerance import margins_section
from fuzzyctl.report._verdict import verdict


def _following_section(comparison: Comparison, how: Following) -> Section:
    errors = {entry.name: entry.following for entry in comparison.entries if entry.following is not None}
    sines = ", ".join(f"{size:g} at {hertz:g} Hz" for hertz, size in how.runout) or "nothing"
    text = (
        f"The loop holds still for {how.duration:g} s, under sensor noise of {how.noise:g} and input noise of "
        f"{how.force_noise:g}, while the target moves by {sines}. No controller was tuned for this. "
        f"{min(errors, key=lambda name: errors[name].max())} has the least error."
    )
    rows = [[name, number(3 * rms[0]), number(3 * rms.max())] for name, rms in errors.items()]
    caption = with_unit("Three times the RMS of the true error", comparison.units.output)
    table = Grid(caption, ["Controller", "Nominal plant", "Worst variant"], rows, [comparison.subject.name])
    return Section("Holding position", [text, table])


def _page(comparison: Comparison) -> Page:
    entries, subject, problem = comparison.entries, comparison.subject, comparison.problem
    distilled = [entry for entry in entries if entry.distillation]
    tables = [task_table(comparison), by_step_table(comparison)] if subject.by_step else [task_table(comparison)]
    pictures = figures.against_step_size(comparison)
    for name in subject.examples:
        if name.startswith(("largest_step", "upset", "move")):
            pictures += figures.responses(comparison, name)
    required = requirements_table(subject.name, subject.requirements)
    sections = [
        *(rules_section(comparison, entry) for entry in distilled),
        Section("The whole task", [task_text(comparison), *tables, required, frames(comparison), pictures]),
        *([proof_section(subject.name, subject.proof, problem, subject.examples)] if subject.proof else []),
        price_section(comparison),
    ]
    if "step" in subject.examples:
        tables.insert(0, step_table(comparison))
        sections.append(Section("One step", [comparison.source, tables[0], figures.responses(comparison, "step")]))
    if comparison.following:
        sections.append(_following_section(comparison, comparison.following))
    tolerances = {entry.name: entry.tolerance for entry in entries}
    sections.append(
        margins_section(tolerances, problem.plant.dt, figures.line_styles(comparison), problem.channels.inputs)
    )
    if sweeps := {entry.name: entry.sweep for entry in entries if entry.sweep}:
        tables.append(sweep_table(sweeps))
        sections.append(Section("Robustness sweep", [sweep_text(sweeps[subject.name]), tables[-1]]))
    sections += [stages_section(comparison, entry) for entry in distilled]
    if surfaces := figures.surfaces(comparison):
        sections.append(Section("Control surfaces", [surfaces]))
    sections.append(method_section(comparison))
    summary = [*tables, *(rules_summary(comparison, entry) for entry in distilled)]
    return Page(comparison.title, verdict(comparison), sections, summary, passed=not subject.unmet)


def control_page(comparison: Comparison) -> Page:
    """The report."""
    with timed_in(comparison.units.time):
        return _page(comparison)
