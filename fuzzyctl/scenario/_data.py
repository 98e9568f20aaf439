"""Public data that a scenario needs, and that the user supplies with --data."""

import pandas as pd

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import read_log
from fuzzyctl.formats.validation import Table
from fuzzyctl.scenario._job import Job


class MissingDataError(FuzzyctlError):
    """The scenario's data file was not given."""


class DataFile(Table):
    """`columns` names the columns of a copy that has no header. `date_order` is that of `read_log`."""

    file: str
    source: str = ""
    columns: tuple[str, ...] = ()
    date_order: str | None = None

    def read(self, job: Job, *, only: bool = True) -> pd.DataFrame:
        """The table, from --data or beside the scenario. If it is the `only` one, --data may have any name."""
        path = job.data or job.folder
        if job.data and not job.data.exists():
            raise FuzzyctlError(f"--data {job.data} does not exist; check the path.")
        if path.is_dir() or not (only or path.name.lower() == self.file.lower()):
            path = (path if path.is_dir() else path.parent) / self.file
        if not path.exists():
            raise MissingDataError(
                f"it needs the file {self.file}, with the columns {', '.join(self.columns) or 'that it names'}. "
                f"Give that file, or its folder, with --data PATH. {self.source}".rstrip()
            )
        log = read_log(path, date_order=self.date_order)
        if not log.attrs["has_header"] and log.shape[1] == len(self.columns):
            log.columns = self.columns
        return log
