"""Both tables of executions as one model, for tests that look at what is stored."""

from django.db import models
from django.db.models.sql.datastructures import BaseTable

from timers.models import App, Timer
from timers.models.execution import due_of
from timers.models.fields import Link
from timers.models.reasons import Reason

SHARED = (
    "id, app_id, timer_id, origin, resent, part, part_count, state, COALESCE(reason, '') AS reason, due_at, "
    "attempt_count, missed_deadline"
)
HOST = "(SELECT host FROM timers_timer t WHERE t.id = timer_id) AS host"


class BothTables(BaseTable):
    def as_sql(self, compiler, connection):
        unfinished = f"SELECT {SHARED}, {HOST}, lane, wake_at, NULL AS finished_at FROM timers_execution"
        ended = f"SELECT {SHARED}, host, '', NULL, finished_at FROM timers_history"
        return f"({unfinished} UNION ALL {ended}) {self.table_alias}", []


class Manager(models.Manager):
    def get_queryset(self):
        rows = super().get_queryset()
        alias = rows.query.get_initial_alias()
        rows.query.alias_map[alias] = BothTables(alias, alias)
        return rows


class Execution(models.Model):
    id = models.CharField(primary_key=True)
    app = Link(App, related_name="+")
    timer = Link(Timer, related_name="+")
    origin = models.CharField()
    resent = models.IntegerField(null=True)
    part = models.CharField()
    part_count = models.IntegerField(null=True)
    state = models.CharField()
    reason = Reason()
    due_at = models.BigIntegerField()
    attempt_count = models.IntegerField()
    missed_deadline = models.BooleanField(null=True)
    host = models.CharField()
    lane = models.CharField()
    wake_at = models.BigIntegerField(null=True)
    finished_at = models.BigIntegerField(null=True)

    objects = Manager()

    class Meta:
        app_label, db_table, managed = "tests", "executions", False

    def __str__(self):
        return self.id

    @property
    def scheduled_for(self):
        return due_of(self.id)
