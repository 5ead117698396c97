"""Django's MySQL backend, made to bear servers that are slow, hung or no longer the writer."""

import math
import time
from contextlib import suppress
from typing import Any

import MySQLdb
from django.core.exceptions import ImproperlyConfigured
from django.db import Error
from django.db.backends.mysql import base, schema

from timers.store import databases
from xtimer_project.environment import setting_of
from xtimer_project.mysql import abandoned, tls

SERVER_LOST, NO_SUCH_TABLE = (2013, tls.TLS_FAILED), 1146
# A switchover leaves old connections on the old primary, where reads go on answering from stale data.
CHECK_EVERY_SECONDS = 2
# The first with SKIP LOCKED, and the first with the collation utf8mb4_0900_bin.
OLDEST = {"MariaDB": (10, 6), "MySQL": (8, 0, 17)}


class Cursor(base.CursorWrapper):
    def __init__(self, database: "DatabaseWrapper") -> None:
        super().__init__(database.connection.cursor())
        self.database = database

    def execute(self, query: str, args: Any = None) -> Any:
        began = time.monotonic()
        try:
            self.database.switch_autocommit()
            return super().execute(query, args)
        except MySQLdb.OperationalError as error:
            patience = self.database.patience
            if error.args[0] in SERVER_LOST and patience and time.monotonic() - began >= patience * 0.9:
                abandoned.end_soon(self.database.get_connection_params(), self.database.thread_id)
            raise

    def executemany(self, query: str, args: Any) -> Any:
        self.database.switch_autocommit()
        return super().executemany(query, args)


class SchemaEditor(schema.DatabaseSchemaEditor):
    # Whatever the database's default is: a migration may fill a table that it has just made.
    sql_create_table = f"{schema.DatabaseSchemaEditor.sql_create_table} DEFAULT CHARACTER SET utf8mb4"


class DatabaseWrapper(base.DatabaseWrapper):
    SchemaEditorClass = SchemaEditor
    # How many seconds this connection waits for an answer. `migrate` waits for ever.
    patience = 0
    thread_id = 0
    is_read_only = False
    _checked_at = 0.0

    def connect(self) -> None:
        self._checked_at = math.inf
        try:
            super().connect()
            self._checked_at = time.monotonic()
        except Exception:
            with suppress(Error):  # Django would go on to use a session that is only half set up
                self.close()
            raise

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        try:
            connection = tls.connect(conn_params)
        except TypeError as error:
            raise ImproperlyConfigured(f"{setting_of(self.alias)} has a wrong option: {error}.") from None
        self.patience, self.thread_id = conn_params.get("read_timeout", 0), connection.thread_id()
        return connection

    def check_database_version_supported(self) -> None:
        if self.mysql_version < (oldest := OLDEST[self.display_name]):
            found, needed = (".".join(map(str, version)) for version in (self.mysql_version, oldest))
            raise ImproperlyConfigured(f"The database is {self.display_name} {found}: use {needed} or later.")

    def init_connection_state(self) -> None:
        super().init_connection_state()
        # For what a process leaves running when it ends. A second later than we give up ourselves, because
        # a commit that the server cuts short may be confirmed before a replica has it.
        limit = self.patience and self.patience + 1
        if self.mysql_is_mariadb:
            # MariaDB would turn a long list of ids into a join, which can lock the whole table.
            settings = f"max_statement_time = {limit}, in_predicate_conversion_threshold = 0"
            # On from 11.6. A statement would fail on locking a row that has changed since it began.
            if self.connection.cursor().execute("SHOW VARIABLES LIKE 'innodb_snapshot_isolation'"):
                settings += ", innodb_snapshot_isolation = OFF"
        else:
            settings = f"max_execution_time = {limit * 1000}"  # which covers only SELECT
        self.connection.query(f"SET {settings}")
        if databases.SEVERAL:
            self._count_in_strides()
        self.is_read_only = self._server_is_read_only()
        if self.is_read_only:  # the server would let a privileged user write, and nobody would see it
            self.connection.query("SET SESSION TRANSACTION READ ONLY")

    def _count_in_strides(self) -> None:
        """See `timers/store/moving/strides.py`. Until `migrate` has given it a number, it holds no app."""
        cursor = self.connection.cursor()
        try:
            cursor.execute("SELECT value FROM timers_marker WHERE name = 'database'")
        except MySQLdb.ProgrammingError as error:
            if error.args[0] != NO_SUCH_TABLE:
                raise
            return
        for (identity,) in cursor.fetchall():
            number, stride = map(int, identity.split()[2:])
            cursor.execute(f"SET auto_increment_increment = {stride}, auto_increment_offset = {number + 1}")
            cursor.execute("SELECT @@auto_increment_increment, @@auto_increment_offset")
            if cursor.fetchone() != (stride, number + 1):
                raise ImproperlyConfigured(
                    f"The server of '{self.alias}' does not keep a session's auto_increment_increment, which "
                    "several databases need: on Galera, turn wsrep_auto_increment_control off."
                )

    def _server_is_read_only(self) -> bool:
        cursor = self.connection.cursor()
        cursor.execute("SELECT @@read_only, @@innodb_read_only")
        return any(value not in (0, "OFF") for value in cursor.fetchone())

    def is_usable(self) -> bool:
        """A connection to a read-only server serves reads, but is not kept: the next may reach the writer."""
        try:
            return not (self.is_read_only or self._server_is_read_only())
        except MySQLdb.Error:
            return False
        finally:
            self._checked_at = time.monotonic()

    def close_if_health_check_failed(self) -> None:
        # Django checks once for each request, and a role's threads have no requests.
        if self.autocommit and time.monotonic() - self._checked_at > CHECK_EVERY_SECONDS:
            self.health_check_done = False
        super().close_if_health_check_failed()

    def create_cursor(self, name: Any = None) -> Cursor:
        return Cursor(self)

    def _set_autocommit(self, autocommit: bool) -> None:
        """Left to the next statement, which saves two round trips between one transaction and the next."""

    def switch_autocommit(self) -> None:
        if self.connection is not None and self.connection.get_autocommit() != self.autocommit:
            self.connection.autocommit(self.autocommit)

    def set_autocommit(
        self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False
    ) -> None:
        # After a transaction lost its connection, Django would open another just to turn autocommit back on.
        # On a hung server that is a second timeout, and the next connection starts in autocommit anyway.
        if self.connection is not None or not autocommit:
            super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
