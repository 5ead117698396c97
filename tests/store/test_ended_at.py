"""A timer's `ended_at`, by which retention removes it and a move finds it."""

import pytest

from timers.models import Timer


@pytest.mark.parametrize("limit", [{"end": "2027-01-01T00:45:00Z"}, {"max_runs": 1}])
def test_a_fixed_delay_ends_when_its_last_note_is_read(api, clock, service, limit):
    api.set("sync", {"fixed_delay": "30m", **limit})
    clock.advance("30m")
    service.plan()
    service.record(service.claim())
    clock.advance("1m")

    service.plan()

    assert Timer.objects.get(app=api.app).ended_at == clock.now


def test_a_new_calendar_does_not_end_a_finished_timer_again(api, clock, service):
    api.put("/calendars/office", {})
    api.set("once", {"cron": "0 9 * * *", "calendar": "office", "max_runs": 1})
    clock.advance("5d")
    service.fire()
    ended_at = clock.now
    clock.advance("1d")

    assert api.put("/calendars/office", {"country": "DE-BY"}).status_code == 200

    assert Timer.objects.get(app=api.app).ended_at == ended_at
