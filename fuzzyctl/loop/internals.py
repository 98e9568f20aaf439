"""What the packages above use of the loop, beyond its public names. These may change in any release."""

from fuzzyctl.loop._batch import Loop, check_pair, count_samples, handed_over, n_cores, share
from fuzzyctl.loop._between import outputs_between, points_per_sample
from fuzzyctl.loop._channels import Channels, as_names
from fuzzyctl.loop._contracts import UNLIMITED, SafeCommand, checked_safe_command, rules_of, same_period, split_delay
from fuzzyctl.loop._copy import Copy, accelerated, checked_run
from fuzzyctl.loop._engine import HIGH, LOW, N_FAULTS, Rollouts, Signals, actuator_of, guard_of, guarded_step, patience
from fuzzyctl.loop._events import flows, run_events
from fuzzyctl.loop._figures import (
    N_SIZES,
    STANDARD,
    diverged,
    iae,
    measure,
    overshoot,
    settling_time,
    steady_state_error,
    undershoot,
    worst_of,
)
from fuzzyctl.loop._filters import unfiltered
from fuzzyctl.loop._fuzzy_controller import consults_only_rules
from fuzzyctl.loop._kernels import KERNEL, Kernel, as_pointer, controller_kernel, output_of, own_kernel, start_state
from fuzzyctl.loop._law import FIRST_CONSTANT, Written, is_law
from fuzzyctl.loop._linear import is_lti
from fuzzyctl.loop._multi import LARGEST_ERROR, rule_inputs, rule_outputs
from fuzzyctl.loop._nlsys import ControlPlant
from fuzzyctl.loop._open import Replay, playback
from fuzzyctl.loop._simulate import PlantLike, as_plant
from fuzzyctl.loop._status import LONG_FAILURE
from fuzzyctl.loop._tick import (
    CARRY_ON,
    FOLLOW,
    FORCED,
    GIVEN,
    MISSED,
    MODE,
    RUN,
    TAKE_OVER,
    UNWRAPPED,
    Consult,
    Handover,
    Range,
    input_states,
    nearest_turn,
    operate,
    state_names,
    with_handover,
)
from fuzzyctl.loop._traced_kernel import check_exactly, traced_kernel
from fuzzyctl.loop._trim import equilibrium, rest_point
from fuzzyctl.loop._unrolled import SCHEMES, Scheme, good_scheme, unrolled

__all__ = [
    "CARRY_ON",
    "FIRST_CONSTANT",
    "FOLLOW",
    "FORCED",
    "GIVEN",
    "HIGH",
    "KERNEL",
    "LARGEST_ERROR",
    "LONG_FAILURE",
    "LOW",
    "MISSED",
    "MODE",
    "N_FAULTS",
    "N_SIZES",
    "RUN",
    "SCHEMES",
    "STANDARD",
    "TAKE_OVER",
    "UNLIMITED",
    "UNWRAPPED",
    "Channels",
    "Consult",
    "ControlPlant",
    "Copy",
    "Handover",
    "Kernel",
    "Loop",
    "PlantLike",
    "Range",
    "Replay",
    "Rollouts",
    "SafeCommand",
    "Scheme",
    "Signals",
    "Written",
    "accelerated",
    "actuator_of",
    "as_names",
    "as_plant",
    "as_pointer",
    "check_exactly",
    "check_pair",
    "checked_run",
    "checked_safe_command",
    "consults_only_rules",
    "controller_kernel",
    "count_samples",
    "diverged",
    "equilibrium",
    "flows",
    "good_scheme",
    "guard_of",
    "guarded_step",
    "handed_over",
    "iae",
    "input_states",
    "is_law",
    "is_lti",
    "measure",
    "n_cores",
    "nearest_turn",
    "operate",
    "output_of",
    "outputs_between",
    "overshoot",
    "own_kernel",
    "patience",
    "playback",
    "points_per_sample",
    "rest_point",
    "rule_inputs",
    "rule_outputs",
    "rules_of",
    "run_events",
    "same_period",
    "settling_time",
    "share",
    "split_delay",
    "start_state",
    "state_names",
    "steady_state_error",
    "traced_kernel",
    "undershoot",
    "unfiltered",
    "unrolled",
    "with_handover",
    "worst_of",
]
