from urllib.parse import quote

import pytest

from tests.api.support import names, refusal, target, timer
from tests.stepping import ERROR


def pages(api, path):
    while path:
        page = api.get(path).json()
        path = page["next"]
        yield page["results"]


def test_cursors_visit_each_timer_once_while_others_come_and_go(api):
    kept = sorted(f"{start}{n}" for start in ("a", "B", "订", "😀 &") for n in range(3))
    api.post(
        "/batch", {"put": [timer(name=name, labels={"k": "v"}) for name in kept] + [timer(name="other")]}
    )
    seen = []
    for page in pages(api, "/timers?limit=5&label=k:v"):
        seen.append([each["name"] for each in page])
        api.delete(f"/timers/{quote(seen[-1][-1])}")
        api.set(f"0-{len(seen)}", {"after": 60}, labels={"k": "v"})
    assert seen == [kept[:5], kept[5:10], kept[10:]]


def test_timers_are_filtered_by_state_prefix_label_and_source(api, service):
    api.set("a_1", {"after": 0}, labels={"team": "pay", "url": "a:b"})
    api.set("ab", {"every": 3600}, labels={"team": "pay"}, source="file")
    api.set("Ab", {"every": 3600}, labels={"team": "Pay"}, paused=True)
    api.set("a😀", {"every": 3600})
    service.fire()
    for query, expected in {
        "state=finished": ["a_1"],
        "state=Active": ["ab", "a😀"],
        "state=paused": ["Ab"],
        "prefix=a": ["a_1", "ab", "a😀"],
        "prefix=a_": ["a_1"],
        "prefix=%25": [],
        "label=team:pay": ["a_1", "ab"],
        "label=team:pay&label=url:a:b": ["a_1"],
        "label=team:pay&state=active&prefix=a": ["ab"],
        "source=file": ["ab"],
    }.items():
        assert names(api, f"/timers?{query}") == expected, query


def test_timers_are_filtered_by_host_throttle_and_calendar(api):
    api.put("/throttles/sms", {"per_second": 1})
    api.put("/calendars/cn", {"country": "CN"})
    api.set("a", {"cron": "0 9 * * *", "timezone": "UTC", "calendar": "cn"}, throttle="sms")
    api.set("b", {"after": 60}, target={"url": "http://orders/"}, throttle="sms")
    api.set("c", {"after": 60}, target={"url": "http://orders.eu/"})
    for query, expected in {
        "host=+Orders": ["a", "b"],
        "host=orders:8000": ["a"],
        "host=order": [],
        "throttle=sms": ["a", "b"],
        "throttle=SMS": [],
        "calendar=cn&throttle=sms&state=active": ["a"],
    }.items():
        assert names(api, f"/timers?{query}") == expected, query


def test_executions_are_filtered_and_paged_latest_first(api, service):
    api.set("hourly", {"every": "1h"})
    api.set("once", {"after": "30m"}, retry={"max_attempts": 1}, target={"url": "http://bank:81/"})
    service.fire_at("2027-01-01T00:30Z", ERROR)
    service.fire_at("2027-01-01T03:00Z")

    def due(query):
        found = pages(api, f"/executions?limit=2&{query}")
        return [each["scheduled_for"][11:16] for page in found for each in page]

    assert due("") == ["03:00", "02:00", "01:00", "00:30"]
    assert due("timer=once") == due("state=failed") == due("host=BANK") == due("host=bank:81") == ["00:30"]
    assert due("timer=Once") == due("host=ban") == []
    assert due("since=2027-01-01T01:00Z&until=2027-01-01T02:00Z") == ["02:00", "01:00"]
    # Typed into a URL, the + of an offset arrives as a space.
    assert due("since=2027-01-01T11:00:00+08:00") == due("since=2027-01-01 11:00%2B08:00") == ["03:00"]
    [failed] = api.executions("state=failed")
    [attempt] = api.get(f"/executions/{failed['id']}").json()["attempts"]
    assert (attempt["number"], attempt["status_code"], attempt["error"]) == (1, 500, ERROR.error)


def test_replay_obeys_filters_in_the_query_as_in_the_body(api, service):
    for name in "ab":
        api.set(name, {"after": 0}, retry={"max_attempts": 1})
    service.fire(ERROR)
    assert api.post("/executions/replay?dry_run=true").json() == {"count": 2}
    assert refusal(api.post("/executions/replay?timer="))[0] == "timer"
    assert api.post("/executions/replay?timer=a", {"per_second": 5}).json() == {"count": 1}
    assert (api.states("timer=a"), api.states("timer=b")) == (["pending"], ["failed"])


@pytest.mark.parametrize(
    "query",
    [
        *("timers?limit=0", "timers?limit=1001", "timers?limit=all", "timers?cursor=!!!", "timers?cursor=_w"),
        *("timers?state=done", "timers?label=team", "timers?page=2", "timers?state=active&state=paused"),
        *("executions?since=yesterday", "executions?until=2027-01-01 08:00", "executions?timer="),
        *("executions?cursor=b3JkZXI", "calendars?limit=-1", "throttles?prefix=a", "timers?host="),
    ],
)
def test_a_filter_that_cannot_be_obeyed_is_refused_by_name(api, query):
    assert refusal(api.get(f"/{query}"))[0] == query.partition("?")[2].partition("=")[0]


@pytest.mark.parametrize("large", [target(body="x" * 210_000), timer(parts=["x" * 200] * 1000)])
def test_a_page_of_large_timers_ends_early_so_that_memory_is_bounded(api, large):
    api.post("/batch", {"put": [large] * 15})
    seen = [[each["name"] for each in page] for page in pages(api, "/timers?limit=1000")]
    assert len({name for page in seen for name in page}) == sum(map(len, seen)) == 15
    assert len(seen[0]) in (10, 11)  # 2 MiB
