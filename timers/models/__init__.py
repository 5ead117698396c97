"""The tables. Every instant is in Unix milliseconds and every duration in milliseconds."""

from timers.models.app import ApiKey, App, Broker, Calendar, Endpoint, Identity, Throttle
from timers.models.cluster import Lease, Marker, Node, Uptime
from timers.models.execution import (
    FINISHED,
    UNFINISHED,
    Attempt,
    Dismissal,
    Execution,
    OpenExecution,
    Origin,
    PastExecution,
    Resent,
    State,
)
from timers.models.firing import Deadline, DeferredEdit, Ending, Fence, Miss, Wakeup
from timers.models.history import AuditEntry, FollowUpRun, FormerEndpoint, FormerTarget, Tally
from timers.models.hold import Hold
from timers.models.home import ELSEWHERE, Home, Stay
from timers.models.receipt import Receipt
from timers.models.replay import Replay
from timers.models.timer import SHARDS, DeleteOutcome, FollowUp, Label, Phase, Timer

__all__ = [
    "ELSEWHERE",
    "FINISHED",
    "SHARDS",
    "UNFINISHED",
    "ApiKey",
    "App",
    "Attempt",
    "AuditEntry",
    "Broker",
    "Calendar",
    "Deadline",
    "DeferredEdit",
    "DeleteOutcome",
    "Dismissal",
    "Ending",
    "Endpoint",
    "Execution",
    "Fence",
    "FollowUp",
    "FollowUpRun",
    "FormerEndpoint",
    "FormerTarget",
    "Hold",
    "Home",
    "Identity",
    "Label",
    "Lease",
    "Marker",
    "Miss",
    "Node",
    "OpenExecution",
    "Origin",
    "PastExecution",
    "Phase",
    "Receipt",
    "Replay",
    "Resent",
    "State",
    "Stay",
    "Tally",
    "Throttle",
    "Timer",
    "Uptime",
    "Wakeup",
]
