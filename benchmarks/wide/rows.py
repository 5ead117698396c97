"""The rows of the wide benchmark, each with the share that it should reach."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.bursts import daily_at
from benchmarks.receiver import Figures
from benchmarks.wide import bursts, client, routes
from benchmarks.wide.routes import create, large_json, on_executions, on_timers, repeat
from benchmarks.wide.site import FORTY, Site

PREFIX = "wide:"
LATER = {"schedule": {"after": "2d"}}
NIGHTLY = {"cron": "0 3 29 2 *", "timezone": "Europe/Berlin"}
YEARLY = {"rrule": "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=29", "start": "2024-02-29T03:00:00Z"}
DAILY = bursts.starting(every="1d")
LARGE_REQUEST, LARGE_CALL = large_json(64 * 1024), large_json(16 * 1024)


class Row(NamedTuple):
    work: str
    run: Callable[[Site], Figures]
    target: float = 0
    # The row that it is a share of.
    baseline: str = "create"
    embedded: bool = False


_patch = partial(on_timers, method="PATCH", body=lambda _: LATER)
_pause = partial(on_timers, method="POST", action="/pause")
_get = partial(on_timers, method="GET")
_run = partial(on_timers, method="POST", action="/run", count=routes.EXECUTIONS, calls=1)
_on_job = partial(on_executions, method="POST", long=True)

REQUESTS = {
    "create": Row("creates of one app", create),
    "create-40": Row("creates from 40 apps", partial(create, apps=FORTY), 0.8),
    "create-capped": Row(
        "creates of an app with both caps", partial(routes.create_capped, app="capped"), 0.5
    ),
    "create-timer-cap": Row("with a cap on timers", partial(routes.create_capped, app="timer-cap")),
    "create-request-cap": Row("with a cap on requests", partial(routes.create_capped, app="request-cap")),
    "create-cron": Row("creates of cron timers", partial(create, schedule=NIGHTLY)),
    "create-rrule": Row("creates of `rrule` timers", partial(create, schedule=YEARLY)),
    "create-labels": Row("creates with three labels", partial(create, labels=dict.fromkeys("abc", "d"))),
    "create-large": Row("creates with 64 KiB", partial(create, count=500, target=LARGE_REQUEST)),
    "put": Row("`PUT` of a stored timer", partial(on_timers, method="PUT", body=lambda timer: timer | LATER)),
    "patch": Row("`PATCH` of a schedule", _patch, 0.5),
    "patch-40": Row("`PATCH` from 40 apps", partial(_patch, apps=FORTY)),
    "pause": Row("pause", _pause, 0.5),
    "resume": Row("resume", partial(on_timers, method="POST", action="/resume", paused=True)),
    "delete": Row("deletes", partial(on_timers, method="DELETE")),
    "delete-40": Row("deletes from 40 apps", partial(on_timers, method="DELETE", apps=FORTY)),
    "get": Row("`GET` of a timer", _get, 0.6),
    "get-40": Row("`GET` from 40 apps", partial(_get, apps=FORTY)),
    "get-large": Row("`GET` of a timer with 64 KiB", partial(_get, count=500, target=LARGE_REQUEST)),
    "run": Row("`run`", _run, 0.3),
    "backfill": Row("a backfill of one due time", routes.backfill),
    "complete": Row(
        "a long job's report", partial(_on_job, action="/complete", body={"attempt": 1, "ok": True}), 0.3
    ),
    "heartbeat": Row(
        "a long job's heartbeat", partial(_on_job, action="/heartbeat", body={"attempt": 1}), 0.3
    ),
    "cancel": Row("cancelling an execution", partial(_on_job, action="/cancel")),
    "retry": Row(
        "sending an execution again", partial(on_executions, method="POST", action="/retry", calls=1)
    ),
    "executions": Row("a timer's executions", routes.executions_of_timers, 0.3),
    "execution": Row("`GET` of an execution", partial(on_executions, method="GET")),
    "attempts": Row("an execution's attempts", partial(on_executions, method="GET", action="/attempts")),
    "list-timers": Row("timers listed, in pages of 100", partial(routes.page, path="/timers")),
    "list-executions": Row("executions listed, in pages of 100", partial(routes.page, path="/executions")),
    "batch": Row("timers created in batches", partial(routes.batch, action="put")),
    "batch-delete": Row(
        "timers deleted in batches", partial(routes.batch, action="delete", entry=lambda timer: timer["name"])
    ),
    "bulk": Row("timers paused by label", partial(routes.bulk, action="pause")),
    "bulk-delete": Row("timers deleted by label", partial(routes.bulk, action="delete")),
    "preview": Row(
        "previews", partial(repeat, method="POST", path="/schedules/preview", body={"schedule": NIGHTLY})
    ),
    "calendar": Row(
        "`PUT` of a calendar", partial(repeat, method="PUT", path="/calendars/{}", body={"country": "DE"})
    ),
    "throttle": Row(
        "`PUT` of a throttle", partial(repeat, method="PUT", path="/throttles/{}", body={"per_second": 5})
    ),
    "endpoint": Row("new tokens for an endpoint in use, one by one", routes.rotate_token),
    "time": Row("`GET /time`", partial(repeat, method="GET", path="/time")),
    "client-create": Row("the client's `create`", client.create),
    "client-async": Row("the async client's `create`", client.create_async),
    "client-get": Row("the client's `get`", partial(client.on_timers, method="get")),
    "client-update": Row(
        "the client's `update`", partial(client.on_timers, method="update", schedule=LATER["schedule"])
    ),
    "client-batch": Row("timers in the client's `batch`", client.batch),
}
BURSTS = {
    "burst": Row("a burst of one app's one-shots", bursts.plain),
    "burst-40": Row("a burst from 40 apps", partial(bursts.burst, apps=FORTY), 0.8),
    "burst-hosts": Row("a burst to 200 hosts", bursts.to_many_hosts),
    "burst-endpoint": Row("a burst to an endpoint", bursts.to_an_endpoint),
    "burst-throttle": Row(
        "a burst under a roomy throttle", partial(bursts.throttled, per_second=100_000), 0.6
    ),
    "burst-in-flight": Row(
        "a burst under `max_in_flight: 100`", partial(bursts.throttled, max_in_flight=100)
    ),
    "burst-cron": Row("a burst of cron timers", partial(bursts.burst, schedule=daily_at)),
    "burst-skip": Row(
        "a burst under `overlap: skip`", partial(bursts.burst, schedule=DAILY, overlap="skip"), 0.6
    ),
    "burst-queue": Row(
        "a burst under `overlap: queue`", partial(bursts.burst, schedule=DAILY, overlap="queue"), 0.6
    ),
    "burst-latest": Row(
        "a burst under `catch_up: latest`", partial(bursts.burst, schedule=DAILY, catch_up="latest"), 0.6
    ),
    "burst-delay": Row(
        "a burst of `fixed_delay` timers", partial(bursts.burst, schedule=bursts.starting(fixed_delay="1d"))
    ),
    "burst-parts": Row("a burst in 100 parts each", partial(bursts.burst, calls_each=100, parts=100)),
    "burst-follow-up": Row("a burst with `on_success`, counting both calls", bursts.followed_up),
    "burst-large": Row("a burst with 16 KiB each", partial(bursts.burst, count=2000, target=LARGE_CALL)),
}
ON_THE_CLUSTER = REQUESTS | {name: row._replace(baseline="burst") for name, row in BURSTS.items()}
ALSO_EMBEDDED = ("create", "create-40", "patch", "get", "run", "batch", "burst", "burst-40", "burst-throttle")


def _embedded(row: Row) -> Row:
    return Row(f"embedded: {row.work}", row.run, baseline=f"embedded-{row.baseline}", embedded=True)


ROWS = ON_THE_CLUSTER | {f"embedded-{name}": _embedded(ON_THE_CLUSTER[name]) for name in ALSO_EMBEDDED}
# Last, because workers are busy for some time after so many failures.
ROWS["replay"] = Row("executions replayed", routes.replay)
