"""The verdict of a comparison, worded from its figures."""

import math
from collections.abc import Iterator
from typing import Literal

from fuzzyctl.report._comparison import Comparison, Entry
from fuzzyctl.report._page import counted, number, percent, time_unit

TIE = 1.05  # Settling times closer than this factor count as equal.
_CHATTERS = 1.5  # times what the task allows
_THIN_MARGIN = 0.3


def outcome(ours: float, theirs: float) -> Literal["win", "tie", "loss"]:
    """For two figures that should be low."""
    return "win" if ours * TIE < theirs else "loss" if theirs * TIE < ours else "tie"


def _named(entry: Entry) -> str:
    return f"{entry.name} ({counted(entry.n_rules, 'rule')})" if entry.n_rules else entry.name


def _speed(entry: Entry) -> str:
    if entry.score.relative:
        return f"{entry.score.slowness:.2f} times the minimum time"
    size, unit = time_unit(entry.score.slowness)
    return f"{number(entry.score.slowness / size)} {unit}"


def _headline(comparison: Comparison) -> Iterator[str]:
    subject, disk = comparison.subject, comparison.subject.tolerance.least_disk
    if not subject.unmet:
        margin = "" if math.isnan(disk) else f" and a disk margin of {disk:.2f}"
        yield (
            f"{_named(subject)} settles in all {len(subject.score)} held-out cases, on average in {_speed(subject)}, "
            f"with at most {percent(subject.score.worst_overshoot)} overshoot{margin}."
        )
        return
    first, *others = subject.unmet
    yield f"Do not use {subject.name}: it {first.finding}."
    yield from (f"It also {other.finding}." for other in others)
    if not any(entry.score.all_settled for entry in comparison.entries):
        yield "No controller did the task: allow more time, a wider band, a lower margin, or less load or noise."
    tuned = [entry for entry in comparison.entries if entry.origin in ("tuned", "distilled")]
    reached = max((entry.tolerance.least_disk for entry in tuned), default=math.nan)
    if 0 < reached < comparison.problem.task.margin:
        yield (
            f"The most that design reached on this plant is a disk margin of {math.floor(100 * reached) / 100:g}. "
            "If less will do, set margin in the task."
        )


def _against(subject: Entry, rival: Entry, is_best: bool) -> str:
    if not rival.score.all_settled:
        return f"{_named(rival)} {rival.unmet[0].finding}."
    name = f"The best rival, {_named(rival)}," if is_best else _named(rival)
    ours, theirs = subject.score.slowness, rival.score.slowness
    figures = f"{_speed(rival)}, worst overshoot {percent(rival.score.worst_overshoot)}"
    if rival.unmet:
        return f"{name} settles in every case ({figures}), but it {rival.unmet[0].finding}."
    if subject.unmet:
        return f"{name} wins: it meets every requirement ({figures})."
    return {
        "win": f"{name} takes {theirs / ours:.2f} times as long ({figures}).",
        "tie": f"{name} ties with it ({figures}).",
        "loss": f"{name} wins: {subject.name} takes {ours / theirs:.2f} times as long as it does ({figures}).",
    }[outcome(ours, theirs)]


def _on_one_step(comparison: Comparison, rival: Entry) -> str:
    subject, (size, unit) = comparison.subject, time_unit(comparison.problem.task.duration)
    ours, theirs = subject.metrics.settling_time, rival.metrics.settling_time
    its_time, our_time = (f"{number(t / size)} {unit}" if t < math.inf else "never" for t in (theirs, ours))
    verb = {"win": "is slower than", "tie": "ties with", "loss": "beats"}[outcome(ours, theirs)]
    elsewhere = rival.unmet[0].finding if rival.unmet else f"overshoots by up to {percent(rival.score.worst_overshoot)}"
    return (
        f"On the step of {number(comparison.step)} alone, a linear law tuned for just that step {verb} {subject.name} "
        f"(settling: {its_time} against {our_time}). Over the whole task that law {elsewhere}."
    )


def _cautions(comparison: Comparison) -> Iterator[str]:
    subject, task = comparison.subject, comparison.problem.task
    if subject.score.all_settled and subject.score.chatter.max() > _CHATTERS * task.chatter:
        moves = percent(100 * subject.score.chatter.max())
        yield f"{subject.name} chatters: once settled, its command moves by {moves} of its range per sample."
    if not task.margin and 0 < subject.tolerance.least_disk < _THIN_MARGIN:
        yield f"The disk margin of {subject.name} is thin. A margin in the task buys more."
    if not task.margin and subject.tolerance.margins is None:
        yield f"The loop was not linearised, so only simulation speaks for its stability: {subject.tolerance.why}"
    if subject.following is not None:
        errors = {e.name: float(e.following.max()) for e in comparison.entries if e.following is not None}
        if errors[best := min(errors, key=errors.__getitem__)] * TIE < errors[subject.name]:
            ratio = errors[subject.name] / errors[best]
            yield f"{best} wins at holding position: the error of {subject.name} is {ratio:.2f} times its own."


def verdict(comparison: Comparison) -> list[str]:
    """The headline, then a sentence on each rival, the best first."""
    subject, rivals, sentences = comparison.subject, comparison.rivals, list(_headline(comparison))
    if subject.distillation and subject.n_rules == 1 and "clusters" in subject.distillation.scores:
        sentences.append("One linear rule does as well as several here, so the result is that one rule.")
    for rival in rivals:
        sentences.append(_against(subject, rival, is_best=len(rivals) > 1 and rival is rivals[0] and not rival.unmet))
    if comparison.one_step_rule:
        sentences.append(_on_one_step(comparison, comparison.one_step_rule))
    return [*sentences, *_cautions(comparison), *comparison.notes]
