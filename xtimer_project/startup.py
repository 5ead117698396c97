"""What every command checks before it works, and how a role's process begins and ends."""

import logging
import os
import signal
import sys
import threading
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from django.core.management import BaseCommand, CommandError
from django.db.migrations.executor import MigrationExecutor

from monitoring import broker
from monitoring.alerts import watcher
from timers import process
from timers.errors import Refusal
from timers.store import availability, databases, pool, sql
from timers.store.accounts import secret_key
from timers.store.moving import identity, owners, strides, whole
from xtimer_project import celery_app
from xtimer_project.roles import each_database

log = logging.getLogger(__name__)

LOOK_FOR_TABLES_SECONDS = 1


class NotMigrated(CommandError):
    """It stops a command. A role waits instead."""


def is_migrated() -> bool:
    executor = MigrationExecutor(sql.connection())
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def _check_database() -> str | None:
    if not is_migrated():
        raise NotMigrated(f"The {databases.in_words()} is not migrated: run 'xtimer migrate' first.")
    if databases.SEVERAL and not strides.read():
        raise NotMigrated(
            f"The {databases.in_words()} has yet to join the others: run 'xtimer migrate' first."
        )
    secret_key.check()
    whole.refuse_if_copied()
    return identity.check()


def _check_writer() -> str | None:
    sql.require_writer()
    return _check_database()


def _check_each(check: Callable[[], str | None], names: Sequence[str]) -> None:
    """One that answers is enough to start."""
    if not databases.SEVERAL:
        check()
        return
    answers = availability.ask_each(check, names, always=True)
    for error in answers.errors.values():
        if sql.code_of(error) in sql.REFUSALS:
            raise error
    identity.check_one_installation(answers.require_one())
    owners.settle(answers.given, [name for name in databases.NAMES if name not in answers.errors])


def _exit_on_signal() -> None:
    for number in process.STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))


def wait_for_writer() -> None:
    """For a role, however long it takes. What no waiting can mend stops it at once."""
    _exit_on_signal()
    process.wait_for_database(sql.require_writer)


def _wait_for_tables(names: Sequence[str]) -> None:
    """Before the first heartbeat, so that `migrate` does not wait for this process in turn."""
    say_at = 0.0
    while True:
        try:
            return process.wait_for_database(lambda: _check_each(_check_writer, names))
        except NotMigrated as error:
            if time.monotonic() >= say_at:
                say_at = time.monotonic() + process.SAY_AGAIN_SECONDS
                log.warning("%s Waiting for that.", error)
        time.sleep(LOOK_FOR_TABLES_SECONDS)


def require_broker(names: Sequence[str] = databases.NAMES) -> None:
    if not all(map(broker.is_external, names)):
        raise CommandError("Separate roles need Redis: set XTIMER_BROKER_URL, or run 'xtimer up'.")


class Command(BaseCommand):
    """A command that needs a migrated database and the right secret key."""

    requires_system_checks: Any = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def execute(self, *args: Any, **options: Any) -> Any:
        self.check_databases(options)
        try:
            with databases.use(databases.current()):  # it may enter an app's
                return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal.detail) from None

    def check_databases(self, options: dict[str, Any]) -> None:
        _check_each(_check_database, databases.NAMES)


class RoleCommand(Command):
    def check_databases(self, options: dict[str, Any]) -> None:
        _exit_on_signal()
        _wait_for_tables(self.served(options))
        pool.close_all()  # the role's threads open their own

    def served(self, options: dict[str, Any]) -> Sequence[str]:
        return databases.NAMES


class FiringCommand(RoleCommand):
    """A role whose process serves one database."""

    role: Callable[[threading.Event], None]
    is_worker = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--database", nargs="+", action="extend", metavar="NAME", help="serve only these, and not all"
        )

    def served(self, options: dict[str, Any]) -> Sequence[str]:
        typed = ",".join(options["database"] or databases.NAMES).strip(", ").split(",")
        return list(dict.fromkeys(map(databases.named, typed)))

    def check_databases(self, options: dict[str, Any]) -> None:
        each_database.stop_with_the_parent()
        databases.serve(self.served(options)[0])
        super().check_databases(options)

    def handle(self, **options: Any) -> None:
        require_broker(names := self.served(options))
        if len(names) > 1:
            each_database.run(type(self).__module__.rpartition(".")[2], names)
        celery_app.serve(names[0])
        run_roles(self.role, watched=names, is_worker=self.is_worker)


def run_roles(
    *roles: Callable[[threading.Event], None],
    watched: Sequence[str] = databases.NAMES,
    is_worker: bool = False,
) -> NoReturn:
    """Run each role on a thread until a signal comes, or until one of them fails."""
    stop, failed = process.stop_on_signal(), threading.Event()

    def run(role: Callable[[threading.Event], None]) -> None:
        try:
            role(stop)
        except Exception:
            log.exception("A role failed, so this process stops")
            failed.set()
            stop.set()

    watcher.start(stop, watched, in_worker=is_worker)
    threads = [threading.Thread(target=run, args=[role], daemon=True) for role in roles]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    sys.stdout.flush()
    # Everything is recorded by now. A normal exit would wait for Celery's and plugins' blocked threads.
    os._exit(int(failed.is_set()))
