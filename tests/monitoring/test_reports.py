"""/metrics, `xtimer status` and the logs."""

import io
import json
import logging
import sys

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from prometheus_client.parser import text_string_to_metric_families

from monitoring import logs
from tests.monitoring.conftest import address, titles
from tests.stepping import ERROR, LocalApi
from timers.models import Timer
from timers.store import heartbeats
from xtimer_project import environment

NOW = {"after": 0}
FORGED = "a\n2027-01-01T00:00:00.000Z ERROR forged\r\x1b[2J\u2028\x85订单"


@pytest.fixture
def scrape(client, settings):
    settings.METRICS_TOKEN = "t0ken"

    def scrape():
        text = client.get("/metrics", headers={"Authorization": "Bearer t0ken"}).text
        return {
            (sample.name.removeprefix("xtimer_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }

    return scrape


def status(clock, *flags):
    heartbeats.heartbeat("worker@a:1:0", clock.now)
    heartbeats.heartbeat("dispatcher@a:2:0", clock.now)
    call_command("status", *flags, stdout=(output := io.StringIO()))
    return output.getvalue()


@pytest.mark.parametrize(
    "token, sent, code", [("", "", 403), ("", "Bearer ", 403), ("t0ken", "", 401), ("t0ken", "Bearer é", 401)]
)
def test_the_metrics_are_closed_without_the_token(client, settings, token, sent, code):
    settings.METRICS_TOKEN = token

    assert client.get("/metrics", headers={"Authorization": sent}).status_code == code


def test_the_metrics_count_outcomes_lateness_and_backlog(api, service, clock, scrape):
    api.set("good", NOW, parts=3)
    clock.advance("30ms")
    service.fire()
    api.set("bad", NOW, retry={"max_attempts": 1})
    service.fire(ERROR)
    api.put("/throttles/slow", {"paused": True})
    api.set("throttled", NOW, throttle="slow", parts=5)
    api.set("planned", NOW, parts=2)
    service.plan()
    api.set("unplanned", NOW)
    clock.advance("9s")

    expected = {
        ("executions_total", "shop", "succeeded"): 3,
        ("executions_total", "shop", "failed"): 1,
        ("lateness_seconds_bucket", "shop", "0.025"): 1,
        ("lateness_seconds_bucket", "shop", "0.05"): 4,
        ("lateness_seconds_sum", "shop"): 0.09,
        ("unfinished_executions", "pending"): 7,
        ("throttled_executions",): 5,
        ("overdue_executions", "shop"): 3,
        ("oldest_overdue_seconds", "shop"): 9,
        ("unowned_shards",): 64,
    }
    assert expected.items() <= scrape().items()


def test_only_a_new_app_adds_series(api, service, scrape):
    before = scrape().keys()
    for number in range(5):
        api.set(f"t{number}", NOW, target={"url": f"http://host{number}/"})
    service.fire(ERROR)
    assert scrape().keys() == before

    LocalApi('b"\\} 1')
    assert scrape()["attempts_total", 'b"\\} 1'] == 0


def test_status_shows_shards_backlog_and_timers_that_cannot_be_planned(api, service, clock):
    api.set("late", NOW, parts=2)
    api.set("broken", {"every": 1})
    Timer.objects.filter(name="broken").update(schedule={"cron": "nonsense"})
    service.plan()
    clock.advance("45s")

    shown = status(clock)

    for text in (
        "64 shards",
        "2 pending",
        "Overdue: 2, the oldest by 45s",
        "'broken' of shop cannot be planned",
    ):
        assert text in shown


def test_status_shows_the_backlog_and_the_lateness_of_each_app(api, service, clock):
    billing, mail = LocalApi("billing"), LocalApi("mail")
    LocalApi("idle")
    billing.set("slow", NOW, retry={"max_attempts": 1})
    clock.advance("2m")
    api.set("retried", NOW, parts=2, retry={"backoff": "1h"})
    clock.advance("20ms")
    service.fire(ERROR)
    billing.post("/timers/slow/run")
    service.claim()
    mail.put("/throttles/off", {"paused": True})
    mail.set("throttled", NOW, throttle="off", parts=50)
    billing.set("burst", NOW, parts=3)
    service.plan()
    billing.set("unplanned", NOW)
    clock.advance("3s")

    assert [line.strip() for line in status(clock).splitlines() if line.startswith("  ")] == [
        "billing: 4 due (the oldest for 3s), 1 running; 1 attempt, p99 lateness over 1m",
        "mail: 50 due (50 throttled, the oldest for 3s); 0 attempts",
        "shop: 0 due, 2 due later; 2 attempts, p99 lateness within 25ms",
    ]
    clock.advance("16m")
    assert "lateness" not in status(clock)


def test_status_lists_ten_apps_unless_asked_for_all(db, clock):
    for number in range(12):
        LocalApi(f"app-{number}").set("t", NOW)

    assert (status(clock).count("app-"), status(clock, "--all-apps").count("app-")) == (10, 12)
    assert "and 2 more" in status(clock)


def test_status_fails_when_timers_cannot_fire(db):
    with pytest.raises(CommandError, match="No worker is alive"):
        call_command("status")


def test_status_warns_of_a_year_without_its_official_arrangement(api, clock):
    clock.set("2025-03-03T00:00:00Z")
    api.put("/calendars/cn", {"country": "CN"})
    api.set("known", {"cron": "0 9 * * *", "timezone": "UTC", "calendar": "cn"})
    assert "Warning" not in status(clock)

    api.set("far", {"cron": "0 9 * * *", "timezone": "UTC", "calendar": "cn", "start": "2060-01-01"})
    assert "'cn' of shop: The holiday data has no official arrangement (调休) for CN in 2060" in status(clock)


def test_status_finds_alert_addresses_that_do_not_work(db, clock, settings, receiver):
    settings.ALERT_URLS = [address(receiver), "slak://s3cret"]

    assert "Address 2 of XTIMER_ALERT_URLS" in status(clock)
    with pytest.raises(CommandError, match="Not every address"):
        call_command("status", "--test-alert")
    assert titles(receiver) == ["A test"]


def test_alert_addresses_are_read_as_people_list_them():
    typed = "json://a/x, slack://T/B/C,mailto://u:p@h?to=a@b,c@d\n json://a/x,"

    assert environment.alert_urls(typed) == ["json://a/x", "slack://T/B/C", "mailto://u:p@h?to=a@b,c@d"]


def test_a_wrong_log_format_stops_startup(monkeypatch):
    monkeypatch.setenv("XTIMER_LOG_FORMAT", " JSON ")
    assert environment.one_of("LOG_FORMAT", "text", "json") == "json"

    monkeypatch.setenv("XTIMER_LOG_FORMAT", "yaml")
    with pytest.raises(ImproperlyConfigured, match="one of text, json"):
        environment.one_of("LOG_FORMAT", "text", "json")


@pytest.fixture
def record():
    try:
        raise ValueError(FORGED)
    except ValueError:
        fields = {"msg": "Failed: %s", "args": (FORGED,), "exc_info": sys.exc_info(), "levelname": "INFO"}
        return logging.makeLogRecord({**fields, "app": "shop", "timer": 'x" app="y', "execution": "01ab"})


def test_users_text_cannot_forge_a_log_line_or_field(record):
    first, *traceback = logs.Text().format(record).splitlines()

    assert first.endswith('订单 app="shop" timer="x\\" app=\\"y" execution="01ab"')
    assert first.isprintable()
    assert traceback and all(line.startswith("    ") and line.isprintable() for line in traceback)


def test_a_json_record_is_one_line(record):
    [line] = logs.Json().format(record).splitlines()

    fields = json.loads(line)
    assert (fields["message"], fields["execution"]) == (f"Failed: {FORGED}", "01ab")
    assert "ValueError" in fields["traceback"]
