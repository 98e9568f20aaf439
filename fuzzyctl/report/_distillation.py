"""The parts of a closed-loop report that show distilled rules, and what each stage of their design gave."""

import numpy as np

from fuzzyctl._display import counted, number
from fuzzyctl.design import Distillation
from fuzzyctl.design.trials import MIN_IMPROVEMENT, PRICE_OF_RULES
from fuzzyctl.loop.mimo import signal_kind
from fuzzyctl.report._partition import partition_over_run, partition_over_samples
from fuzzyctl.report._regions import regions_over_samples
from fuzzyctl.report._scores import score_columns
from fuzzyctl.report.comparison import Comparison, Entry
from fuzzyctl.report.page import ReportSection, ReportTable
from fuzzyctl.report.rules import law_text, readable_law, rules_blocks, rules_table, scheduling_variable
from fuzzyctl.report.verdict_text import compared


def rules_section(comparison: Comparison, entry: Entry) -> ReportSection:
    """The rules in a table, and where they hold."""
    assert entry.distillation is not None
    law = readable_law(entry.controller)
    initial = entry.distillation.initial_rules
    units = comparison.units
    pictures = []
    if law.system.n_rules > 1 and initial.rules.partition.is_region:
        pictures.append(regions_over_samples(law, entry.distillation.samples))
    elif law.system.n_rules > 1:
        signal = scheduling_variable(law).name
        if signal == initial.rules.partition.signal:
            pictures.append(partition_over_samples(law, initial, units))
        if signal_kind(signal) != "y" or entry.examples.keys() != {"upset"}:  # An upset hardly moves the output.
            moving = (run for run in entry.examples.values() if np.ptp(run.disturbances.get(signal, 0.0)))
            pictures.append(partition_over_run(law, next(moving, entry.largest), units))
    blocks = [law_text(law), pictures, *rules_blocks(law.system, "In words", folded=True)]
    caption = f"The {counted(entry.n_rules or 1, 'rule')} of {entry.name}"
    return ReportSection("The rules", [rules_table(caption, entry.controller, units, entry.rule_margins), *blocks])


def _what_clusters_add(done: Distillation) -> str:
    if "even knots" not in done.scores:
        return ""
    tree = (
        " Both searches had the tree that the teacher proposed." if done.initial_rules.rules.partition.is_region else ""
    )
    return {
        "win": "The teacher's clusters helped: rules refined from evenly spaced knots and the linear rule do worse.",
        "tie": "The teacher's clusters did not help here: evenly spaced knots and the linear rule do as well.",
        "loss": "The teacher's clusters did not help here: evenly spaced knots and the linear rule are a better start.",
    }[compared(done.scores["clusters"], done.scores["even knots"])] + tree


def stages_section(comparison: Comparison, entry: Entry) -> ReportSection:
    """Each stage on the held-out cases, beside what can be had without it."""
    done = entry.distillation
    assert done is not None
    duration = comparison.problem.task.duration
    teachers_rules = next((other.n_rules for other in comparison.entries if other.name == entry.teacher), None)
    tree = done.initial_rules.rules.tree
    stages = {
        "teacher": (f"1. Teacher: {entry.teacher}", teachers_rules),
        "fitted": ("2. Clusters and least squares", tree.n_rules),
        "clusters": ("3. Closed-loop refinement", tree.n_rules),
        "even knots": ("For contrast: refined from even knots", tree.n_rules),
        "linear": ("For contrast: one linear rule", 1),
        "refined": ("The result", entry.n_rules),
    }
    rows = [
        [name, number(rules), *score_columns(done.scores[key], duration).values()]
        for key, (name, rules) in stages.items()
        if key in done.scores
    ]
    table = ReportTable(
        "Each stage on the held-out cases",
        ["Stage", "Rules", *score_columns(entry.score, duration)],
        rows,
        ["The result"],
    )
    text = "Only one rule was allowed, so the result is the tuned linear rule."
    if done.fidelity is not None:
        text = (
            "The rules copy the teacher, and are not redesigned. On the states that they reach in fresh cases, their "
            f"command fits the teacher's by {done.fidelity:.0f}%: 100 (1 - RMS error / deviation)."
        )
    elif not tree.is_leaf:
        signals = " and ".join(partition.signal for partition in reversed(tree.partitions))
        gain = f"by {MIN_IMPROVEMENT:.0%}, or by less while the teacher is still ahead"
        if tree.partition.is_region:
            gain = f"by more than their price, which is {PRICE_OF_RULES:.2%} times the square of their number"
        tried = sorted({trial.n_rules for trial in done.trials})
        text = (
            f"{len(done.initial_rules.points):,} samples of the teacher's transients fell into "
            f"{counted(done.initial_rules.labels.max() + 1, 'cluster')}, whose centres proposed the knots on "
            f"{signals}. Least squares gave each rule its law, and refinement tuned every number in closed "
            f"loop. Design tried {', '.join(map(str, tried[:-1]))} and {tried[-1]} rules. More rules stay if they "
            f"lower the cost {gain}. {_what_clusters_add(done)}"
        )
    if done.origin == "two signals":
        text += " The result splits three rules on the operating point by the error, which did better still."
    if done.origin == "more margin":
        text += " The best rules were hard to prove, so the result is a refinement with more margin, nearly as quick."
    if repairs := sum(trial.origin == "counterexamples" for trial in done.trials):
        text += f" {counted(repairs, 'further refinement')} took in the cases that refuted the result."
    return ReportSection(f"What each stage of {entry.name} contributed", [text.strip(), table])
