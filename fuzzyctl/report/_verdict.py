"""The verdict of a comparison, worded from its figures."""

from fuzzyctl.report._comparison import Comparison, Entry
from fuzzyctl.report._page import number, percent, time_unit

TIE = 1.05  # Settling times closer than this factor count as equal.


def outcome(ours: float, theirs: float) -> str:
    """ "win", "tie" or "loss", for two settling figures."""
    return "win" if ours * TIE < theirs else "loss" if theirs * TIE < ours else "tie"


def _named(entry: Entry) -> str:
    return f"{entry.name} ({entry.n_rules} rule{'s' * (entry.n_rules != 1)})" if entry.n_rules else entry.name


def _speed(entry: Entry) -> str:
    if entry.score.relative:
        return f"{entry.score.slowness:.2f} times the minimum time"
    size, unit = time_unit(entry.score.slowness)
    return f"{number(entry.score.slowness / size)} {unit}"


def _failure(entry: Entry) -> str:
    figures = entry.score.summary()
    diverged = f", and diverges in {figures['diverged']}" if figures["diverged"] else ""
    return f"fails to settle in {figures['cases'] - figures['settled']} of {figures['cases']} held-out cases{diverged}"


def _against(subject: Entry, rival: Entry) -> str:
    if not rival.score.all_settled:
        return f"{_named(rival)} {_failure(rival)}."
    ours, theirs = subject.score.slowness, rival.score.slowness
    figures = f"{_speed(rival)}, worst overshoot {percent(rival.score.worst_overshoot)}"
    if not subject.score.all_settled:
        return f"{_named(rival)} wins: it settles in every case ({figures})."
    return {
        "win": f"{_named(rival)} takes {theirs / ours:.2f} times as long ({figures}).",
        "tie": f"{_named(rival)} ties with it ({figures}).",
        "loss": f"{_named(rival)} wins: {subject.name} takes {ours / theirs:.2f} times as long as it does ({figures}).",
    }[outcome(ours, theirs)]


def _on_one_step(comparison: Comparison, rival: Entry) -> str:
    subject, (size, unit) = comparison.subject, time_unit(comparison.problem.task.duration)
    ours, theirs = subject.metrics.settling_time, rival.metrics.settling_time
    times = [f"{number(t / size)} {unit}" if t < float("inf") else "never" for t in (theirs, ours)]
    verb = {"win": "is slower than", "tie": "ties with", "loss": "beats"}[outcome(ours, theirs)]
    elsewhere = _failure(rival)
    if rival.score.all_settled:
        elsewhere = f"overshoots by up to {percent(rival.score.worst_overshoot)}"
    return (
        f"On the step of {number(comparison.step)} alone, a linear law tuned for just that step {verb} {subject.name} "
        f"(settling: {times[0]} against {times[1]}). Over the whole task that law {elsewhere}."
    )


def verdict(comparison: Comparison) -> list[str]:
    """The headline, then a sentence on each rival."""
    subject = comparison.subject
    if subject.score.all_settled:
        headline = (
            f"{_named(subject)} settles in all {len(subject.score.metrics)} held-out cases, on average in "
            f"{_speed(subject)}, with at most "
            f"{percent(subject.score.worst_overshoot)} overshoot."
        )
    else:
        headline = f"Do not use {subject.name}: it {_failure(subject)}."
        if not any(entry.score.all_settled for entry in comparison.entries):
            headline += " No controller did the task: allow more time, a wider band, or less load or noise."
    rivals = sorted(comparison.entries, key=lambda entry: entry.origin != "tuned")
    sentences = [headline, *(_against(subject, rival) for rival in rivals if rival is not subject)]
    if comparison.one_step_rule:
        sentences.append(_on_one_step(comparison, comparison.one_step_rule))
    if subject.score.all_settled and subject.score.chatter.max() > 1.5 * comparison.problem.task.chatter:
        moves = percent(100 * subject.score.chatter.max())
        sentences.append(
            f"{subject.name} chatters: once settled, its command moves by {moves} of its range per sample."
        )
    if subject.tolerance and (warning := subject.tolerance.warning(subject.name, comparison.problem)):
        sentences.append(warning)
    if subject.following is not None:
        errors = {e.name: float(e.following.max()) for e in comparison.entries if e.following is not None}
        if errors[best := min(errors, key=errors.__getitem__)] * TIE < errors[subject.name]:
            ratio = errors[subject.name] / errors[best]
            sentences.append(
                f"{best} wins at holding position: the error of {subject.name} is {ratio:.2f} times its own."
            )
    return [*sentences, *comparison.notes]
