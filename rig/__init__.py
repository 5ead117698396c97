"""Real servers, xtimer processes and a receiver, thrown away after each test, fault run or benchmark."""

from rig.process import Missing

__all__ = ["Missing"]
