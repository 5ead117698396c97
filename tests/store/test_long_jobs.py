"""`complete_within` is the job's own time, and a job that has ended leaves nothing behind."""

import pytest

from tests.stepping import URL
from timers.models import Wakeup
from timers.store.firing import wakeups
from timers.targets import Outcome


def start_job(api, service, seconds):
    api.set("job", {"after": 0}, target={"url": URL, "complete_within": seconds})
    [job] = service.fire(Outcome("", 202, wait_for_report=seconds * 1000))
    return job


def test_a_report_counts_after_xtimer_was_away(api, service):
    job = start_job(api, service, 6)
    service.be_away("8s")
    service.reap()

    assert api.post(f"/executions/{job.id}/complete", {"attempt": 1, "ok": True}).status_code == 200
    assert api.states() == ["succeeded"]


@pytest.mark.parametrize("absences", [["8s"], ["1h", "2s", "30d"]])
def test_a_silent_job_gets_its_time_and_no_more(api, clock, service, absences):
    start_job(api, service, 60)
    for absence in absences:
        clock.advance("10s")
        service.be_away(absence)
        service.reap()
    clock.advance(59 - 10 * len(absences))
    service.reap()
    assert api.states() == ["waiting"]

    clock.advance("1s")
    service.reap()
    assert api.states() == ["pending"]


def test_heartbeats_leave_no_rows(api, clock, service):
    job = start_job(api, service, 30 * 86400)
    for _ in range(50):
        clock.advance("1s")
        api.post(f"/executions/{job.id}/heartbeat", {"attempt": 1})
        service.plan()
    api.post(f"/executions/{job.id}/complete", {"attempt": 1, "ok": True})
    wakeups.overdue(clock.now)

    assert Wakeup.objects.count() == 0


def test_the_safety_net_hears_of_a_silence_after_a_heartbeat(api, clock, service):
    job = start_job(api, service, 60)
    clock.advance("55s")
    service.plan()
    api.post(f"/executions/{job.id}/heartbeat", {"attempt": 1})
    for seconds, states in ((30, []), (31, ["waiting"])):
        clock.advance(seconds)
        service.plan()
        assert [head.state for head in wakeups.overdue(clock.now)[0]] == states
