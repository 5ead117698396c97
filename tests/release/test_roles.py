"""In 1.0 and 1.1, a person's group gave their role in all of their apps."""

import json
import sqlite3
from contextlib import closing

import pytest

from rig.cluster import Cluster, Embedded
from tests.release.test_stored_data import restore

# With their groups, as those releases stored them. Each has every app.
PEOPLE = {"ada": ["operator"], "both": ["operator", "viewer"], "none": [], "root": [], "vera": ["viewer"]}
STORE = [
    "DELETE FROM auth_group",
    "INSERT INTO auth_group (name) VALUES ('viewer'), ('operator')",
    *(
        "INSERT INTO auth_user (username, password, is_superuser, is_staff, is_active, date_joined, "
        "first_name, last_name, email) "
        f"VALUES ('{name}', '!', {name == 'root'}, 1, 1, '2026-10-01 08:00:00', '', '', '')"
        for name in PEOPLE
    ),
    *(
        "INSERT INTO auth_user_groups (user_id, group_id) SELECT u.id, g.id FROM auth_user u, auth_group g "
        f"WHERE username = '{name}' AND name = '{group}'"
        for name, groups in PEOPLE.items()
        for group in groups
    ),
    "INSERT INTO timers_app_people (app_id, user_id) SELECT a.id, u.id FROM timers_app a, auth_user u",
]
# Prints the apps that each may see and change in the console.
ACCESS = """
import json
from django.contrib.auth.models import User
from django.http import HttpRequest
from timers.admin.access import Access

request, found = HttpRequest(), {}
for request.user in User.objects.all():
    access = Access(request)
    found[access.name] = {app.name: pk in access.operated for pk, app in access.apps.items()}
print(json.dumps(found))
"""
MIGRATE = "from django.core.management import call_command\ncall_command('migrate', verbosity=0)\n"
# As if `migrate` had been killed before it recorded the step, in each database.
AGAIN = """
from django.db import connections
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

for each in connections.all():
    for key, migration in MigrationLoader(each).disk_migrations.items():
        if any(getattr(step, "name", "") == "operators" for step in migration.operations):
            MigrationRecorder(each).record_unapplied(*key)
"""


def as_before(*apps):
    operator, viewer = dict.fromkeys(apps, True), dict.fromkeys(apps, False)
    return {"ada": operator, "both": operator, "none": {}, "root": operator, "vera": viewer}


@pytest.mark.parametrize("release", ["1.0", "1.1"])
def test_stored_people_keep_their_role_in_each_app(release, tmp_path):
    key = restore(release, tmp_path)["secret_key"]
    with closing(sqlite3.connect(tmp_path / "xtimer.sqlite3")) as database:
        database.executescript(";".join(STORE))
        apps = [name for (name,) in database.execute("SELECT name FROM timers_app WHERE name NOT LIKE '%#%'")]

    with closing(Embedded(tmp_path, {"XTIMER_SECRET_KEY": key})) as up:
        printed = up.shell(MIGRATE + ACCESS).stdout

    assert apps and json.loads(printed.splitlines()[-1]) == as_before(*apps)


def test_also_with_several_databases_and_when_it_is_run_twice(database_server, database_url, redis_server):
    default = database_url.rpartition("/")[2]
    env = {"XTIMER_DATABASES": f"east={database_server.create(f'{default}_east')}"}
    create = (
        "call_command('app', 'create', 'shop')\ncall_command('app', 'create', 'far', '--database', 'east')"
    )
    with closing(Cluster(database_url, redis_server.url, dispatchers=0, workers=0, env=env)) as site:
        site.shell(MIGRATE + create)
        for statement in ["DROP TABLE timers_app_operators", *STORE]:
            database_server.query(statement, default)

        printed = site.shell((AGAIN + MIGRATE + ACCESS) * 2).stdout

    assert list(map(json.loads, printed.splitlines())) == [as_before("shop", "far")] * 2
