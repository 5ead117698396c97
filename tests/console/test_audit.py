import html
import re

from tests.console.support import timer_page, words
from tests.stepping import URL
from timers.models import AuditEntry
from timers.store.accounts import apps, brokers
from timers.targets import Outcome

LOG = "timers/auditentry/"


def last_detail():
    return AuditEntry.objects.latest("pk").detail


def found(person, **query):
    return [(row.entry.action, row.entry.subject) for row in person.get(LOG, **query).context["entries"]]


def test_an_edit_says_from_what_to_what_without_secrets(api, operator):
    def target(path, secret):
        return {"url": f"http://user:{secret}@orders/{path}", "headers": {"X-Token": secret}}

    api.set("daily", {"cron": "0 10 * * *"}, target=target("old", "first-s3cret"))
    api.set("daily", {"cron": "0 11 * * *"}, target=target("new", "second-s3cret"), paused=True)

    page = operator.get(LOG, action="timer.update")
    shown = html.unescape(page.text)
    assert 'schedule.cron: "0 10 * * *" → "0 11 * * *"' in shown
    assert re.search(r'target.url: "http://user:\*+@orders/old" → "http://user:\*+@orders/new"', shown)
    assert re.search(r'target.headers.X-Token: "\*+" → "\*+"', shown, re.IGNORECASE)
    assert "s3cret" not in str(list(AuditEntry.objects.values()))
    assert f'href="/admin/{timer_page("daily")}"' in page.text
    assert found(operator, action="timer.pause") == [("timer.pause", "daily")]


def test_long_values_show_where_they_differ_and_many_changes_are_named(api):
    for middle in ("old", "new"):
        api.set("t", {"every": "1h"}, target={"url": URL, "body": "x" * 5000 + middle + "y" * 5000})
    assert re.fullmatch(r"target.body: …x+oldy+… → …x+newy+…", last_detail())

    for value in (1, 2):
        api.set("u", {"every": "1h"}, target={"url": URL, "json": {f"k{n}": value for n in range(900)}})
    assert last_detail().startswith("target.json.k0, target.json.k1") and last_detail().endswith("…")


def test_settings_say_from_what_to_what(api):
    days = [f"2027-03-{day:02}" for day in range(1, 29)]
    for off in (days[:-1], days[1:]):
        api.put("/calendars/days", {"off": off})
    assert last_detail() == 'off: […, "2027-03-01"] → […, "2027-03-28"]'
    for rate in (5, 7):
        api.put("/throttles/pace", {"per_second": rate})
    assert re.fullmatch(r"per_second: 5(.0)? → 7(.0)?", last_detail())
    apps.set_caps(api.actor, 50, None)
    assert last_detail() == "max_timers: null → 50"
    for password, granted in (("first-s3cret", []), ("second-s3cret", [api.app])):
        brokers.set_broker("queue", f"redis://:{password}@broker.invalid/0", granted, "a test")
    assert last_detail().startswith("url: ") and last_detail().endswith(f'apps: [] → ["{api.app.name}"]')
    assert "s3cret" not in last_detail()


def test_the_log_is_searched_by_a_part_of_a_name_and_by_time(api, clock, operator):
    for name in ("Daily-report", "weekly", "daily-digest"):
        clock.advance("3600500ms")
        api.set(name, {"every": "1d"})
        api.set(f"once-{name}", {"after": "9h"})

    def names(**query):
        return [subject for _, subject in found(operator, **query)]

    assert names(subject="daily") == [
        "daily-digest",
        "once-daily-digest",
        "Daily-report",
        "once-Daily-report",
    ]
    assert names(subject="daily", show="one_shots") == ["once-daily-digest", "once-Daily-report"]
    span = {"since": "2027-01-01 01:00", "until": "2027-01-01 01:00:00"}
    assert (names(**span), names(**span, show="one_shots")) == (["Daily-report"], ["once-Daily-report"])
    assert names(since="2027-01-01 02:00") == ["daily-digest", "weekly"]

    api.delete("/timers/weekly")
    assert "Deleted before its next call." in words(operator.get(LOG, subject="weekly"))


def test_a_delete_after_an_unanswered_call_says_that_the_receiver_may_have_acted(api, service, operator):
    api.set("refund", {"after": 0})
    service.fire(Outcome("No answer in time.", may_have_acted=True))

    assert api.delete("/timers/refund").json() == {"outcome": "in_flight"}
    assert "The receiver may have acted" in words(operator.get(LOG, subject="refund"))


def test_an_entry_of_an_endpoint_leads_to_the_endpoints(api, operator):
    api.put("/endpoints/orders", {"url": URL})

    [row] = operator.get(LOG, action="endpoint.set").context["entries"]
    assert row.subject_url == "/admin/timers/endpoint/"
