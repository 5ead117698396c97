import gc
import os
import uuid
from contextlib import contextmanager
from unittest import mock
from urllib.parse import urlsplit

import pytest
from django.conf import settings as django_settings
from django.db import connection
from hypothesis import settings as hypothesis_settings

from rig import Missing
from rig.cluster import Cluster, Embedded
from rig.receiver import Receiver
from rig.servers import Database, Redis
from tests.local_api import LocalApi
from tests.stepping import Clock, Service
from tests.tables import with_tables
from timers.store import groups, sql

gc.set_threshold(50_000)  # fewer collections, as in the `xtimer` command
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs every server and the browser, so there a skip means that an install step is missing."""
    report = yield
    on_second_run = item.get_closest_marker("mysql_only") and os.environ.get("XTIMER_TEST_SQLITE")
    may_skip = on_second_run or item.get_closest_marker("shared_data")
    if report.skipped and os.environ.get("CI") and not may_skip:
        report.outcome = "failed"
    return report


def pytest_configure(config):
    config.addinivalue_line("markers", "mysql_only: about races that SQLite does not have")


def pytest_runtest_setup(item):
    if item.get_closest_marker("mysql_only") and connection.vendor != "mysql":
        pytest.skip("SQLite lets one transaction write at a time")


def pytest_collection_modifyitems(items):
    """The slowest go first, so that no test process is left alone with them at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("faults", "end_to_end", "release"))
    gc.freeze()  # or every full collection would go through all that was imported


@contextmanager
def or_skip(server_type):
    try:
        with server_type() as server:
            yield server
    except Missing as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="session")
def database_server():
    with or_skip(Database) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with or_skip(Redis) as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    if connection.vendor == "mysql":
        url = urlsplit(request.getfixturevalue("database_server").create("xtimer"))
        django_settings.DATABASES["default"].update(PORT=url.port, USER=url.username, PASSWORD=url.password)
        options = django_settings.DATABASES["default"]["OPTIONS"]
        # A test is one long transaction, which the server must not end.
        options.update(read_timeout=60, init_command=options["init_command"].partition("/*M!")[0])


@pytest.fixture
def database_url(database_server):
    """A new, empty database."""
    return database_server.create(f"t{uuid.uuid4().hex}")


@pytest.fixture(scope="session")
def cluster_server():
    """Not `database_server`: the cluster outlives its tests, and others count that server's statements."""
    with or_skip(Database) as server:
        yield server


@pytest.fixture(scope="module")
def cluster(cluster_server):
    """Two dispatchers, two workers, beat and Flower. It is shared, so a test must leave it running."""
    url = with_tables(cluster_server, "cluster")
    with or_skip(Redis) as redis, Cluster(url, redis.url, beat=True, flower=True) as running:
        yield running


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    """A running `up`. It is shared, so a test must leave it running."""
    with Embedded(tmp_path_factory.mktemp("data")) as running:
        yield running


@pytest.fixture(scope="module")
def chromium():
    from rig import browser  # `make lowest` runs without Playwright

    with or_skip(browser.chromium) as running:
        yield running


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(autouse=True)
def shared_commits():
    """The transaction around a test does not count, or every request would go alone, unlike in production."""

    def in_own_transaction():
        return not all(block._from_testcase for block in sql.connection().atomic_blocks)

    with mock.patch.object(groups, "in_transaction", in_own_transaction):
        yield


@pytest.fixture
def api(db, request):
    """The API in this process, as the app 'shop' sees it. Nothing fires unless `service` is stepped."""
    if "clock" in request.fixturenames:  # or the app would be made at the real time
        request.getfixturevalue("clock")
    return LocalApi("shop")


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def service(db, clock):
    return Service(clock)
