"""Built-in plants. Each uses only public names of the core, so each is an example to copy."""

from fuzzyctl.plants.classics import JuangLin, MackeyGlass, Narendra
from fuzzyctl.plants.hdd_servo import HDDServo

__all__ = ["HDDServo", "JuangLin", "MackeyGlass", "Narendra"]
