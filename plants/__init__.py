"""Built-in plants. Each uses only public names of the core, so each is an example to copy."""

from fuzzyctl.plants.hdd_servo import HDDServo

__all__ = ["HDDServo"]
