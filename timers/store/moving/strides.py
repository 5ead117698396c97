"""What each database knows of itself, which keeps the ids of all of them apart.

With a stride of 4, the database numbered 1 counts 2, 6, 10 and so on, whatever rows are copied into it. Its
connections are told so by `xtimer_project/mysql/base.py`.
"""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Max

from timers.models import Attempt, Label, Marker
from timers.store import databases, sql
from timers.store.moving import tables

MARKER = "database"


class Identity(NamedTuple):
    installation: str
    name: str
    number: int
    stride: int


def read() -> Identity | None:
    for marker in Marker.objects.filter(name=MARKER):
        installation, name, number, stride = marker.value.split()
        return Identity(installation, name, int(number), int(stride))
    return None


def start_above_the_others(names: Iterable[str] = databases.NAMES) -> None:
    """For one that was restored, or gets its first app: until the stride grew, others used its ids too."""
    moved: list[tables.Table] = [*tables.with_an_app(), Attempt, Label]
    counted = [table for table in moved if table._meta.auto_field]
    highest = dict.fromkeys(counted, 0)
    for name in names:
        with databases.use(name):
            for table in counted:
                last = table._default_manager.aggregate(id=Max("pk"))["id"]
                highest[table] = max(highest[table], last or 0)
    for table in counted:
        sql.execute(f"ALTER TABLE {table._meta.db_table} AUTO_INCREMENT = {highest[table] + 1:d}")
