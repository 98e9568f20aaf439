"""Check a file of experiments, run them in turn, and gather their findings in one report."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import ClassVar, NamedTuple

from fuzzyctl.formats.validation import validated
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.report.page import Content, Page, ReportSection, ReportTable
from fuzzyctl.scenario._job import Job, Outcome, ScenarioFile, as_csv

KINDS = ("identification", "clustering", "evolving", "recurrent", "adaptive", "tuning")
PALE = "#b5bcc5"  # the colour of what a model or a controller is to follow


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What one experiment adds to the report, to results.json and to traces.csv."""

    sentence: str
    description: str = ""
    table: ReportTable  #: is also printed by the command line
    details: Sequence[Content]
    appendix: Callable[[], ReportSection] | None = None  #: only that of the first experiment is made and shown
    results: Mapping[str, object]
    traces: Iterable[Sequence[object]]
    models: Sequence[object] = ()  #: in the order of the experiment's `model_files`


class Experiment(NamedTuple):
    """One that has been checked. `run` does the long work."""

    title: str
    run: Callable[[Progress], Finding]
    model_files: Sequence[str] = ()


class ExperimentFile(ScenarioFile):
    """The keys of one kind of scenario."""

    results_key: ClassVar[str]  #: under which results.json has the findings, by title
    trace_header: ClassVar[Sequence[str]]  #: of traces.csv, whose first column is the title
    method: ClassVar[str] = ""

    @abstractmethod
    def checked(self, job: Job) -> Iterator[Experiment | str]:
        """Each experiment, or a sentence on why it cannot be run."""

    @property
    def source(self) -> str:
        """The credit for public data that all experiments share."""
        return ""


def _joined(tables: Iterable[ReportTable]) -> list[ReportTable]:
    """Tables that have one caption, as one."""
    joined: dict[str, ReportTable] = {}
    for table in tables:
        earlier = joined[table.caption].rows if table.caption in joined else []
        joined[table.caption] = replace(table, rows=[*earlier, *table.rows])
    return list(joined.values())


class ExperimentScenario:
    """Checks the whole file when built; `run` does the long work."""

    def __init__(self, kind: str, document: Mapping[str, object], job: Job) -> None:
        self.file: ExperimentFile = validated(import_module(f"{__package__}._{kind}").File, document)
        self.job = job
        checked = list(self.file.checked(job))
        self.experiments = [item for item in checked if isinstance(item, Experiment)]
        self.not_run = [item for item in checked if isinstance(item, str)]
        self.model_files = [name for experiment in self.experiments for name in experiment.model_files]

    def _page(self, findings: Sequence[tuple[str, Finding]]) -> Page:
        sections = []
        told = ""
        for title, finding in findings:
            description = "" if finding.description == told else finding.description
            sections.append(ReportSection(title, [description, finding.table, *finding.details]))
            told = finding.description
        sections += [finding.appendix() for _, finding in findings[:1] if finding.appendix]
        if any(notes := [self.file.description, self.file.method, self.file.source]):
            sections.append(ReportSection("Method", notes))
        verdict = [f"{title}: {finding.sentence}" for title, finding in findings] + self.not_run
        return Page(self.file.title or self.job.name, verdict, sections, _joined(own.table for _, own in findings))

    def run(self) -> Outcome:
        """Run each experiment, and report."""
        findings = [(title, run(self.job.stage(title))) for title, run, _ in self.experiments]
        self.job.stage("report")
        return Outcome(
            self._page(findings),
            {self.file.results_key: {title: finding.results for title, finding in findings}},
            as_csv(self.file.trace_header, ((title, *row) for title, finding in findings for row in finding.traces)),
            dict(zip(self.model_files, (model for _, finding in findings for model in finding.models), strict=True)),
        )
