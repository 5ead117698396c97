import pytest

from tests.console.support import controls, timer_page, words
from tests.stepping import URL
from timers.models import AuditEntry, Timer
from timers.store.accounts import brokers
from timers.store.editing import definitions

ADD = "timers/timer/add/"
TYPED = {"name": "t", "schedule-after": "15m", "target-http-urls": URL}
SECRET = {"url": "http://me:pass-word@orders:8000/a%2Fb", "headers": {"X-Token": "top-secret"}}
TIMERS = [
    {"schedule": {"after": "1h0.25s"}, "target": SECRET},
    {"schedule": {"at": "2027-11-07T06:30:00.123Z", "timezone": "America/New_York", "jitter": "1m"}},
    {"schedule": {"at": "2020-01-01T00:00:00Z"}, "paused": True, "source": "apply"},
    {"schedule": {"cron": "at(2028-01-01T10:00:00)", "dialect": "aws"}},
    {
        "schedule": {
            "cron": "0 0 10 ? * 2",
            "dialect": "quartz",
            "timezone": "Asia/Shanghai",
            "calendar": " c ",
        }
        | {"start": "2027-02-01", "end": "2028-02-01", "max_runs": 9},
        "retry": {"max_attempts": 2, "backoff": 0.5, "max_backoff": "1d", "stop_on": []},
        "expires_after": "90s",
        "catch_up": "latest",
        "overlap": "queue",
        "throttle": " slow ",
        "parts": ["eu", " us "],
        "labels": {"a b": "x: y", "empty": "", "名": " 值"},
    },
    {"parts": 3, "target": {"urls": [URL, SECRET["url"]], "route": "round_robin", "complete_within": "1h"}},
    {"parts": ["12"], "target": {"urls": [URL], "method": "PUT", "json": None, "timeout": 0.25}},
    {"target": {"url": URL, "json": {"big": 2**70, "one": 1.0, "yes": True, "text": "<&\n"}}},
    {"target": {"url": URL, "body": ""}},
    {"target": {"url": URL, "expect": {"json": {"ok": False}}, "follow_redirects": True}},
    {"target": {"type": "celery", "broker": "b", "task": "a.b", "args": [1], "kwargs": {"x": None}}},
    {"target": {"type": "queue", "broker": "b", "queue": "q", "body": " text\n"}},
    {"target": {"type": "queue", "broker": "b", "queue": "q", "json": None}},
]


@pytest.fixture
def stored(api, clock):
    api.put("/calendars/ c ", {})
    api.put("/throttles/ slow ", {"per_second": 1})
    brokers.set_broker("b", "redis://broker.invalid/0", [api.app], "a test")

    def read():
        timer = Timer.objects.get(name="t")
        return {
            **api.get("/timers/t").json(),
            "secrets": definitions.open_target(timer),
            "after": timer.after,
        }

    return read


@pytest.mark.parametrize("timer", TIMERS)
def test_the_form_changes_only_what_was_touched(api, clock, operator, stored, timer):
    api.set("t", **{"schedule": {"every": "90s"}, **timer})
    before, path = stored(), timer_page("t") + "change/"
    clock.advance("10s")

    assert "top-secret" not in operator.get(path).text and "pass-word" not in operator.get(path).text
    assert "Nothing was changed." in words(operator.submit(path))
    assert stored() == before
    assert not AuditEntry.objects.filter(actor="olga").exists()

    assert "Saved." in words(operator.submit(path, {"retry-max_attempts": "7"}))
    after = stored()
    assert after == {
        **before,
        "retry": {**before["retry"], "max_attempts": 7},
        "updated_at": after["updated_at"],
    }


def test_changing_a_target_keeps_its_secrets_and_body(api, operator, stored):
    api.set("t", {"every": "1h"}, target={"url": URL, "headers": SECRET["headers"], "body": "a\r\nb"})
    before, path = stored()["secrets"], timer_page("t") + "change/"

    operator.submit(path, {"target-http-urls": f"{URL}/v2"})
    assert stored()["secrets"] == {**before, "url": f"{URL}/v2"}

    refused = operator.submit(path, {"target-http-urls": "http://elsewhere/"})
    assert "none is stored for this origin" in refused.context["form"].errors["target-http-headers"][0]


def test_emptied_fields_go_back_to_their_defaults(api, operator, stored):
    api.set("t", {"every": "1h", "jitter": 5}, parts=2, labels={"a": "b"}, throttle=" slow ", expires_after=9)
    emptied = ("schedule-jitter", "timer-parts", "timer-labels", "timer-throttle", "timer-expires_after")

    operator.submit(timer_page("t") + "change/", dict.fromkeys(emptied, ""))

    timer = stored()
    assert timer["schedule"] == {"every": 3600, "timezone": "UTC"}
    assert [timer[key] for key in ("parts", "labels", "throttle", "expires_after")] == [None, {}, None, None]


def test_the_form_makes_the_timer_that_the_api_makes(api, clock, operator):
    typed = {"kind": "cron", "schedule-cron": " 0 10 * * mon ", "schedule-timezone": "asia/shanghai"}
    typed |= {"timer-parts": "eu\r\n\r\nus\r\n", "timer-labels": "team:pay\r\n", "retry-stop_on": "404， 410"}
    operator.submit(ADD, {**TYPED, **typed})

    by_api = api.set(
        "other",
        {"cron": "0 10 * * mon", "timezone": "Asia/Shanghai"},
        parts=["eu", "us"],
        labels={"team": "pay"},
        retry={"stop_on": [404, 410]},
    )
    assert api.get("/timers/t").json() == {**by_api, "name": "t"}


@pytest.mark.parametrize(
    ("field", "typed", "cause"),
    [
        ("name", "a/b", "may not contain '/'"),
        ("name", "taken", "already has a timer"),
        ("schedule-after", "2 months", "no fixed length"),
        ("schedule-after", "", "required"),
        ("schedule-timezone", "CST", "ambiguous"),
        ("target-http-urls", "orders/cancel", "http://"),
        ("target-http-urls", f"{URL}\r\nnope", "2: Must start with http://"),
        ("target-http-json", "{'a': 1}", "not valid JSON"),
        ("target-http-json", "1e999", "not valid JSON"),
        ("target-http-headers", "Authorization", "Line 1 has no colon"),
        ("target-http-headers", "webhook-id: 1", "xtimer sets this header itself"),
        ("retry-stop_on", "410, 200", "300"),
        ("timer-parts", "1001", "1000"),
        ("timer-labels", "a: 1\r\na: 2", "given twice"),
    ],
)
def test_a_mistake_keeps_what_was_typed_and_names_the_cause(api, operator, field, typed, cause):
    api.set("taken", {"every": "1h"})
    sent = {**TYPED, field: typed}

    page = operator.submit(ADD, sent)

    assert list(page.context["form"].errors) == [field]
    assert cause in words(page)
    assert {name: controls(page)[name].replace("\r\r", "\r") for name in sent} == sent
    assert Timer.objects.count() == 1


def test_an_old_form_does_not_undo_a_newer_change(api, clock, operator):
    api.set("t", {"after": "1h"})
    path = timer_page("t") + "change/"
    opened = controls(operator.get(path))
    clock.advance("1m")
    pushed_back = api.set("t", {"after": "1h"})

    assert "changed while you were editing" in words(operator.post(path, opened))
    assert api.get("/timers/t").json() == pushed_back


def test_the_preview_shows_the_times_that_the_timer_will_keep(api, clock, operator):
    api.set("t", {"every": "1h"})
    clock.advance("10m")
    opened = controls(operator.get(timer_page("t") + "change/"))

    def preview(**typed):
        return words(operator.get(timer_page("t") + "preview/", **{**opened, **typed}))

    assert "2027-01-01 01:00:00 UTC" in preview()
    assert "2027-01-01 02:10:00 UTC" in preview(**{"plain-count": "2"})
    assert "1 second or more" in preview(kind="every", **{"schedule-every": "5ms"})
    assert "fires at once" in preview(kind="at", **{"schedule-at": "2020-01-01 00:00"})
