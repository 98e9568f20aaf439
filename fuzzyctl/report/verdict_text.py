"""The verdict of a comparison, worded from its figures."""

import math
from collections.abc import Iterator
from typing import Literal

from fuzzyctl._display import counted, margin, number, percent
from fuzzyctl.analysis import Score
from fuzzyctl.analysis.severity import SETTLES
from fuzzyctl.report._price import price
from fuzzyctl.report._scheduler_gains import scheduler_gains
from fuzzyctl.report._yardstick import yardstick_sentence
from fuzzyctl.report.comparison import Comparison, Entry
from fuzzyctl.report.model_notes import model_warnings
from fuzzyctl.report.page import time_unit
from fuzzyctl.report.proof import proof_sentence
from fuzzyctl.task import Kind
from fuzzyctl.task.reach import left_out_sentence

TIE = 1.05  # Settling times closer than this factor count as equal.
_CHATTERS = 1.5  # times what the task allows
_BINDS = 1.05  # times the required margin
_THIN_MARGIN = 0.3
_NOTABLE_UNDERSHOOT = 5.0  # percent


def outcome(ours: float, theirs: float) -> Literal["win", "tie", "loss"]:
    """For two figures that should be low."""
    return "win" if ours * TIE < theirs else "loss" if theirs * TIE < ours else "tie"


def compared(ours: Score, theirs: Score) -> Literal["win", "tie", "loss"]:
    """By the cases that settle, then by the required goals that are missed, and then by `slowness`."""
    faults = [(int((~score.column("settled")).sum()), len(score.missed)) for score in (ours, theirs)]
    if faults[0] != faults[1]:
        return "win" if faults[0] < faults[1] else "loss"
    return outcome(ours.slowness, theirs.slowness)


def _named(entry: Entry) -> str:
    return f"{entry.name} ({counted(entry.n_rules, 'rule')})" if entry.n_rules else entry.name


def _result(score: Score, kind: Kind) -> str:
    if kind is Kind.UPSET:
        return f"a mean IAE of {number(score.mean(kind))} after an upset"
    if kind is Kind.MOVE:
        worst = number(score.summary()["worst_following_error"])
        return f"a mean following error of {number(score.mean(kind))} (worst {worst})"
    if kind is Kind.STEP and score.relative:
        return f"{score.settling_ratio:.2f} times the minimum time"
    size, unit = time_unit(score.mean(kind))
    after = {Kind.RETARGET: " to settle after a new target", Kind.START: " to come to rest"}
    return f"{number(score.mean(kind) / size)} {unit}{after.get(kind, '')}"


def _cost(score: Score) -> list[str]:
    return [] if math.isnan(score.mean_cost) else [f"a mean cost of {number(score.mean_cost, 4)}"]


def _wrong_way(score: Score) -> bool:
    return Kind.STEP in score.kinds and score.worst_undershoot >= _NOTABLE_UNDERSHOOT


def _figures(score: Score) -> str:
    parts = [_result(score, kind) for kind in score.kinds]
    if Kind.STEP in score.kinds:
        parts.insert(1, f"worst overshoot {percent(score.worst_overshoot)}")
    if _wrong_way(score):
        parts.insert(2, f"worst undershoot {percent(score.worst_undershoot)}")
    if iae := score.summary().get("mean_iae_per_step"):
        parts.append(f"an IAE of {number(iae)} per unit of step")
    return ", ".join([*_cost(score), *parts])


def _headline(comparison: Comparison) -> Iterator[str]:
    subject = comparison.subject
    disk = comparison.subject.robustness.least_disk
    if comparison.passed:
        score = subject.score
        text = f"{_named(subject)} settles in all {len(subject.score)} held-out cases"
        parts = [*_cost(score), *(_result(score, kind) for kind in score.kinds if kind >= Kind.UPSET)]
        if Kind.STEP in score.kinds:
            text += f", on average in {_result(score, Kind.STEP)}"
            parts.insert(0, f"at most {percent(score.worst_overshoot)} overshoot")
        if _wrong_way(score):
            parts.insert(1, f"at most {percent(score.worst_undershoot)} undershoot")
        if iae := score.summary().get("mean_iae_per_step"):
            parts.append(f"an IAE of {number(iae)} per unit of step")
        if not math.isnan(disk):
            parts.append(f"a disk margin of {margin(disk, 2)}")
        listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
        yield f"{text}, with {listed}."
        return
    first, *others = subject.unmet
    yield f"Do not use {subject.name}: it {first.finding}."
    yield from (f"It also {other.finding}." for other in others)
    if any(item.name == SETTLES for item in subject.unmet) and (noise := comparison.problem.noise_warning):
        yield f"The likely cause: {noise}"
    elif not any(entry.score.all_settled for entry in comparison.entries):
        yield "No controller did the task: allow more time, a wider band, a lower margin, or less load or noise."
    tuned = [entry for entry in comparison.entries if entry.origin in ("tuned", "distilled")]
    reached = max((entry.robustness.least_disk for entry in tuned), default=math.nan)
    if subject.score.missed and comparison.problem.task.margin <= disk < _BINDS * comparison.problem.task.margin:
        yield f"The margin binds: design is held at {margin(disk, 2)}. A lower margin may let it meet the rest."
    elif subject.score.missed and disk >= comparison.problem.task.margin and subject.origin != "given":
        yield f'The margin has room, so "{subject.score.missed[0].title}" is what binds: relax it, or widen the limits.'
    if 0 < reached < comparison.problem.task.margin:
        yield (
            f"The most that design reached on this plant is a disk margin of {margin(reached, 2)}. "
            "If less will do, set margin in the task."
        )


def _unsettled(entry: Entry) -> str:
    return next(requirement.finding for requirement in entry.verdict.requirements if requirement.name == SETTLES)


def _against(subject: Entry, rival: Entry, is_best: bool) -> str:
    if not rival.score.all_settled:
        errors = [_result(rival.score, kind) for kind in rival.score.kinds if kind in (Kind.UPSET, Kind.MOVE)]
        errors += _cost(rival.score)
        has = f", and has {' and '.join(errors)}" if errors and not rival.score.any_diverged else ""
        return f"{_named(rival)} {_unsettled(rival)}{has}."
    name = f"The best rival, {_named(rival)}," if is_best else _named(rival)
    ours = subject.score.slowness
    theirs = rival.score.slowness
    figures = _figures(rival.score)
    worse = (
        "takes {:.2f} times as long"
        if rival.score.kinds in ([Kind.STEP], [Kind.START]) and not _cost(rival.score)
        else "does {:.2f} times worse"
    )
    if rival.unmet:
        return f"{name} settles in every case ({figures}), but it {rival.unmet[0].finding}."
    if subject.unmet:
        return f"{name} wins: it meets every requirement ({figures})."
    return {
        "win": f"{name} {worse.format(theirs / ours)} ({figures}).",
        "tie": f"{name} ties with it ({figures}).",
        "loss": f"{name} wins: beside it, {subject.name} {worse.format(ours / theirs)} ({figures}).",
    }[outcome(ours, theirs)]


def _on_one_step(comparison: Comparison, rival: Entry) -> str:
    subject = comparison.subject
    size, unit = time_unit(comparison.problem.task.duration)
    assert subject.metrics and rival.metrics
    ours = subject.metrics.settling_time
    theirs = rival.metrics.settling_time
    its_time, our_time = (f"{number(t / size)} {unit}" if t < math.inf else "never" for t in (theirs, ours))
    verb = {"win": "is slower than", "tie": "ties with", "loss": "beats"}[outcome(ours, theirs)]
    elsewhere = f"overshoots by up to {percent(rival.score.worst_overshoot)}"
    if not rival.score.all_settled:
        elsewhere = _unsettled(rival)
    return (
        f"On the step of {number(comparison.step)} alone, a linear law tuned for just that step {verb} {subject.name} "
        f"(settling: {its_time} against {our_time}). Over the whole task that law {elsewhere}."
    )


def _why_one_rule(one: Score, several: Score) -> str:
    if compared(one, several) != "loss":
        return "One linear rule does as well as several here, so the result is that one rule."
    gain = _figures(several)
    if not one.all_settled:
        gain = f"they settle in {several.column('settled').sum()} cases, against {one.column('settled').sum()}"
    elif one.missed:
        gain = "they miss fewer requirements"
    return (
        "The result is one linear rule, since several lowered the tuner's cost too little. On the held-out cases "
        f"several do better ({gain})."
    )


def _cautions(comparison: Comparison) -> Iterator[str]:
    subject = comparison.subject
    task = comparison.problem.task
    if subject.score.all_settled and subject.score.chatter.max() > _CHATTERS * task.chatter:
        moves = percent(100 * subject.score.chatter.max())
        yield f"{subject.name} chatters: once settled, its command moves by {moves} of its range per sample."
    if not task.margin and 0 < subject.robustness.least_disk < _THIN_MARGIN:
        yield f"The disk margin of {subject.name} is thin. A margin in the task buys more."
    if not task.margin and subject.robustness.margins is None:
        yield f"The loop was not linearised, so only simulation speaks for its stability: {subject.robustness.why}"
    if subject.following is not None:
        errors = {e.name: float(e.following.max()) for e in comparison.entries if e.following is not None}
        if errors[best := min(errors, key=errors.__getitem__)] * TIE < errors[subject.name]:
            ratio = errors[subject.name] / errors[best]
            yield f"{best} wins at holding position: the error of {subject.name} is {ratio:.2f} times its own."


def reasons(comparison: Comparison) -> list[str]:
    """Why it passes or fails, what is left out of the task, any doubt about the model, and how the best rival did."""
    rivals = comparison.rivals
    headline, *others = _headline(comparison)
    against = [_against(comparison.subject, rival, len(rivals) > 1 and not rival.unmet) for rival in rivals[:1]]
    left_out = filter(None, [left_out_sentence(comparison.problem.reach.left_out)])
    return [headline, *left_out, *others, *model_warnings(comparison.problem), *against]


def verdict_sentences(comparison: Comparison) -> list[str]:
    """The `reasons`, and then the other rivals, the proof, any cautions and the price."""
    subject = comparison.subject
    sentences = reasons(comparison)
    sentences += [_against(subject, rival, is_best=False) for rival in comparison.rivals[1:]]
    if subject.distillation and subject.n_rules == 1 and "clusters" in subject.distillation.scores:
        sentences.append(_why_one_rule(subject.score, subject.distillation.scores["clusters"]))
    if comparison.yardstick:
        sentences.append(yardstick_sentence(comparison, comparison.yardstick))
    sentences += scheduler_gains(comparison, TIE)
    if comparison.one_step_rule:
        sentences.append(_on_one_step(comparison, comparison.one_step_rule))
    if subject.verdict.proof:
        sentences.append(proof_sentence(subject.name, subject.verdict.proof, comparison.problem))
    return [*sentences, *_cautions(comparison), *price(comparison), *comparison.notes]
