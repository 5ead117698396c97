"""For testing code that sets timers and receives their calls, without a running xtimer."""

from ._definitions import NotImitated
from ._fake import FakeXtimer
from ._signing import Call, sign

__all__ = ["Call", "FakeXtimer", "NotImitated", "sign"]
