"""A Functional Mock-up Unit as a plant."""

from fuzzyctl.loop.fmu._plant import FMUPlant

__all__ = ["FMUPlant"]
