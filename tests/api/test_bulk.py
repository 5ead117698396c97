import pytest

from tests.api.support import names, refusal, target, timer
from tests.local_api import LocalApi
from tests.stepping import ERROR
from timers.models import AuditEntry
from timers.store.editing import batches, bulk
from timers.store.queries import pages

ACME = {"label": ["customer:acme"]}


def count(api, action, **fields):
    response = api.post("/bulk", {"action": action, **fields})
    assert response.status_code == 200, response.json()
    return response.json()["count"]


def test_one_customers_timers_are_paused_resumed_and_deleted(api, service):
    other = LocalApi("other")
    other.set("theirs", {"every": "1d"}, labels={"customer": "acme"})
    api.set("done", {"after": 0}, labels={"customer": "acme"})
    service.fire()
    api.set("retrying", {"after": 0}, labels={"customer": "acme"})
    service.fire(ERROR)
    api.set("soon", {"after": 5}, labels={"customer": "acme"})
    api.set("else", {"after": 5}, labels={"customer": "other"})
    service.plan()

    assert count(api, "pause", **ACME, dry_run=True) == 2
    assert names(api, "/timers?state=paused") == []
    assert [count(api, " Pause", **ACME) for _ in range(2)] == [2, 0]
    service.clock.advance("1m")
    assert [ticket.name for ticket in service.fire()] == ["else"]
    assert [count(api, "resume", **ACME) for _ in range(2)] == [2, 0]
    assert sorted(ticket.name for ticket in service.fire()) == ["retrying", "soon"]
    assert [count(api, "delete", **ACME) for _ in range(2)] == [3, 0]
    assert (names(api), count(api, "delete", all=True)) == (["else"], 1)
    assert names(other, "/timers?state=active") == ["theirs"]
    actions = AuditEntry.objects.filter(subject="soon").order_by("pk").values_list("action", flat=True)
    assert list(actions) == ["timer.pause", "timer.resume"]


@pytest.mark.parametrize("chosen", [ACME, {"host": "bank"}, {"state": "active", "source": "acme"}])
def test_steps_and_windows_miss_no_timer_and_keep_secrets(api, monkeypatch, chosen):
    monkeypatch.setattr(bulk, "STEP", 4)
    monkeypatch.setattr(pages, "WINDOW", 9)
    monkeypatch.setattr(batches, "PIECE_BYTES", 700)
    acme = target(url="http://bank/", headers={"A": "b"}) | {"labels": {"customer": "acme"}, "source": "acme"}
    acme["schedule"] = {"every": "1h"}
    every = [{**(acme if n % 3 else timer()), "name": f"{n:02}"} for n in range(33)]
    api.post("/batch", {"put": every})
    assert count(api, "pause", **chosen, dry_run=True) == count(api, "pause", **chosen) == 22
    assert names(api, "/timers?state=paused") == [f"{n:02}" for n in range(33) if n % 3]
    assert api.post("/batch", {"put": [every[1]]}).json()["results"][0]["outcome"] == "unchanged"


def test_a_timer_that_stops_matching_before_its_step_is_spared(api, monkeypatch):
    for name in "ab":
        api.set(name, {"after": 60}, labels={"customer": "acme"})
    step = bulk._step

    def after_an_edit(*arguments):
        api.patch("/timers/a", {"labels": {}})
        return step(*arguments)

    monkeypatch.setattr(bulk, "_step", after_an_edit)
    assert (count(api, "delete", **ACME), names(api)) == (1, ["a"])


@pytest.mark.parametrize(
    ("fields", "attr"),
    [
        ({}, "all"),
        ({"all": False}, "all"),
        ({"prefix": ""}, "prefix"),
        ({"label": [], "all": True}, "label"),
        ({"label": "customer:acme"}, "label"),
        ({"host": " "}, "host"),
        ({"source": None}, "source"),
        ({"labels": ["a:b"]}, "labels"),
        ({"all": True, "action": "run"}, "action"),
    ],
)
def test_an_empty_or_wrong_filter_is_refused_by_name(api, fields, attr):
    api.set("a", {"after": 60})
    assert refusal(api.post("/bulk", {"action": "delete", **fields}))[0] == attr
    assert names(api) == ["a"]
