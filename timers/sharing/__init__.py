"""The three ideas by which apps share xtimer: fair turns, a cap for each, and a window for each lane.

They are pure: no clock, no database and no thread. Every stage that has to share uses these and no other.
"""

from timers.sharing.caps import Caps
from timers.sharing.places import Places
from timers.sharing.turns import AppTurns, FairQueue, Turns
from timers.sharing.windows import Window

# Executions from which an app has a backlog. Those with fewer share no message or statement with it.
BACKLOG = 40

__all__ = ["BACKLOG", "AppTurns", "Caps", "FairQueue", "Places", "Turns", "Window"]
