from contextlib import ExitStack

import pytest

from rig import Missing
from rig.cluster import Cluster
from rig.servers import Database, Redis
from tests.tables import with_tables


@pytest.fixture
def started():
    """Enters a context manager for the length of the test."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def own_servers(started):
    """A database and a Redis that the test may break."""
    try:
        return started(Database(buffer_pool="64M")), started(Redis())
    except Missing as missing:
        pytest.skip(str(missing))


@pytest.fixture
def new_cluster(own_servers):
    """A cluster on those servers, not yet started."""
    database, redis = own_servers
    return lambda **options: Cluster(with_tables(database, "xtimer"), redis.url, **{"workers": 1, **options})
