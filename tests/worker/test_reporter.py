from contextlib import nullcontext
from types import SimpleNamespace

from callbacks.worker.reporter import FAILURES_A_TICK, Reporter
from timers.store.firing.transitions import Failure


def test_a_flood_of_failures_is_shown_a_few_at_a_time_and_none_is_left_out():
    sent = []
    events = SimpleNamespace(send=lambda kind, **fields: sent.append((kind, fields)))
    celery = SimpleNamespace(events=SimpleNamespace(default_dispatcher=lambda hostname: nullcontext(events)))
    reporter, reasons = Reporter(celery, "worker@test"), [f"Reason {n}." for n in range(3 * FAILURES_A_TICK)]
    reporter.failed(Failure("id", "shop", "refund", reason) for reason in reasons)

    for ticks in (1, 2, 3):
        reporter.tick()
        shown = [fields["exception"] for kind, fields in sent if kind == "task-failed"]
        assert shown == reasons[: ticks * FAILURES_A_TICK]
