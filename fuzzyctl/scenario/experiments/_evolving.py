"""Online learning: GSETSK against the last value and linear RLS, each predicting before it learns."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from pydantic import Field
from scipy.ndimage import uniform_filter1d

from fuzzyctl._checks import choice
from fuzzyctl._display import number
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.files import naming
from fuzzyctl.identify import GSETSK
from fuzzyctl.loop import Array
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.report.drawing import colour, picture
from fuzzyctl.report.page import Picture, ReportSection, ReportTable
from fuzzyctl.report.rules import rules_blocks
from fuzzyctl.scenario._job import Job
from fuzzyctl.scenario._settings import choose
from fuzzyctl.scenario.experiments._records import Part, Regression, RegressionData, RegressionFile, Settings
from fuzzyctl.scenario.experiments.runner import Experiment, Finding

_FORGETTING = (0.9, 0.97, 0.99, 0.999, 1.0)  # the factors that linear RLS tries
_MOMENTS = 300  # at which the rules are recorded


class _Moment(NamedTuple):
    """The counts of a `GSETSK` so far, and its sets."""

    samples: int
    born: int
    removed: int
    sets: list[Array]


def _follow(model: GSETSK, rows: RegressionData, learn: int, n_moments: int) -> tuple[Array, list[_Moment]]:
    """Predictions for all rows, of which the first `learn` are learnt."""
    predictions = []
    history = []
    for piece in np.array_split(np.arange(learn), min(n_moments, learn)):
        predictions.append(model.predict_then_learn(rows.x.iloc[piece], rows.y.iloc[piece]))
        history.append(_Moment(model.n_samples_seen_, model.n_born_, model.n_removed_, model.sets_))
    if learn < len(rows.y):
        predictions.append(model.predict(rows.x.iloc[learn:]))
    return np.concatenate(predictions), history


def _pictures(rows: RegressionData, squares: Mapping[str, Array], history: Sequence[_Moment]) -> list[Picture]:
    at, born, removed = np.array([moment[:3] for moment in history]).T
    span = max(len(rows.y) // 60, 1)

    def errors(axes: Axes) -> None:
        for i, (name, own) in enumerate(squares.items()):
            axes.semilogy(np.sqrt(np.abs(uniform_filter1d(own, span))), color=colour(i), label=name, linewidth=1)

    def counts(axes: Axes) -> None:
        for i, (name, values) in enumerate({"rules": born - removed, "born": born, "removed": removed}.items()):
            axes.step(at, values, where="post", color=colour(i), label=f"{name} so far" if i else name)
        if born[-1] > 10 * np.max(born - removed):
            axes.set_yscale("log")

    def sets(i: int, name: str) -> Picture:
        def draw(axes: Axes) -> None:
            axes.plot(rows.x[name].to_numpy(), color="#d5dae0", linewidth=0.5, rasterized=True)
            k, centre, radius = np.array([(moment.samples, *own) for moment in history for own in moment.sets[i]]).T
            axes.vlines(k, centre - radius, centre + radius, color=colour(0), alpha=0.12, rasterized=True)
            axes.plot(k, centre, ".", color=colour(0), markersize=1.5, rasterized=True)

        return picture(f"The sets on {name} over time: centres and radii, over the input in grey.", draw, "row", name)

    return [
        picture(f"RMSE over a moving window of {span} rows.", errors, "row", "RMSE"),
        picture("Rules alive, born and removed.", counts, "row", "rules"),
        *(sets(i, name) for i, name in enumerate(rows.x.columns[:2])),
    ]


class _Stream(Regression):
    """`last` is the input that serves as the last-value forecast. After `learn` rows, learning stops."""

    last: str
    stream: Part = Part(name="stream")
    learn: int | None = Field(default=None, ge=1)
    windows: list[tuple[int, int]] = Field(min_length=1)
    settings: Settings = Field(default={})

    def run(self, rows: RegressionData, model: GSETSK, progress: Progress) -> Finding:
        target = rows.y.to_numpy()
        learn = min(self.learn or len(target), len(target))
        ours, history = _follow(model, rows, learn, _MOMENTS)
        scored = np.concatenate([np.arange(len(target))[first:end] for first, end in self.windows])
        lines = {factor: _follow(GSETSK(max_rules=1, forgetting=factor), rows, learn, 1)[0] for factor in _FORGETTING}
        forgetting = min(lines, key=lambda factor: np.mean((lines[factor] - target)[scored] ** 2))
        forecasts = {"GSETSK": ours, "linear RLS": lines[forgetting], "last value": rows.x[self.last].to_numpy()}
        squares = {name: (forecast - target) ** 2 for name, forecast in forecasts.items()}
        rmse = {name: [float(np.sqrt(own[a:b].mean())) for a, b in self.windows] for name, own in squares.items()}
        peak = max(moment.born - moment.removed for moment in history)

        rivals = {name: max(errors) for name, errors in rmse.items()}
        worst = rivals.pop("GSETSK")
        best = min(rivals, key=rivals.__getitem__)
        against = " and ".join(f"{number(error)} for {name}" for name, error in rivals.items())
        return Finding(
            sentence=f"GSETSK's RMSE is {'at most ' * (len(self.windows) > 1)}{number(worst)}, against {against}"
            f"{f', so {best} wins' * (rivals[best] < worst)}. It ends with {model.n_rules_} rules, after a peak of "
            f"{peak} and {model.n_born_} births.",
            description=self.description,
            table=ReportTable(
                f"{self.title}: RMSE",
                ["Forecast", *(f"Rows {first} to {min(end, len(target)) - 1}" for first, end in self.windows)],
                [[name, *map(number, errors)] for name, errors in rmse.items()],
                ["GSETSK"],
            ),
            details=[f"Linear RLS has a forgetting factor of {forgetting:g}.", _pictures(rows, squares, history)],
            appendix=lambda: ReportSection("The rules at the end", rules_blocks(model.system_, self.title)),
            results={
                "windows": self.windows,
                "rmse": rmse,
                "rules": {"final": model.n_rules_, "peak": peak, "born": model.n_born_},
            },
            traces=((k, *row) for k, row in enumerate(np.column_stack([target, *forecasts.values()]).tolist())),
            models=[model],
        )


class File(RegressionFile):
    """Each experiment is one stream."""

    experiments: list[_Stream] = Field(min_length=1)

    trace_header = ("experiment", "row", "target", "GSETSK", "linear RLS", "last value")
    method = (
        "Every row is predicted before it is learnt. GSETSK is after Nguyen, Zhou and Quek (2015), whose equations and "
        "results we do not have. Linear RLS gets the forgetting factor that is best in hindsight."
    )

    def checked(self, job: Job) -> Iterator[Experiment]:
        log = self.data.read(job) if self.data else None
        for i, stream in enumerate(self.experiments, 1):
            with naming(f"experiment {stream.title!r}"):
                choice("input for last", stream.last, stream.inputs)
                (rows,) = stream.drawn([stream.stream], job, log, np.random.default_rng(job.seed)).values()
                if not all(0 <= first < min(end, len(rows.y)) for first, end in stream.windows):
                    raise FuzzyctlError(
                        f"each window is [first row, row after the last], within the {len(rows.y)} rows."
                    )
                model = choose({"type": "GSETSK", **stream.settings}, {"GSETSK": GSETSK})
            yield Experiment(stream.title, partial(stream.run, rows, model), [f"models/{i}_gsetsk.json"])
