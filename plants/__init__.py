"""Built-in plants. Each uses only public names of the core, so each is an example to copy."""

from fuzzyctl.plants.axis import Axis
from fuzzyctl.plants.cart_pole import CartPole
from fuzzyctl.plants.classics import JuangLin, MackeyGlass, Narendra
from fuzzyctl.plants.constrained import Boost, SwingUp
from fuzzyctl.plants.disturbed import CSTR, Buck, Lane, Oven
from fuzzyctl.plants.hdd_resonant import HDDResonant
from fuzzyctl.plants.hdd_servo import HDDServo
from fuzzyctl.plants.process_loops import ConicalTank, Neutralisation
from fuzzyctl.plants.processes import InvertedPendulum, Tank
from fuzzyctl.plants.quadruple_tank import QuadrupleTank

__all__ = [
    "CSTR",
    "Axis",
    "Boost",
    "Buck",
    "CartPole",
    "ConicalTank",
    "HDDResonant",
    "HDDServo",
    "InvertedPendulum",
    "JuangLin",
    "Lane",
    "MackeyGlass",
    "Narendra",
    "Neutralisation",
    "Oven",
    "QuadrupleTank",
    "SwingUp",
    "Tank",
]
