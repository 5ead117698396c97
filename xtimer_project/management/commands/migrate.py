import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.core.management import CommandError, CommandParser
from django.core.management.commands import migrate
from django.db.migrations.recorder import MigrationRecorder

from timers import process, timing
from timers.models import Node
from timers.store import clock, databases, heartbeats, sql
from timers.store.accounts import people
from timers.store.housekeeping import conversion, cut_off, time_data
from timers.store.moving import identity
from xtimer_project import startup
from xtimer_project.mysql import character_sets, resuming
from xtimer_project.roles.beat import install_schedules

log = logging.getLogger(__name__)

# After a power cut the database may still be starting. A script that runs this must not hang for ever.
WAIT_SECONDS = 15
# Twice the time that a stopping worker gives its calls by default.
LEAVE_SECONDS = 60
LOOK_AGAIN_SECONDS = 0.25
# Nothing fires meanwhile, so what takes longer is left to the running roles.
CONVERT_SECONDS, ADOPT_SECONDS = 3, 15
SEARCH_SECONDS, MOST_NAMED = 10, 500
CUT_OFF = (
    "A 2xx whose answer is cut off, or has not ended by 'timeout', is now a failed attempt, and is retried. "
    """Give such a timer a longer 'timeout', or "expect": {"complete": false}. These had such answers:"""
)


@contextmanager
def _without_a_time_limit() -> Iterator[None]:
    """Altering a large table takes longer than any query of a running role may."""
    connection = sql.connection()
    timeout = connection.settings_dict["OPTIONS"].pop("read_timeout", None)
    if timeout and not connection.in_atomic_block:
        connection.close()
    try:
        yield
    finally:
        if timeout:
            connection.settings_dict["OPTIONS"]["read_timeout"] = timeout
            if not connection.in_atomic_block:
                connection.close()


def _has_tables_to_change() -> bool:
    is_new = Node._meta.db_table not in sql.connection().introspection.table_names()
    return not (is_new or startup.is_migrated())


def _live_processes(names: Sequence[str]) -> str:
    live: set[str] = set()
    for name in names:
        with databases.use(name):
            # Only columns that every release has.
            live.update(heartbeats.alive(clock.now()).values_list("name", flat=True))
    return ", ".join(sorted(live))


def _wait_until_unused(names: Sequence[str]) -> None:
    """A process works only on its own release's tables. No database is changed until all are free."""
    changing = []
    for name in names:
        with databases.use(name):
            if _has_tables_to_change():
                changing.append(name)
    deadline = time.monotonic() + LEAVE_SECONDS
    if live := _live_processes(changing):
        log.warning("Waiting up to %d s for these processes to stop: %s", LEAVE_SECONDS, live)
    while live:
        if time.monotonic() >= deadline:
            raise CommandError(
                f"Nothing was migrated, because these processes are running: {live}. "
                "Stop them, and run 'xtimer migrate' again."
            )
        time.sleep(LOOK_AGAIN_SECONDS)
        live = _live_processes(changing)


def _is_as_1_1_left_it() -> bool:
    applied = MigrationRecorder(sql.connection()).applied_migrations()
    return {name for app, name in applied if app == "timers"} == {"0001_initial", "0002_since_1_0"}


def _about_cut_off_answers() -> list[str]:
    names, since = cut_off.search(SEARCH_SECONDS)
    lines = [f"  {app}: {name}" for app, name in names[:MOST_NAMED]]
    if len(names) > MOST_NAMED:
        lines.append(f"  and {len(names) - MOST_NAMED:,} more")
    if since is not None:
        lines.append(
            f"  perhaps some that were due before {timing.format_instant(since)}, where the search ended"
        )
    return [CUT_OFF, *lines] if lines else []


def _finish() -> list[str]:
    """Returns what it leaves to the running roles."""
    character_sets.widen()
    if databases.current() == databases.DEFAULT:
        install_schedules()
        people.install_roles()
    time_data.adopt(ADOPT_SECONDS)
    conversion.go_on_for(CONVERT_SECONDS)
    later = "Housekeeping corrects the remaining next times for the new zone data within an hour."
    return conversion.unfinished() + [later] * (not time_data.is_adopted())


class Command(migrate.Command):
    help = "Create or upgrade every database, and correct next times if the zone or holiday data is new."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.set_defaults(database=None)

    def execute(self, *args: Any, **options: Any) -> Any:
        for name in databases.NAMES:
            with databases.use(name):
                process.wait_for_database(sql.connection().ensure_connection, WAIT_SECONDS)
        identity.check_before_migrating()
        names = [options["database"]] if options["database"] else databases.NAMES
        only_looks = options["plan"] or options["check_unapplied"]
        if not only_looks:
            _wait_until_unused(names)
        finished = set()
        for name in names:
            if databases.SEVERAL and options["verbosity"]:
                self.stdout.write(f"The database '{name}':")
            with databases.use(name), _without_a_time_limit():
                notes = _about_cut_off_answers() if _is_as_1_1_left_it() and not only_looks else []
                with sql.connection().execute_wrapper(resuming.skip_what_is_done):
                    super().execute(*args, **{**options, "database": name})
                if startup.is_migrated() and not only_looks:
                    notes += _finish()
                    finished.add(name)
                    for line in notes:
                        self.stdout.write(line)
        if databases.SEVERAL and finished == set(databases.NAMES):
            identity.join_all()
