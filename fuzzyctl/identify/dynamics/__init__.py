"""From records of a plant to a model of its dynamics, and what is known of how good that is.

Users' names are in `fuzzyctl.identify`. These are for the layers above.
"""

from fuzzyctl.identify.dynamics._bad_samples import screened
from fuzzyctl.identify.dynamics._portrait import Portrait, portrait
from fuzzyctl.identify.dynamics._recordings import MIN_ROWS, Recordings, moving
from fuzzyctl.identify.dynamics._statistics import error_share

__all__ = ["MIN_ROWS", "Portrait", "Recordings", "error_share", "moving", "portrait", "screened"]
