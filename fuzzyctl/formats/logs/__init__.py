"""Logs and data tables: read whole, or refused with the cause. Importing this package does not import pandas.

`read_log` turns each kind of file into cells (`_text`, with `_layout` and `_serial`; `_binary`; `_mat`), gives those
their types (`_columns`), and makes one table of them (`_table`, with `_long_form`). `recordings` then finds the time
(`_time`), the readings (`_readings`) and the gaps (`_timeline`), and resamples.
"""

from fuzzyctl.formats.logs._names import column
from fuzzyctl.formats.logs._read import read_log
from fuzzyctl.formats.logs._resample import Sampled, recordings

__all__ = ["Sampled", "column", "read_log", "recordings"]
