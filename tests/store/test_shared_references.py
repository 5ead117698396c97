"""Many timers name one throttle or calendar, so writing one of them must not hold it."""

import pytest

from tests.api.support import timer
from tests.store.test_locks import uncommitted

pytestmark = [pytest.mark.mysql_only, pytest.mark.django_db(transaction=True)]

USING = {
    "throttles": timer(throttle="shared"),
    "calendars": timer(schedule={"cron": "0 9 * * *", "calendar": "shared"}),
    "endpoints": timer(target={"endpoint": "shared"}),
}
MADE = {"throttles": {}, "calendars": {}, "endpoints": {"url": "http://orders/"}}


@pytest.mark.parametrize("created", [5, 50])
def test_a_throttle_delivers_while_timers_are_created_on_it(api, service, created):
    api.put("/throttles/shared", {"per_second": 50})
    api.set("due", {"after": 0}, throttle="shared")
    service.plan()

    with uncommitted() as rival:
        assert api.post("/batch", {"put": [USING["throttles"]] * created}).status_code == 200
        rival.start(service.claim)
        assert rival.future.done()

    assert [ticket.name for ticket in rival.result] == ["due"]


@pytest.mark.parametrize("kind", USING)
def test_creators_do_not_wait_for_each_other(api, kind):
    api.put(f"/{kind}/shared", MADE[kind])

    with uncommitted() as rival:
        assert api.post("/timers", USING[kind]).status_code == 201
        rival.start(lambda: api.post("/timers", USING[kind]))
        assert rival.future.done()

    assert rival.result.status_code == 201


@pytest.mark.parametrize("kind", USING)
def test_what_a_new_timer_is_about_to_use_cannot_be_deleted(api, kind):
    api.put(f"/{kind}/shared", MADE[kind])

    with uncommitted() as rival:
        assert api.post("/timers", USING[kind]).status_code == 201
        rival.start(lambda: api.delete(f"/{kind}/shared"))

    assert rival.result.status_code == 409


@pytest.mark.parametrize("kind", USING)
def test_what_is_being_deleted_cannot_be_used(api, kind):
    api.put(f"/{kind}/shared", MADE[kind])

    with uncommitted() as rival:
        assert api.delete(f"/{kind}/shared").status_code == 204
        rival.start(lambda: api.post("/timers", USING[kind]))

    assert rival.result.status_code == 400


def test_an_endpoint_changes_while_timers_are_created_on_it(api):
    api.put("/endpoints/shared", MADE["endpoints"])

    with uncommitted() as rival:
        assert api.post("/timers", USING["endpoints"]).status_code == 201
        rival.start(lambda: api.put("/endpoints/shared", {"url": "http://eu/"}))
        assert rival.future.done()

    assert rival.result.status_code == 200


def test_a_timer_that_is_created_while_its_calendar_changes_follows_the_new_days(api, clock):
    api.put("/calendars/shared", {})

    with uncommitted() as rival:
        created = api.put("/timers/report", USING["calendars"]).json()
        rival.start(lambda: api.put("/calendars/shared", {"off": ["2027-01-01"]}))

    assert created["next_run_at"] == "2027-01-01T09:00:00.000Z"
    assert api.get("/timers/report").json()["next_run_at"] == "2027-01-04T09:00:00.000Z"
