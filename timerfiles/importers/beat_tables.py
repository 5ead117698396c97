"""django-celery-beat's rows, read with plain SELECTs so that any version of its tables will do."""

from pathlib import Path
from typing import Any

import django
import environ
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import Error
from django.db.utils import ConnectionHandler

from timerfiles.errors import CommandError

Row = dict[str, Any]
SCHEDULE_KINDS = ("interval", "crontab", "clocked")


def read_tasks(url: str) -> list[Row]:
    """Every periodic task, with its schedule's row under `interval`, `crontab` or `clocked`."""
    if not settings.configured:
        settings.configure(USE_TZ=True)  # only Django's database drivers are used
        django.setup()
    try:
        connection = ConnectionHandler({"default": _database(url)})["default"]
        try:
            tasks = _rows(connection, "periodictask")
            for kind in SCHEDULE_KINDS:
                used = any(task.get(f"{kind}_id") for task in tasks)
                schedules = {row["id"]: row for row in _rows(connection, f"{kind}schedule")} if used else {}
                for task in tasks:
                    task[kind] = schedules.get(task.get(f"{kind}_id"))
        finally:
            connection.close()
    except (Error, ImproperlyConfigured) as error:
        raise CommandError(f"Cannot read django-celery-beat's tables: {error}") from None
    return tasks


def _database(url: str) -> dict[str, Any]:
    if url.partition("://")[0] not in environ.Env.DB_SCHEMES:
        raise CommandError("The database URL must start with mysql://, postgres:// or sqlite:///.")
    try:
        database = environ.Env.db_url_config(url)
    except ValueError:
        raise CommandError(
            "The database URL is malformed: percent-encode any # / ? in its password."
        ) from None
    if database["ENGINE"].endswith("sqlite3"):
        # Opened read-only, so that a mistyped path does not become a new, empty database.
        database["NAME"] = f"{Path(database['NAME']).absolute().as_uri()}?mode=ro"
    return database


def _rows(connection: Any, table: str) -> list[Row]:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM django_celery_beat_{table} ORDER BY id")
        columns = [column[0] for column in cursor.description]
        return [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]
