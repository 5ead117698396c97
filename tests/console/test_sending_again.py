"""The dashboard's rows, figures and buttons mean exactly what they show."""

import html
import re

import pytest
from django.conf import settings

from tests.console.support import controls, filled, press, timer_page, words
from tests.console.test_incident import EXECUTIONS, ONCE, PATIENT, REPLAY, each_second
from tests.monitoring.conftest import watch  # noqa: F401
from tests.stepping import ERROR, URL
from timers.store.accounts import brokers


def follow(person, page, pattern):
    """The first link whose address matches."""
    links = map(html.unescape, re.findall(r'href="([^"]+)"', page.text))
    return person.client.get(next(link for link in links if re.search(pattern, link)))


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ("orders", "plain"),
        ("orders%3A81", "port"),
        ("endpoint%3AOrders", "named"),
        ("broker%3AMail", "queued"),
    ],
)
def test_a_rows_replay_sends_that_row_alone(api, service, operator, row, name):
    api.put("/endpoints/Orders", {"url": "http://orders/"})
    brokers.set_broker("Mail", "redis://broker.invalid/0", [api.app], "a test")
    targets = {"plain": {"url": "http://orders/"}, "port": {"url": "http://orders:81/"}}
    targets |= {"named": {"endpoint": "Orders"}}
    targets |= {"queued": {"type": "queue", "broker": "Mail", "queue": "q", "body": "x"}}
    for each, target in targets.items():
        api.set(each, {"after": 0}, retry=ONCE, target=target)
    service.fire(ERROR)

    press(operator, follow(operator, operator.get(""), f"replay/.*host={row}&"), "")

    assert [ticket.name for ticket in service.fire()] == [name]


def test_a_replay_waits_for_a_paused_throttle_says_so_and_keeps_its_rate(api, service, clock, operator):
    api.put("/throttles/gate", {})
    api.set("refunds", {"after": 0}, retry=ONCE, parts=20, throttle="gate")
    service.fire(ERROR)
    api.put("/throttles/gate", {"paused": True})

    press(operator, operator.get(REPLAY), "", {"per_second": "4"})
    assert sum(each_second(service, clock, 7)) == 0
    assert "waits for the throttle “gate”" in words(operator.get(""))

    api.put("/throttles/gate", {"paused": False})
    counts = each_second(service, clock, 8)
    assert (sum(counts), max(counts)) == (20, 4)


def test_a_stopped_replay_continues_at_its_rate_and_is_one_line_of_the_log(api, service, clock, operator):
    api.set("refunds", {"after": 0}, retry=ONCE, parts=12)
    service.fire(ERROR)
    page = press(operator, operator.get(REPLAY, host="orders:8000"), "", {"per_second": "2"})
    sent = sum(each_second(service, clock, 2))
    logged = [row.entry for row in operator.get("timers/auditentry/", action="replay").context["entries"]]
    assert [entry.detail for entry in logged] == ["failures: 12, at the host orders:8000, 2 a second"]
    stopped = press(operator, page, "")
    sent += sum(each_second(service, clock, 2))

    assert "Continue" not in words(press(operator, stopped, ""))

    counts = each_second(service, clock, 6)
    assert (sent + sum(counts), max(counts)) == (12, 2)
    operator.client.cookies[settings.LANGUAGE_COOKIE_NAME] = "zh-hans"
    assert "每秒 2 次" in words(operator.get("timers/auditentry/"))


def test_send_now_names_the_pause_that_holds_a_retry(api, service, clock, operator):
    api.set("t", {"after": 0}, retry=PATIENT)
    (waiting,) = service.fire(ERROR)
    api.post("/timers/t/pause")
    clock.advance("2h")
    service.fire()

    assert "Of paused timers: 1." in words(operator.get(REPLAY, state="retrying"))
    question = press(operator, operator.get(f"{EXECUTIONS}{waiting.id}/"), "retry")
    assert "waits for Resume" in words(press(operator, question, "confirmed"))


def test_the_backlogs_figures_agree_with_their_lists(api, service, operator):
    api.set("retried", {"after": 0}, retry=PATIENT, parts=5)
    service.fire(ERROR)
    api.set("late", {"after": 0}, parts=2)
    service.plan()

    page = operator.get("")
    link = re.search(r'href="([^"]+)">Due, not started<strong>2<', page.text)[1]

    assert [row["timer"] for row in operator.client.get(link).context["rows"]] == ["late"] * 2
    assert len(follow(operator, page, "state=later").context["rows"]) == 5


def test_failing_since_is_the_time_of_this_outage(api, service, clock, operator, watch):  # noqa: F811
    for name, outcomes in (("old", [ERROR]), ("good", []), ("new", [ERROR])):
        began = clock.now
        api.set(name, {"after": 0}, retry=ONCE)
        service.fire(*outcomes)
        watch.during("40s")

    (row,) = operator.get("").context["troubles"]
    assert (row["trouble"].failed.number, row["story"].since) == (2, began)


def test_a_colleagues_backfill_stops_only_the_same_times(api, service, clock, operator):
    api.set("t", {"cron": "0 10 * * *"})
    page = operator.get(timer_page("t") + "backfill/")
    clock.advance("1s")
    api.post("/timers/t/backfill", {"start": "2026-12-01", "end": "2026-12-03"})

    def count(start, end):
        return operator.client.post(*filled(page, "", {"start": start, "end": end}), follow=True)

    assert "Due times backfilled: 2." in words(
        press(operator, count("2026-12-10", "2026-12-11"), "confirmed")
    )
    refused = count("2026-12-03", "2026-12-05")
    assert "Nothing was run" in words(refused) and controls(refused)["end"] == "2026-12-05"


@pytest.mark.parametrize("damaged", ["Bearer ********", "*******", "********x"])
def test_what_is_left_of_a_mask_replaces_no_secret(api, operator, superuser, damaged):
    api.set("t", {"every": "1h"}, target={"url": URL, "headers": {"Authorization": "Bearer s3cret"}})
    password = damaged.removeprefix("Bearer ") + "*" * damaged.startswith("Bearer")
    oauth2 = {"token_url": "https://login/", "client_id": "x", "client_secret": damaged}

    answers = [
        api.patch("/timers/t", {"target": {"url": URL, "headers": {"Authorization": damaged}}}),
        api.patch("/timers/t", {"target": {"url": f"http://me:{password}@orders/"}}),
        api.put("/endpoints/e", {"url": "https://orders/", "oauth2": oauth2}),
        operator.submit(timer_page("t") + "change/", {"target-http-headers": f"Authorization: {damaged}"}),
        superuser.submit("timers/broker/add/", {"name": "b", "url": f"redis://:{password}@broker.invalid/0"}),
    ]

    assert ["by itself keeps the stored value" in each.text for each in answers] == [True] * 5
