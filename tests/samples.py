"""One example of each built-in controller, for the disk servo."""

from pathlib import Path

import control

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC, PID, PTOS, Adaptive, LTIController

DT = 0.25e-3
SERVO = {"dt": DT, "limits": (-3, 3)}
FIXTURES = Path(__file__).parent / "fixtures"


def paper_pid():
    return control.tf([0.13, 221.8, 6.052e-10], [1, 5545, 0])


def rigid_drive():
    return control.ss([[1, 1.664], [0, 1]], [[1.384], [1.664]], [[1, 0]], 0, DT, inputs="u", outputs="y")


def controllers():
    return {
        "pid": PID(0.035, 2.0, 4.3e-5, 1e-5, 0.9, 0.4, **SERVO),
        "lti": LTIController.from_control(paper_pid(), **SERVO),
        "pd_flc": PDFLC(0.0018, 0.012, 15.7, (1.6, 1.1, 0.55), **SERVO),
        "ptos": PTOS(0.615, 0.539, 1.285, 7.44, **SERVO),
        "adaptive": Adaptive(order=2, **SERVO),
        "distilled": fz.load(FIXTURES / "v1" / "distilled.json"),
    }
