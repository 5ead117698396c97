"""Functions that xtimer calls later: declare one, set its timers by key, and mount one route."""

from ._alarms import Alarm as Alarm
from ._alarms import AsyncAlarm as AsyncAlarm
from ._answering import Answer as Answer
from ._answering import GiveUp as GiveUp
from ._answering import current_call as current_call
from ._handler import Handler as Handler
from ._registry import Handlers as Handlers
