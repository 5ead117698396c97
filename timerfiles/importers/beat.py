"""django-celery-beat's periodic tasks as timers with `celery` targets."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from timerfiles import variables
from timerfiles.errors import CannotImport
from timerfiles.importers.beat_cron import unix_cron
from timerfiles.importers.result import Imported
from timerfiles.importers.tables import Row, tables

SCHEDULE_KINDS = ("interval", "crontab", "clocked")
UNITS = {"days": "d", "hours": "h", "minutes": "m", "seconds": "s"}
NOT_SENT = ("exchange", "routing_key", "priority", "headers")
IN_ONE_ZONE = (
    "Crontabs are in {}, whatever their own zones, and times stored without a zone are in UTC: "
    "so beat reads them with DJANGO_CELERY_BEAT_TZ_AWARE off."
)
IN_OWN_ZONES = (
    "Crontabs are in their own zones. If the project has USE_TZ or DJANGO_CELERY_BEAT_TZ_AWARE off, "
    "import again with --timezone or --crontab-timezone."
)


def read_tasks(url: str) -> list[Row]:
    """Every periodic task, with its schedule's row under `interval`, `crontab` or `clocked`."""
    with tables(url, "django-celery-beat") as read:
        tasks = read("django_celery_beat_periodictask")
        for kind in SCHEDULE_KINDS:
            used = any(task.get(f"{kind}_id") for task in tasks)
            schedules = {row["id"]: row for row in read(f"django_celery_beat_{kind}schedule")} if used else {}
            for task in tasks:
                task[kind] = schedules.get(task.get(f"{kind}_id"))
    return tasks


def import_beat(tasks: list[Row], broker: str, crontab_zone: str | None, now_ms: int) -> Imported:
    """`crontab_zone` is Celery's zone, if the project has DJANGO_CELERY_BEAT_TZ_AWARE off."""
    result = Imported(now_ms)
    now = datetime.fromtimestamp(now_ms / 1000, UTC)
    for row in tasks:
        task = _in_utc(row)
        if row["crontab"] and crontab_zone:
            task["crontab"]["timezone"] = crontab_zone
        try:
            timer = variables.escape(_timer(task, broker, now))
            name = result.add(variables.escape(task["name"]), timer, task["description"])
        except CannotImport as reason:
            result.leave_out(task["name"], reason)
        else:
            result.notes += [f"{task['name']}: {note}" for note in _differences(task, name, now)]
    if crontab_zone:
        result.notes.append(IN_ONE_ZONE.format(crontab_zone))
    elif any(task["crontab"] for task in tasks):
        result.notes.append(IN_OWN_ZONES)
    if result.timers:
        result.notes += [
            f"Before applying, define the broker: xtimer broker set {broker} URL --grant APP",
            "A task with no queue goes to `celery`, whatever your app's task_routes say: give it a `queue`.",
        ]
    return result


def _in_utc(row: Row) -> Row:
    """Beat reads a time that has no zone as UTC, even without USE_TZ."""

    def convert(value: Any) -> Any:
        if isinstance(value, datetime):
            return value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)
        return _in_utc(value) if isinstance(value, dict) else value

    return {column: convert(value) for column, value in row.items()}


def _timer(task: Row, broker: str, now: datetime) -> dict[str, Any]:
    target = {"type": "celery", "broker": broker, "task": task["task"]}
    for column, kind in (("args", list), ("kwargs", dict)):
        try:
            value = json.loads(task[column] or "null")
        except ValueError as error:
            raise CannotImport(f"its {column} are not JSON: {error}") from None
        if value and not isinstance(value, kind):
            raise CannotImport(f"its {column} are not a JSON {'list' if kind is list else 'object'}")
        if value:
            target[column] = value
    if task["queue"]:
        target["queue"] = task["queue"]
    timer: dict[str, Any] = {"schedule": _schedule(task, now), "target": target}
    if not task["enabled"]:
        timer["paused"] = True
    if task.get("expire_seconds"):
        timer["expires_after"] = f"{task['expire_seconds']}s"
    return timer


def _schedule(task: Row, now: datetime) -> dict[str, Any]:
    start, expires = task.get("start_time"), task["expires"]
    if task.get("one_off") and task["total_run_count"]:
        raise CannotImport("it is a one-off that has already run")
    if expires and expires <= now:
        raise CannotImport(f"it expired at {_instant(expires)}")
    schedule: dict[str, Any]
    if interval := task["interval"]:
        every = timedelta(**{interval["period"]: interval["every"]})
        unit = UNITS.get(interval["period"])
        schedule = {"every": f"{interval['every']}{unit}" if unit else every.total_seconds()}
        # Beat counts from the last run. Before the first, it waits for the start time, or else one period.
        due = task["last_run_at"] + every if task["last_run_at"] else start or task["date_changed"] + every
        start = max(due, start or due)
    elif crontab := task["crontab"]:
        schedule = {**unix_cron(crontab), "timezone": crontab.get("timezone") or "UTC"}
    elif task["clocked"]:
        return _one_shot(task, now)
    else:
        raise CannotImport(
            "a solar schedule has no cron form" if task.get("solar_id") else "it has no schedule"
        )
    if start:
        schedule["start"] = _instant(start)
    if expires:
        schedule["end"] = _instant(expires - timedelta(milliseconds=1))  # `end` is inclusive
    if task.get("one_off"):
        schedule["max_runs"] = 1
    return schedule


def _one_shot(task: Row, now: datetime) -> dict[str, Any]:
    at = max(filter(None, (task["clocked"]["clocked_time"], task["start_time"])))
    # Once it has run, beat disables a one-off and resets its count.
    if at <= now and not task["enabled"]:
        raise CannotImport("it is a one-off that is disabled and past its time")
    if task["expires"] and task["expires"] <= at:
        raise CannotImport("it expires before its time")
    return {"at": _instant(at)}


def _differences(task: Row, name: str, now: datetime) -> list[str]:
    dropped = [column for column in NOT_SENT if task.get(column) not in (None, "", "{}")]
    checks = {
        f"not carried over: {', '.join(dropped)}": dropped,
        f"its timer is named {name}": name != task["name"],
        "it is disabled, so its timer is paused": not task["enabled"],
        "its time has passed without a run": task["clocked"] and task["clocked"]["clocked_time"] <= now,
    }
    return [note for note, applies in checks.items() if applies]


def _instant(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z").replace(".000Z", "Z")
