"""Migrating from nothing takes seconds of CPU, so each test process does it once and copies the tables."""

from contextlib import closing

from rig.cluster import Cluster

# By the server's version.
_statements = {}


def _describe(server, name):
    with closing(Cluster(server.create(name), "memory://localhost/")) as cluster:
        cluster.run("migrate")
    tables = [table for (table,) in server.query("SHOW TABLES", name)]
    applied = server.query("SELECT app, name FROM django_migrations ORDER BY id", name)
    return [
        "SET foreign_key_checks = 0",
        *(server.query(f"SHOW CREATE TABLE {table}", name)[0][1] for table in tables),
        "INSERT INTO django_migrations (app, name, applied) VALUES "
        + ", ".join(f"('{app}', '{migration}', NOW())" for app, migration in applied),
    ]


def with_tables(server, name):
    """As `server.create`, but with empty tables. `migrate` has yet to run, and finds nothing to apply."""
    if server.version not in _statements:
        _statements[server.version] = _describe(server, name)
    url = server.create(name)
    with closing(server.connect(name)) as connection:
        for statement in _statements[server.version]:
            connection.query(statement)
    return url
