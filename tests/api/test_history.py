"""What was sent and why: requests, origins, the record of a pause, and the audit log."""

import pytest

from tests.api.support import refusal
from tests.stepping import ERROR, OK, URL, LocalApi
from timers.models import FollowUpRun, FormerEndpoint, FormerTarget
from timers.store.housekeeping import retention
from timers.targets import MASK, Outcome, Tried

NOW, MANUAL, HOURLY, ONCE = {"after": 0}, {"manual": True}, {"cron": "0 * * * *"}, {"max_attempts": 1}
DAY = 24 * 3600 * 1000


def detail(api, query=""):
    return api.get(f"/executions/{api.executions(query)[-1]['id']}").json()


def sent(api, field, query=""):
    return [each["request"][field] for each in detail(api, query)["attempts"]]


def pay(api, amount, schedule=NOW):
    api.set("pay", schedule, target={"url": URL, "json": {"amount": amount}})


def change(api, **target):
    assert api.patch("/timers/pay", {"target": {"url": URL, **target}}).status_code == 200


def test_each_attempt_keeps_what_it_sent_through_edits_and_a_delete(api, service):
    secret = {"url": "http://me:hunter22@orders/pay", "headers": {"X-Key": "hunter22"}}
    api.set("pay", NOW, target={**secret, "method": "PUT", "json": {"名": 100}})
    service.fire(ERROR)
    change(api, body="250")
    service.clock.advance("1m")
    service.plan()
    under_way = service.claim()
    change(api, body="300")
    service.record(under_way, ERROR)
    service.clock.advance("1m")
    service.fire(OK)
    change(api, body="never sent")
    api.delete("/timers/pay")

    shown = detail(api)
    assert sent(api, "body") == ['{"名":100}', "250", "300"]
    assert shown["attempts"][0]["request"] == {
        "method": "PUT",
        "url": f"http://me:{MASK}@orders/pay",
        "headers": {"X-Key": MASK},
        "body": '{"名":100}',
    }
    assert api.get(f"/executions/{shown['id']}/attempts").json()["results"] == shown["attempts"]
    assert "hunter22" not in str(list(FormerTarget.objects.values()))


def test_a_timer_that_has_sent_nothing_keeps_no_former_target(api, service):
    for amount in range(3):
        pay(api, amount, {"after": "1h"})
    assert not FormerTarget.objects.exists()


def test_a_run_shows_its_own_body(api, service):
    pay(api, 100, MANUAL)
    api.post("/timers/pay/run", {"json": [7]})
    service.fire()
    assert (detail(api)["origin"], sent(api, "body")) == ("run", ["[7]"])


def test_of_several_urls_it_is_the_last_that_was_called(api, service):
    api.set("pay", NOW, target={"urls": ["http://a/x", "http://b/x"]})
    tried = Tried("a", "http://a/x", None, "Refused."), Tried("b", "http://b/x", 200, "")
    service.fire(Outcome("", 200, tried=tried))
    assert sent(api, "url") == ["http://b/x"]


def test_an_endpoint_is_shown_as_it_was(api, service):
    api.put("/endpoints/orders", {"url": "http://old/v1", "headers": {"X-Key": "hunter22"}})
    api.set("pay", NOW, target={"endpoint": "orders", "path": "/pay"})
    service.fire(ERROR)
    service.clock.advance("1m")
    api.put("/endpoints/orders", {"url": "http://new"})
    service.fire()
    service.clock.advance("1m")
    api.delete("/timers/pay")
    assert api.delete("/endpoints/orders").status_code == 204

    assert sent(api, "url") == ["http://old/v1/pay", "http://new/pay"]
    assert sent(api, "headers") == [{"X-Key": MASK}, {}]
    retention.purge(service.clock.now + 2 * DAY, 7 * DAY)
    assert FormerEndpoint.objects.count() == 2
    retention.purge(service.clock.now + 8 * DAY, 7 * DAY)
    assert not FormerEndpoint.objects.exists()


def test_a_former_target_lasts_as_long_as_an_execution_that_may_have_sent_it(api, service):
    pay(api, 100, {"every": "5d"})
    service.clock.advance("5d")
    service.fire()
    change(api, json=250)
    service.clock.advance("5d")
    service.fire()
    retention.purge(service.clock.now, 7 * DAY)
    assert FormerTarget.objects.count() == 1
    retention.purge(service.clock.now + 3 * DAY, 7 * DAY)
    assert (FormerTarget.objects.count(), sent(api, "body")) == (0, ["250"])


def test_large_requests_count_towards_the_size_of_a_reply(api, service):
    api.set("pay", NOW, target={"url": URL, "body": "x" * 250_000}, retry={"max_backoff": 1})
    for _ in range(25):
        service.fire(ERROR)
        service.clock.advance(2)
    shown = detail(api)
    assert (shown["attempt_count"], len(shown["attempts"])) == (25, 17)


def test_follow_ups_link_both_ways(api, service):
    api.set("alarm", MANUAL, parts=2)
    api.set("pay", NOW, retry=ONCE, on_failure="alarm")
    service.fire(ERROR)
    service.fire()

    cause, followers = detail(api, "timer=pay"), api.executions("timer=alarm")
    assert (cause["origin"], cause["caused_by"]) == ("schedule", None)
    assert cause["followed_by"] == [each["id"] for each in followers]
    assert [(each["origin"], each["caused_by"]) for each in followers] == [("follow_up", cause["id"])] * 2
    assert cause["id"] in sent(api, "body", "timer=alarm")[0]
    retention.purge(service.clock.now + 30 * DAY, DAY)
    assert not FollowUpRun.objects.exists()


def test_executions_are_found_and_replayed_by_label_and_prefix(api, service):
    api.set("pay-1", NOW, labels={"team": "a"}, retry=ONCE)
    api.set("pay-2", NOW, labels={"team": "b"}, retry=ONCE)
    service.fire(ERROR)
    api.set("report", {"after": 5}, labels={"team": "a"})
    service.plan()

    def found(query):
        return sorted(each["timer"] for each in api.executions(query))

    assert found("label=team:a") == ["pay-1", "report"]
    assert found("prefix=pay") == ["pay-1", "pay-2"]
    assert found("prefix=pay&label=team:b") == ["pay-2"]
    assert refusal(api.get("/executions?label=team"))[0] == "label"
    for field, unset in [("prefix", ""), ("label", [])]:  # or every failure would be sent again
        assert refusal(api.post("/executions/replay", {field: unset}))[0] == field
    assert api.post("/executions/replay", {"label": ["team:a"]}).json() == {"count": 1}
    assert [each.name for each in service.fire()] == ["pay-1"]


@pytest.mark.parametrize(
    ("length", "reasons"),
    [
        ("30m", []),
        ("90m", ["1 due time, at 2027-01-01T01:00:00.000Z."]),
        ("400d", ["9600 due times, from 2027-01-01T01:00:00.000Z to 2028-02-05T00:00:00.000Z."]),
    ],
)
def test_a_pause_leaves_one_record_of_what_it_passed_over(api, service, length, reasons):
    api.set("report", HOURLY, parts=3)
    api.post("/timers/report/pause")
    service.clock.advance(length)
    for _ in range(2):
        api.post("/timers/report/resume")
    found = [(each["state"], each["reason"]) for each in api.executions()]
    assert found == [("skipped", f"A pause passed over {each}") for each in reasons]


def test_the_record_of_a_pause_supersedes_nothing_that_the_pause_held(api, service):
    api.set("report", HOURLY, catch_up="latest")
    service.clock.advance("1h")
    api.post("/timers/report/pause")
    service.clock.advance("150m")
    api.post("/timers/report/resume")
    service.fire()
    assert api.states() == ["succeeded", "skipped"]


def test_the_record_of_a_pause_leaves_alone_what_was_backfilled_meanwhile(api, service):
    api.set("report", HOURLY, paused=True)
    service.clock.advance("150m")
    api.post("/timers/report/backfill", {"start": "2027-01-01T01:00:00Z", "end": "2027-01-01T01:00:00Z"})
    api.post("/timers/report/resume")
    assert api.states() == ["pending", "skipped"]


def entries(api, query=""):
    page, found = {"next": f"/audit?limit=2&{query}"}, []
    while page["next"]:
        page = api.get(page["next"]).json()
        found += [f"{each['action']} {each['subject']}" for each in page["results"]]
    return found


def test_the_audit_log_is_the_apps_own_and_has_the_consoles_filters(api, clock):
    LocalApi("other").set("report", HOURLY)
    clock.advance("1h")
    api.set("report", HOURLY)
    api.post("/timers/report/pause")
    api.set("order-7", {"after": "1h"})
    clock.advance("1h")
    api.delete("/timers/report")

    of_report = ["timer.delete report", "timer.pause report", "timer.create report"]
    assert entries(api, "action=timer") == entries(api, "subject=report") == of_report
    assert entries(api, "subject=or&action=create") == ["timer.create report", "timer.create order-7"]
    assert entries(api, "since=2027-01-01T01:30:00Z") == of_report[:1]
    assert entries(api, "show=one_shots") == entries(api, "subject=order-7") == ["timer.create order-7"]
    assert entries(api, "actor=nobody") == []
    assert refusal(api.get("/audit?cursor=YQ"))[0] == "cursor"


def test_the_record_of_a_pause_cannot_be_retried_in_place_of_its_parts(api, service):
    api.set("wide", {"every": "1h"}, parts=4, paused=True)
    service.clock.advance("2h")
    api.post("/timers/wide/resume")
    (record,) = api.executions()

    assert api.post(f"/executions/{record['id']}/retry").status_code == 409
