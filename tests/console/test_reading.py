import re
from pathlib import Path
from urllib.parse import urlencode

import pytest
from django.conf import settings
from django.utils import translation

import monitoring
import timers
from tests.api.test_lists import pages as api_pages
from tests.console.support import Person, timer_page, words
from tests.stepping import ERROR, LocalApi
from timers import timing
from timers.admin.middleware import BROWSER_ZONE
from timers.store.queries import counting, pages
from timers.targets import Outcome

MARKUP = "<img src=x onerror=alert(1)>"


def every_page(person, path, key="rows", **query):
    found = []
    while True:
        context = person.get(path, **query).context
        found += context[key]
        if not context["next_cursor"]:
            return found
        query["cursor"] = context["next_cursor"]


@pytest.fixture(params=[1000, 0], ids=["in time", "cut short"])
def small_windows(request, monkeypatch):
    monkeypatch.setattr(pages, "WINDOW", 25)
    monkeypatch.setattr(pages, "SEARCH_SECONDS", request.param)


def test_paging_finds_what_the_api_finds(api, service, superuser, small_windows):
    other = LocalApi("billing")
    for app, count in ((api, 70), (other, 10)):
        put = [
            {"name": f"{app.app.name}-{n}", "schedule": {"after": n % 3 * 3600}, "paused": n % 7 == 0}
            | {"target": {"url": f"http://host{n % 2}:80/"}, "labels": {"k": str(n % 2)}}
            | {"retry": {"max_attempts": 1}}
            for n in range(count)
        ]
        app.post("/batch", {"put": put})
    service.fire(ERROR)
    api.post("/timers/shop-1/run")

    def by_api(path, field, query):
        first = f"/{path}?{urlencode({**query, 'limit': 1000})}"
        return sorted(each[field] for app in (api, other) for page in api_pages(app, first) for each in page)

    def names(**query):
        return [row["timer"].name for row in every_page(superuser, "timers/timer/", **query)]

    for query in (
        {},
        {"label": "k:1", "state": "active"},
        *({"state": s} for s in ("active", "paused", "finished")),
    ):
        assert sorted(names(**query)) == by_api("timers", "name", query) != []
    assert names(q="shop-69") == names(q="OP-69") == ["shop-69"]
    api.delete("/timers/shop-69")
    assert (names(q="shop-69"), names(q="shop-69", state="deleted")) == ([], ["shop-69"])

    for query in ({}, {"state": "failed", "host": "host1"}, {"state": "pending"}, {"timer": "shop-3"}):
        found = [row["execution"].pk for row in every_page(superuser, "timers/execution/", **query)]
        assert found[::-1] == by_api("executions", "id", query) != []
    assert len(every_page(superuser, "timers/auditentry/", "entries", show="one_shots")) == 81
    found = every_page(superuser, "timers/auditentry/", "entries", subject="shop-69")
    assert [(entry.action, entry.actor, entry.detail) for entry, *_ in found] == [
        ("timer.delete", f"key {api.key[:11]}", "already_fired"),
        ("timer.create", f"key {api.key[:11]}", ""),
    ]


@pytest.mark.parametrize(
    ("path", "query", "cause"),
    [
        ("timers/timer/", {"label": "team"}, "key:value"),
        ("timers/timer/", {"app": "999"}, "valid choice"),
        ("timers/execution/", {"since": "yesterday"}, "not an instant"),
        ("timers/execution/replay/", {"until": "2027-02-30"}, "no date"),
        ("timers/execution/", {"host": "订单", "timer": "订单😀"}, "No executions found"),
        ("timers/auditentry/", {"action": "删除", "actor": "😀"}, "No changes found"),
        ("timers/timer/", {"cursor": "0:x"}, "Not found"),
    ],
)
def test_a_wrong_filter_names_its_cause(operator, path, query, cause):
    assert cause in words(operator.get(path, **query))


def test_a_timers_page_says_why_it_did_not_fire(api, service, operator):
    api.put("/throttles/bank", {"paused": True})
    api.set("held", {"after": 0}, throttle="bank")
    api.set("late", {"every": "1h", "max_runs": 3}, expires_after="1m")
    service.fire_at("2027-01-01T01:59:55Z")

    late = operator.get(timer_page("late"))
    assert "Skipped Expired" in words(late) and "No worker is alive." in words(late)
    assert [timing.format_instant(due)[11:16] for due in late.context["next_runs"]] == ["02:00", "03:00"]
    assert "Held by the throttle 'bank', which is paused." in words(operator.get(timer_page("held")))


def test_names_labels_and_responses_stay_text(api, service, operator):
    api.set(MARKUP, {"after": 0}, labels={MARKUP: MARKUP}, parts=[MARKUP])
    (ticket,) = service.fire(Outcome(MARKUP, 500, MARKUP))
    page = timer_page(MARKUP)

    for path in (
        page,
        f"{page}change/",
        "timers/timer/",
        f"timers/execution/{ticket.id}/",
        "timers/auditentry/?show=one_shots",
    ):
        shown = operator.get(path)
        assert MARKUP not in shown.text and "&amp;lt;" not in shown.text and MARKUP in words(shown)


def test_the_dashboard_counts_only_the_viewers_apps(api, service, monkeypatch):
    for app in (api, LocalApi("billing")):
        app.set("fails", {"after": 0}, retry={"max_attempts": 1})
        app.set("retries", {"after": 0}, retry={"backoff": "1h"})
        app.set("soon", {"after": "30m"})
        app.set("tomorrow", {"after": "1d"})
    service.fire(ERROR)
    api.post("/timers/soon/run")
    service.fire()
    api.post("/timers/soon/run")
    viewer = Person("vera", "viewer", api.app)

    page = viewer.get("")

    shown, backlog = page.context, page.context["backlog"]
    assert [str(each) for each in (shown["failed"], shown["coming"], backlog.due, backlog.later)] == ["1"] * 4
    assert (shown["succeeded"], shown["lateness"].bound) == (1, 5)
    assert "orders:8000 shop 2 / 3" in words(page)
    assert "Timers cannot fire." in words(page)
    assert "shop 1 0 0ms 1 0 0 3 ≤ 5ms" in words(page) and "billing" not in page.text
    monkeypatch.setattr(counting, "MOST_COUNTED", 1)
    assert str(viewer.get("").context["backlog"].due) == "1+"


def test_the_dashboard_lists_the_heaviest_apps_first_and_the_rest_on_request(api, clock, service, superuser):
    for size in range(1, 11):
        LocalApi(f"app-{size}").set("t", {"after": 0}, parts=size)
    service.plan()
    clock.advance("90s")

    def listed(**query):
        return [app.name for app, _ in superuser.get("", **query).context["loads"]]

    assert listed() == [f"app-{size}" for size in range(10, 2, -1)]
    assert listed(apps="all") == [f"app-{size}" for size in range(10, 0, -1)]
    assert "Show 2 more" in (shown := words(superuser.get(""))) and "app-10 10 0 1m30s 0 0 0 0 –" in shown


def test_times_are_shown_and_read_in_the_viewers_zone(api, service, operator):
    api.set("t", {"after": 0})
    service.fire()
    operator.client.cookies[BROWSER_ZONE] = "Asia%2FShanghai"

    assert "2027-01-01 08:00:00 +08:00" in words(operator.get("timers/execution/", since="2027-01-01 08:00"))
    operator.submit("preferences/", {"zone": "america/chicago"})
    assert "2026-12-31 18:00:00 -06:00" in words(operator.get("timers/execution/", until="2026-12-31"))


def test_the_consoles_language_does_not_reach_the_api(api, operator):
    api.set("t", {"every": "1h"})
    operator.submit("preferences/", {"language": "zh-hans"})
    assert "每1小时" in words(operator.get("timers/timer/"))
    operator.submit(timer_page("t") + "change/", {"retry-max_attempts": "10001"})

    api.client.cookies[settings.LANGUAGE_COOKIE_NAME] = "zh-hans"
    assert "Ensure this value" in api.patch("/timers/t", {"retry": {"max_attempts": 10001}}).text


def test_every_text_has_its_chinese():
    patterns = (
        r'\b_\(\s*"([^"]+)"',
        r"translate [\"'](.+?)[\"'] %}",
        r"{% blocktranslate[^}]*}(.+?){% endblock",
    )
    texts = {
        re.sub(r"{{ (\w+) }}", r"%(\1)s", text)
        for root in (Path(timers.__file__).parent / "admin", Path(monitoring.__file__).parent)
        for path in (*root.rglob("*.py"), *root.rglob("*.html"))
        for pattern in patterns
        for text in re.findall(pattern, re.sub(r'"\n\s+"', "", path.read_text()))
    }
    with translation.override("zh-hans"):
        assert len(texts) > 200
        assert {text for text in texts if translation.gettext(text) == text} == {"URL"}
