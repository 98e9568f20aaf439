"""Files: saved models, other tools' rule files, and logs."""

from fuzzyctl.formats._by_suffix import load, save
from fuzzyctl.formats.logs import Sampled, column, read_log, recordings

__all__ = ["Sampled", "column", "load", "read_log", "recordings", "save"]
