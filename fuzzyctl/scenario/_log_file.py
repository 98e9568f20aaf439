"""A user's log or table, with the options that the commands take for reading it."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from fuzzyctl.formats import read_log


@dataclass(frozen=True)
class LogFile:
    """A file, and how to read it; see `read_log`."""

    path: Path
    decimal: str | None = None
    separator: str | None = None
    header: int | bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_broken: bool = False
    date_order: str | None = field(default=None, kw_only=True)

    def read(self) -> pd.DataFrame:
        """Its columns, as `read_log` gives them."""
        return read_log(
            self.path,
            decimal=self.decimal,
            separator=self.separator,
            header=self.header,
            encoding=self.encoding,
            sheet=self.sheet,
            skip_broken=self.skip_broken,
            date_order=self.date_order,
        )
