"""Set xtimer timers and verify their callbacks."""

from .async_client import AsyncClient as AsyncClient
from .callbacks import Callback as Callback
from .callbacks import verify as verify
from .client import Client as Client
from .definitions import Retry as Retry
from .definitions import Schedule as Schedule
from .definitions import TimerDefinition as TimerDefinition
from .errors import ApiError as ApiError
from .errors import Conflict as Conflict
from .errors import InvalidCallback as InvalidCallback
from .errors import NotFound as NotFound
from .errors import PreconditionFailed as PreconditionFailed
from .errors import Problem as Problem
from .errors import Unreachable as Unreachable
from .errors import XtimerError as XtimerError
from .records import Attempt as Attempt
from .records import AuditEntry as AuditEntry
from .records import Difference as Difference
from .records import DueTime as DueTime
from .records import Execution as Execution
from .records import Preview as Preview
from .records import Replay as Replay
from .records import Timer as Timer
