"""From records of a plant to a model of its dynamics, and what is known of how good that is.

Users' names are in `fuzzyctl.identify`. These are for the layers above.
"""

from fuzzyctl.identify.dynamics._assessment import loop_error
from fuzzyctl.identify.dynamics._bad_samples import screened
from fuzzyctl.identify.dynamics._portrait import Portrait, portrait
from fuzzyctl.identify.dynamics._quality import ARX_MARGIN, MOST_ERROR
from fuzzyctl.identify.dynamics._recordings import MIN_ROWS, Recordings, moving
from fuzzyctl.identify.dynamics._statistics import error_share

__all__ = [
    "ARX_MARGIN",
    "MIN_ROWS",
    "MOST_ERROR",
    "Portrait",
    "Recordings",
    "error_share",
    "loop_error",
    "moving",
    "portrait",
    "screened",
]
