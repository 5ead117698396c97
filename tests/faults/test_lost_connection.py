"""On a hung database every use of a connection costs a timeout, so a request must make only one."""

import pytest
from django.db import OperationalError, connection
from django.http import HttpResponse

from timers.api.outage import OutageMiddleware
from timers.store import sql

pytestmark = pytest.mark.django_db(transaction=True)


def cut():
    with pytest.raises(OperationalError):
        sql.execute("KILL CONNECTION_ID()")


@pytest.mark.parametrize("lost_before", ["a statement", "the commit"])
def test_a_broken_transaction_does_not_reconnect_to_clean_up(lost_before):
    @sql.transaction
    def work():
        cut()
        if lost_before == "a statement":
            sql.fetch("SELECT 1")

    with pytest.raises(sql.DatabaseAway):
        work()

    assert connection.connection is None
    assert sql.column("SELECT @@autocommit") == [1]


def test_the_probe_does_not_try_a_connection_from_before_the_outage(rf):
    request = rf.get("/api/v1/timers")
    middleware = OutageMiddleware(lambda request: HttpResponse())
    assert middleware.process_exception(request, OperationalError()).status_code == 503
    old = sql.column("SELECT CONNECTION_ID()")  # as another thread would hold one

    assert middleware(request).status_code == 200
    assert sql.column("SELECT CONNECTION_ID()") != old
