"""Model predictive control."""

from dataclasses import dataclass

from fuzzyctl.loop import Controller


@dataclass(frozen=True, kw_only=True)
class MPC(Controller):
    """Model predictive control, on the traced plant and the task's cost, limits and bounds."""
