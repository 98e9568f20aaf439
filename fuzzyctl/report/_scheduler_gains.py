"""Where rules that schedule a PID gain on the plain PID, and where they lose."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._display import number
from fuzzyctl.analysis import Score
from fuzzyctl.analysis.score import NATURAL
from fuzzyctl.loop import FuzzyController
from fuzzyctl.report.comparison import Comparison, Entry
from fuzzyctl.task import Kind

_FEWEST_CASES = 10  # in a part of the task that is reported by itself
_PARTS = {Kind.UPSET: "upsets", Kind.MOVE: "moves", Kind.RETARGET: "new targets", Kind.START: "starts"}
_FIGURES = {"settling_time": "settling time", "iae": "IAE", "peak_error": "following error"}


def _parts(score: Score) -> Iterator[tuple[str, Kind, NDArray[np.bool_]]]:
    """Each kind of case, and which cases it has. Steps are split by their direction, and at their median size."""
    for kind in score.kinds:
        own = score.column("kind") == kind
        if kind is not Kind.STEP:
            yield _PARTS[kind], kind, own
            continue
        step = score.column("step")
        median = np.median(np.abs(step[own]))
        is_large = np.abs(step) > median
        sizes = {f" of over {number(median)}": is_large, f" of up to {number(median)}": ~is_large}
        for way, is_way in (("upward", step > 0), ("downward", step < 0)):
            for size, is_size in sizes.items():
                yield f"{way} steps{size}", kind, own & is_way & is_size


def gains_sentence(name: str, score: Score, pid_name: str, pid_score: Score, tie: float) -> str:
    """From two scores on the same cases. Means that are closer than the factor `tie` count as equal."""
    found: dict[str, list[str]] = {"gains": [], "loses": []}
    parts = [part for part in _parts(score) if part[2].sum() >= _FEWEST_CASES]
    if not parts:
        return f"There are too few held-out cases to say where the rules of {name} gain on {pid_name}."
    for part, kind, own in parts:
        ours, theirs = (each.column(NATURAL[kind])[own].mean() for each in (score, pid_score))
        if theirs > 0 and max(ours, theirs) > tie * min(ours, theirs):
            text = f"{part} ({ours / theirs:.2f} times the {_FIGURES[NATURAL[kind]]})"
            found["gains" if ours < theirs else "loses"].append(text)
    clauses = [f"{verb} in {', in '.join(texts)}" for verb, texts in found.items() if texts]
    if not clauses:
        return f"The rules of {name} gain nothing on {pid_name}: they are within {tie - 1:.0%} all over the task."
    return f"Against {pid_name}, {name} {'; it '.join(clauses)}."


def _schedules(entry: Entry) -> bool:
    law = entry.controller.unfiltered
    return isinstance(law, FuzzyController) and law.schedules_pid


def scheduler_gains(comparison: Comparison, tie: float) -> Iterator[str]:
    """A sentence for each scheduler that settles, if a plain PID does too."""
    settled = sorted((entry for entry in comparison.entries if entry.score.all_settled), key=Entry.rank)
    pid = next((entry for entry in settled if type(entry.controller.unfiltered).__name__ == "PID"), None)
    if pid:
        for entry in filter(_schedules, settled):
            yield gains_sentence(entry.name, entry.score, pid.name, pid.score, tie)
