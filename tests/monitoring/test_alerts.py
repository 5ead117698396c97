"""Which alerts arrive at a real receiver, at times that the test chooses."""

import logging.config
from contextlib import suppress

import pytest
from django.db import OperationalError

from monitoring.alerts import conditions, destinations
from monitoring.alerts.channels import check_url
from monitoring.alerts.watcher import Watcher
from monitoring.models import Incident, Notice
from rig.api import wait_for
from rig.servers import Redis
from tests.conftest import or_skip
from tests.executions import Execution
from tests.monitoring.conftest import address, titles
from tests.stepping import ERROR, OK, LocalApi
from timers.errors import Invalid
from timers.models import Timer
from timers.store import clock as store_clock
from timers.store.accounts import apps
from timers.store.editing import dismissals
from timers.store.queries import backlog, failures
from timers.targets import Outcome

NOW = {"after": 0}
ONCE = {"max_attempts": 1}
RECOVERED = "Recovered: calls of shop to orders:8000 succeed again"
NEEDS_ATTENTION = "Needs attention: executions of shop failed for good at orders:8000"
NOTHING_WAITS = "Recovered: no failure of shop at orders:8000 waits any more"


def fail(api, service, count=1, outcome=ERROR, **fields):
    api.set(f"t{Timer.objects.count()}", NOW, parts=count, retry=ONCE, **fields)
    service.fire(outcome)


def succeed(api, service):
    fail(api, service, outcome=OK)


def test_failures_alert_once_with_count_cause_and_link_and_again_on_recovery(api, service, watch):
    fail(api, service, 30)
    assert watch.during("4s") == []
    fail(api, service, 20)

    assert watch.during("1m") == ["50 executions of shop failed for good at orders:8000"]
    assert "answered 500" in watch.last_body
    query = f"app={api.app.pk}&host=orders%3A8000&state=failed&exact=on"
    assert watch.last_body.endswith(f"https://timers.example/admin/timers/execution/?{query}")

    api.post("/executions/replay", {})
    service.fire(OK)
    assert watch.during("1m") == [RECOVERED]
    assert watch.during("1h", every="1m") == []
    assert not Incident.objects.exists()
    assert not Notice.objects.exists()


def test_failures_that_never_pause_alert_within_a_minute_and_remind_rarely(api, service, watch):
    assert len(watch.during("1m", lambda: fail(api, service))) == 1
    assert watch.during("5h", lambda: fail(api, service), every="30m") == []

    [reminder] = watch.during("2h", lambda: fail(api, service), every="30m")
    assert reminder.startswith("Still: ")


def test_one_old_failure_does_not_hide_a_thousand_new_ones(api, service, watch):
    fail(api, service)
    watch.during("12s")
    watch.during("10m", every="1m")
    fail(api, service, 1000)

    assert watch.during("1m") == ["Still: 1,001 executions of shop failed for good at orders:8000"]


def test_a_destination_that_keeps_failing_alerts_while_retries_go_on(api, service, watch):
    api.set("t", NOW, retry={"max_attempts": 12, "max_backoff": "8s"})

    retrying = watch.during("1m", lambda: service.fire(ERROR))
    assert retrying == ["Calls of shop to orders:8000 keep failing, and are being retried"]
    assert watch.during("1m", lambda: service.fire(ERROR)) == [
        "1 execution of shop failed for good at orders:8000"
    ]


def test_failures_that_a_retry_mends_alert_nobody(api, service, watch):
    api.set("t", NOW, parts=50)

    assert watch.during("8s", lambda: service.fire(ERROR)) == []
    assert watch.during("1m", lambda: service.fire(OK)) == []


def test_nor_do_failures_that_are_mended_between_two_looks(api, service, watch, clock):
    api.set("t", NOW, parts=50)
    service.fire(ERROR)
    clock.advance("2s")
    service.fire(OK)

    assert watch.during("1m") == []


def test_retries_behind_a_throttle_alert_too(api, service, watch):
    api.put("/throttles/few", {"max_in_flight": 2})
    api.set("t", NOW, throttle="few")

    assert len(watch.during("1m", lambda: service.fire(ERROR))) == 1
    assert "answered 500" in watch.last_body


def test_a_success_from_before_the_failure_is_no_recovery(api, service, watch, clock):
    succeed(api, service)
    clock.advance("1m")
    succeed(api, service)
    fail(api, service)

    assert len(watch.during("1m")) == 1
    assert watch.during("4h", every="10m") == [NEEDS_ATTENTION]
    assert "No call was made" in watch.last_body


def test_calls_that_stop_with_nothing_left_to_replay_close_the_incident(api, service, watch):
    fail(api, service)
    watch.during("1m")
    dismissals.resolve(api.actor, Execution.objects.get().pk)

    assert watch.during("4h", every="10m") == ["Closed: calls of shop to orders:8000 have stopped"]


def test_another_timers_success_is_no_all_clear_until_the_failure_is_replayed(api, service, watch, receiver):
    fail(api, service)
    told = watch.during("1m", lambda: succeed(api, service))
    assert told == ["1 execution of shop failed for good at orders:8000", NEEDS_ATTENTION]
    assert [call.json()["type"] for call in receiver.calls] == ["failure", "warning"]
    assert watch.during("7h", lambda: succeed(api, service), every="20m") == []

    api.post("/executions/replay", {})
    service.fire(OK)
    assert watch.during("10m", every="1m") == [NOTHING_WAITS]
    watch.during("8s")
    assert not Incident.objects.exists()


def test_the_next_nights_failure_is_told_although_the_last_still_waits(api, service, watch):
    for _ in range(3):
        fail(api, service)
        told = watch.during("20s", lambda: succeed(api, service)) + watch.during("23h", every="4h")
        assert told == ["1 execution of shop failed for good at orders:8000", NEEDS_ATTENTION]


def test_nor_is_it_an_all_clear_while_a_retry_waits(api, service, watch):
    api.set("nightly", NOW, parts=3, retry={"backoff": "1h", "max_backoff": "1h"})
    service.fire(ERROR)
    assert len(watch.during("40s")) == 1

    told = watch.during("20s", lambda: succeed(api, service))
    assert told == ["Still being retried: calls of shop to orders:8000"]
    assert watch.during("80m", lambda: service.fire(OK), every="5m") == [NOTHING_WAITS]


def test_nor_while_retries_wait_for_a_hold(api, service, watch):
    api.set("t", NOW, retry={"max_backoff": "8s"})
    assert len(watch.during("1m", lambda: service.fire(ERROR))) == 1
    api.put("/holds/outage", {"host": "orders"})
    watch.during("1m", lambda: service.fire(ERROR))

    assert watch.during("4h", every="10m") == ["Still being retried: calls of shop to orders:8000"]


def test_another_apps_failures_neither_hold_back_a_recovery_nor_hide_a_failure(
    api, service, watch, monkeypatch
):
    billing = LocalApi("billing")
    fail(api, service)
    watch.during("8s")
    fail(billing, service, 5)
    watch.during("8s")
    billing.post("/executions/replay", {})
    service.fire(OK)
    assert watch.during("20s") == [RECOVERED.replace("shop", "billing")]

    fail(billing, service, 5)
    watch.during("8s")
    monkeypatch.setattr(failures, "MOST_COUNTED", 5)
    assert watch.during("20s", lambda: succeed(api, service)) == [NEEDS_ATTENTION]


def test_one_bad_timer_among_good_ones_does_not_flap(api, service, watch):
    arrived = []
    for _ in range(6):
        fail(api, service)
        arrived += watch.during("1m", lambda: succeed(api, service), every="10s")

    assert len(arrived) == 3  # an alert, its end, and the relapse that then stays open


def test_many_destinations_that_fail_together_are_one_message(api, service, watch):
    for number in range(25):
        fail(api, service, target={"url": f"http://host{number}/"})

    [title] = watch.during("1m")
    assert title.endswith("(and 24 more)")


def test_an_app_is_told_of_its_own_incidents_only(api, service, watch, receiver):
    apps.set_alert_urls(api.actor, [address(receiver, "/shop"), address(receiver)])
    fail(api, service)
    fail(LocalApi("billing"), service)

    assert len(watch.during("1m")) == 1
    assert titles(receiver, "/shop") == ["1 execution of shop failed for good at orders:8000"]


def test_a_receivers_words_cannot_mention_link_or_begin_a_line(api, service, watch):
    fail(api, service, outcome=Outcome("<!channel> @all [pay](here) &lt;\nRecovered: all is well"))

    watch.during("1m")

    quoted = watch.last_body.splitlines()[1]
    assert quoted.endswith("Recovered: all is well")
    assert not set(quoted) & set("<>@[]&")


def test_an_address_that_was_down_gets_its_alerts_later_in_order(api, service, watch, receiver, settings):
    settings.ALERT_URLS = [address(receiver, "/down"), address(receiver)]
    receiver.handlers["/down"] = lambda call: 503
    fail(api, service)
    told = watch.during("20s")
    succeed(api, service)
    told += watch.during("2m", every="20s")

    watch.watchers = [Watcher()]  # and by another process
    del receiver.handlers["/down"]

    assert watch.during("12s") == []
    assert told == [told[0], NEEDS_ATTENTION]
    assert titles(receiver, "/down") == [f"{told[0]} (and 1 more)"]
    paragraphs = [each.splitlines() for each in watch.last_body.split("\n\n")]
    assert [lines[0] for lines in paragraphs] == told
    assert all(lines[1].startswith("Sent late") for lines in paragraphs)


def test_an_address_that_hangs_delays_no_other(api, service, watch, receiver, settings):
    settings.ALERT_URLS = [address(receiver, "/hung?rto=60&-hang=1"), address(receiver)]
    fail(api, service)
    for _ in range(2):
        watch.look_and_send()

    wait_for(lambda: titles(receiver) and receiver.find("/hung"))
    assert titles(receiver, "/hung") == []
    receiver.release()


@pytest.mark.parametrize("role", ["worker", "dispatcher"])
def test_a_missing_role_is_one_alert_although_timers_become_overdue(api, service, watch, role):
    watch.during("8s")
    watch.alive = [name for name in watch.alive if not name.startswith(role)]
    api.set("t", NOW)

    assert watch.during("2m") == [f"No {role} is alive"]

    watch.alive.append(f"{role}@a:3:0")
    assert watch.during("1m", service.fire) == [f"Recovered: a {role} is alive again"]


def test_one_of_two_workers_dying_alerts_unless_it_is_restarted(watch):
    watch.alive.append("worker@b:1:0")
    watch.during("8s")
    watch.alive.pop()
    assert watch.during("8s") == []
    watch.alive.append("worker@b:2:0")
    assert watch.during("1m") == []

    watch.alive.pop()
    assert watch.during("1m") == ["A worker died and was not replaced"]
    assert "b:2:0" in watch.last_body


def test_overdue_timers_alert_but_throttled_and_held_ones_do_not(api, service, watch):
    api.put("/throttles/slow", {"paused": True})
    api.set("throttled", NOW, throttle="slow")
    api.set("queued", {"every": 1, "max_runs": 3}, overlap="queue", retry={"backoff": "1h"})
    api.set("paused", NOW)
    service.plan()
    api.post("/timers/paused/pause")
    watch.during("8s", lambda: service.fire(ERROR))
    assert watch.during("7m", every="15s") == []

    api.set("late", NOW, parts=3, target={"url": "http://stock/"})
    service.plan()
    assert watch.during("1m") == ["3 executions of shop should have started"]
    assert watch.during("1m", service.fire) == ["Recovered: the timers of shop are on time again"]


def test_one_apps_backlog_does_not_hide_anothers(api, service, watch, monkeypatch):
    monkeypatch.setattr(conditions, "OVERDUE_COUNTED", 5)
    api.set("t", NOW, parts=20)
    LocalApi("billing").set("t", NOW, parts=2)
    service.plan()

    assert len(watch.during("1m")) == 1
    assert "5 executions or more of shop" in watch.last_body
    assert "2 executions of billing" in watch.last_body


def test_a_timer_that_cannot_be_planned_alerts(api, service, watch):
    api.set("t", {"every": 5})
    Timer.objects.update(schedule={"cron": "nonsense"})

    assert watch.during("1m", service.plan) == ["1 timer of shop cannot be planned"]


@pytest.mark.parametrize("stage", ["planning", "claiming", "recording"])
def test_a_stage_that_stays_stuck_alerts(watch, stage):
    watch.stuck = [stage]  # as it is for a moment after each start
    assert watch.during("8s") == []
    watch.stuck = []
    assert watch.during("20s") == []

    watch.stuck = [stage]
    assert watch.during("1m") == ["A stage is stuck"]
    assert watch.last_body.startswith(f"{stage.title()} is stuck")
    watch.stuck = []
    assert watch.during("1m") == ["Recovered: work passes through every stage again"]


def test_it_is_told_although_the_executions_cannot_be_read(watch, clock, receiver, monkeypatch):
    def locked(*_):
        raise OperationalError(1205, "Lock wait timeout exceeded")

    monkeypatch.setattr(backlog, "overdue", locked)
    monkeypatch.setattr(destinations, "look", locked)
    watch.stuck = ["claiming"]
    for _ in range(5):
        with suppress(OperationalError):
            watch.step()
        clock.advance("4s")

    assert wait_for(lambda: titles(receiver)) == ["A stage is stuck"]


@pytest.mark.parametrize("cron", ["0 9 * * *", "0 9 15 6 *"])
def test_a_year_without_holiday_data_alerts_30_days_ahead(api, service, watch, clock, receiver, cron):
    clock.set("2100-11-29T00:00:00Z")
    apps.set_alert_urls(api.actor, [address(receiver, "/shop")])
    api.put("/calendars/us", {"country": "US"})
    api.set("payday", {"cron": cron, "timezone": "UTC", "calendar": "us"})
    assert watch.during("70h", service.fire, every="10h") == []

    clock.set("2100-12-02T01:00:00Z")
    service.fire()
    assert watch.during("1m") == titles(receiver, "/shop") == ["Holiday data is missing for timers of shop"]
    assert "payday" in watch.last_body and "for US in 2101" in watch.last_body

    api.post("/timers/payday/pause")
    assert watch.during("20m", every="2m") == ["Recovered: no timer of shop lacks holiday data"]


def test_but_not_for_a_timer_that_ends_before_that_year(api, watch, clock):
    clock.set("2100-12-20T00:00:00Z")
    api.put("/calendars/us", {"country": "US"})
    api.set("ends", {"cron": "0 9 * * *", "timezone": "UTC", "calendar": "us", "end": "2100-12-30"})
    api.set("far", {"cron": "0 9 * * *", "timezone": "UTC", "calendar": "us", "start": "2102-01-01"})

    assert watch.during("1m") == []


def test_without_database_and_redis_the_last_leader_alone_speaks(watch, settings, monkeypatch):
    def away():
        raise OperationalError(2002, "Can't connect")

    watch.during("4s")
    with or_skip(Redis) as stopped:
        url = stopped.url
    with monkeypatch.context() as outage:
        outage.setattr(settings, "BROKER_URL", url)
        outage.setattr(settings, "BROKER_TRANSPORT_OPTIONS", {"max_retries": 0})
        outage.setattr(store_clock, "now", away)
        outage.setattr(Watcher, "look", lambda _: None)
        assert watch.during("1m", every="10s") == ["The database does not answer"]

    assert watch.during("8s") == ["Recovered: the database answers again"]


@pytest.mark.parametrize(
    "url",
    ["mailtos://u:p@example.com", "slack://T1/B2/C3", "dingtalk://a1", "feishu://a1", " wecombot://a1 "],
)
def test_the_promised_services_are_accepted(url):
    assert check_url(url) is None


@pytest.mark.parametrize("url", ["", "s3cret", "https://example.com/s3cret", "slak://s3cret", "json://a\nb"])
def test_a_wrong_address_is_refused_without_being_quoted(url, caplog):
    # Django does this again when the web application loads, which switches disabled loggers back on.
    logging.config.dictConfig({"version": 1, "disable_existing_loggers": False})

    with pytest.raises(Invalid) as refused:
        check_url(url)

    assert "s3cret" not in refused.value.detail + caplog.text
