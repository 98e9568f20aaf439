"""Logs and data tables: read whole, or refused with the cause.

A text log passes through `_layout` (with `_shape` and `_heading`), which finds the table; `_rows`, which hands its
lines to pandas; and `_text`, which gives each column its type. Importing this package does not import pandas.
"""

from fuzzyctl.formats.logs._read import column, read_log
from fuzzyctl.formats.logs._resample import Sampled, recordings, resample

__all__ = ["Sampled", "column", "read_log", "recordings", "resample"]
