"""What can go wrong at one sample."""

from enum import IntFlag

# As plain numbers, for compiled code.
NO_RULE = 1
BAD_SIGNAL = 2
BAD_COMMAND = 4
DIVERGED = 8
DROPPED = 16

LONG_FAILURE = 2  #: bad samples in a row, after which the signals from before them are stale


class Status(IntFlag):
    """What went wrong at one sample."""

    OK = 0
    NO_RULE = NO_RULE  #: no rule fired, so the fuzzy output was its default or the middle of its range
    BAD_SIGNAL = BAD_SIGNAL  #: r or y was not finite: the state was kept and the safe command sent
    BAD_COMMAND = BAD_COMMAND  #: the law's result was not finite, so the safe command was sent
    DIVERGED = DIVERGED  #: the plant's output is no longer finite
    DROPPED = DROPPED  #: the sample was lost, so the controller skipped its turn
