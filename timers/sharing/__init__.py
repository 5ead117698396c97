"""The three ideas by which apps share xtimer: fair turns, a cap for each, and a window for each lane.

They are pure: no clock, no database and no thread. Every stage that has to share uses these and no other.
"""

from timers.sharing.caps import Caps
from timers.sharing.places import Places
from timers.sharing.turns import AppTurns, FairQueue, Turns
from timers.sharing.windows import Window

__all__ = ["AppTurns", "Caps", "FairQueue", "Places", "Turns", "Window"]
