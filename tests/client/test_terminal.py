"""The commands, against the API in this process. Each of their waits lets the test take a step."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import httpx
import pytest

from callbacks.worker.attempts import _call
from tests.client.support import client_of
from tests.stepping import ERROR, OK
from timers.targets import Outcome
from xtimer_project.terminal import cli, executions, tail, timers

NOW, HOURLY, ONCE = {"after": 0}, {"every": "1h"}, {"max_attempts": 1}


@pytest.fixture
def client(api, clock):
    return client_of(api)


@pytest.fixture
def xtimer(client, monkeypatch, capsys):
    monkeypatch.setattr(cli, "connect", lambda *_, **__: nullcontext(client))

    def run(*argv, meanwhile=()):
        steps = list(meanwhile)

        def sleep(seconds):
            if not steps:
                raise KeyboardInterrupt
            steps.pop(0)()

        for module in (timers, executions):
            monkeypatch.setattr(module, "time", SimpleNamespace(sleep=sleep))
        try:
            status = cli.main(list(argv))
        except SystemExit as refused:
            status = refused.code
        out, err = capsys.readouterr()
        data = [json.loads(line) for line in out.splitlines()] if "--json" in argv else None
        return SimpleNamespace(status=status, out=out, err=err, json=data)

    return run


def test_timers_are_listed_and_shown(api, client, xtimer):
    api.set("report", HOURLY, labels={"team": "billing"})
    client.create("订单 #1?%41", schedule={"cron": "0 9 * * *"}, target={"url": "http://orders/?token=1"})

    assert xtimer("timers", "list").out.splitlines() == [
        "NAME         STATE   NEXT RUN              SCHEDULE                     TARGET",
        "report       active  2027-01-01T01:00:00Z  every=3600                   http://orders:8000/cancel",
        "订单 #1?%41  active  2027-01-01T09:00:00Z  cron=0 9 * * * dialect=unix  http://orders/",
    ]
    report = api.get("/timers/report").json()
    assert xtimer("timers", "list", "--label", "team:billing", "--json").json == [[report]]
    assert xtimer("timers", "show", "report", "--json").json == [report]
    assert '"cron": "0 9 * * *"' in xtimer("timers", "show", "订单 #1?%41").out
    first = xtimer("timers", "list", "--limit", "1", "--json")
    assert (first.json, "--limit all" in first.err) == ([[report]], True)


def test_one_timer_is_paused_resumed_and_deleted(api, xtimer):
    api.set("report", HOURLY)

    assert xtimer("timers", "pause", "report").out == "report is paused.\n"
    assert "2027-01-01T01:00:00Z" in xtimer("timers", "resume", "report").out
    assert xtimer("timers", "delete", "report", "--json").json == [{"outcome": "cancelled"}]


def test_many_are_chosen_by_filters_and_deleted_only_when_confirmed(api, client, xtimer):
    for name in ("a1", "a2", "b"):
        api.set(name, HOURLY)

    assert xtimer("timers", "pause", "--all", "--dry-run", "--json").json == [{"count": 3}]
    assert xtimer("timers", "pause", "--prefix", "a").out == "Timers paused: 2.\n"
    unasked = xtimer("timers", "delete", "--state", "paused")
    assert (unasked.status, "deleted: 2" in unasked.err, len(list(client.timers()))) == (1, True, 3)
    xtimer("timers", "delete", "--state", "paused", "--yes")
    assert [(timer.name, timer.state) for timer in client.timers()] == [("b", "active")]


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["timers", "pause"], "name"),
        (["timers", "delete", "a", "--prefix", "a"], "either"),
        (["timers", "delete", "a", "--dry-run"], "--dry-run"),
        (["timers", "delete", "--prefix", "", "--yes"], "--prefix: is empty"),
        (["timers", "delete", "a/pause"], "slash"),
        (["timers", "run", "a", "--data", "{'a': 1}"], "not JSON"),
        (["timers", "show", "\udcff"], "not UTF-8"),
        (["executions", "list", "--since", "yesterday"], "--since"),
        (["executions", "list", "--limit", "0"], "--limit"),
        (["executions", "replay", "--timer", ""], "--timer: is empty"),
        (["executions", "replay", "0a", "--dry-run"], "--dry-run"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(api, xtimer, argv, cause):
    timer = api.set("a", HOURLY)
    run = xtimer(*argv)

    assert (bool(run.status), run.out, cause in run.err) == (True, "", True), run.err
    assert (api.get("/timers/a").json(), api.executions()) == (timer, [])


@pytest.mark.parametrize(("last", "status"), [(OK, 0), (ERROR, 1)])
def test_a_run_can_be_awaited_through_its_retries(api, service, xtimer, last, status):
    api.set("report", HOURLY, retry={"max_attempts": 2})
    steps = [lambda: service.fire(ERROR), lambda: (service.clock.advance(5), service.fire(last))]
    run = xtimer("timers", "run", "report", "--wait", "--json", meanwhile=steps)

    assert (run.status, run.json[0]["attempt_count"], ERROR.error in run.err) == (status, 2, True)


def test_a_run_takes_other_parameters(api, service, xtimer):
    api.set("report", HOURLY)
    run = xtimer("timers", "run", "report", "--data", '{"day": 1}')

    assert [(each.id, _call(each, 0).target["json"]) for each in service.fire()] == [
        (run.out.strip(), {"day": 1})
    ]


def test_executions_are_listed_shown_and_replayed(api, service, clock, xtimer):
    for name in ("old", "new"):
        clock.advance("2h")
        api.set(name, NOW, retry=ONCE)
        [ticket] = service.fire(Outcome("It failed.", 500, "\x1b[2J\nwiped"))

    listed = api.get("/executions?timer=new").json()["results"]
    for since in ("1h", "1 hour ago", "2027-01-01T11:00:00+08:00", str(clock.now // 1000)):
        assert xtimer("executions", "list", "--since", since, "--json").json == [listed]
    assert xtimer("executions", "list").out.splitlines()[1].split()[::2][:2] == [ticket.id, "failed"]
    assert r"\x1b[2J\nwiped" in xtimer("executions", "show", ticket.id).out
    assert xtimer("executions", "replay", "--dry-run", "--json").json == [{"count": 2}]
    xtimer("executions", "replay", "--until", "1h")
    assert [each.name for each in service.fire()] == ["old"]
    xtimer("executions", "replay", ticket.id)
    assert [each.name for each in service.fire()] == ["new"]


def results(run):
    return [(each["timer"], each["state"], each["attempt_count"]) for each in run.json]


@pytest.mark.parametrize("only", [None, "failed"])
def test_tail_prints_each_result_once_even_of_a_retry_that_was_due_long_ago(
    api, service, clock, xtimer, monkeypatch, only
):
    monkeypatch.setattr(tail, "PAGE", 2)

    def fire(*names, outcome=OK, **options):
        for name in names:
            clock.advance(5)
            api.set(name, NOW, **options)
            service.fire(outcome)

    fire("slow", outcome=ERROR, retry={"max_attempts": 2, "backoff": "1h"})
    fire("a", "b")
    steps = [
        lambda: fire("c", "d", "e"),
        lambda: None,
        lambda: (clock.advance("2h"), service.fire(ERROR)),
        lambda: None,
    ]
    run = xtimer("executions", "tail", "--json", *(["--state", only] if only else []), meanwhile=steps)

    succeeded = [] if only else [(name, "succeeded", 1) for name in "abcde"]
    assert (results(run), run.err) == ([*succeeded, ("slow", "failed", 2)], "")


def test_tail_says_when_it_cannot_keep_up(api, service, xtimer, monkeypatch):
    monkeypatch.setattr(tail, "MOST_LISTED", 3)
    run = xtimer("executions", "tail", meanwhile=[lambda: (api.set("a", NOW, parts=5), service.fire())] * 2)

    assert (run.out.count("succeeded"), run.err.count("too many")) == (3, 1)


def test_tail_outlasts_an_outage(api, client, service, xtimer, monkeypatch):
    def refuse(request):
        raise httpx.ConnectError("refused")

    transport, answer = client._http._transport, client._http._transport.handler
    steps = [
        lambda: setattr(transport, "handler", refuse),
        lambda: (api.set("a", NOW), service.fire()),
        lambda: setattr(transport, "handler", answer),
    ]
    run = xtimer("executions", "tail", "--json", meanwhile=steps)

    assert (results(run), run.err.count("Still trying")) == ([("a", "succeeded", 1)], 1)


def test_the_commands_need_only_the_address_and_a_key(embedded, receiver):
    api = embedded.create_app("terminal")
    api.put("/timers/report", {"schedule": HOURLY, "target": {"url": receiver.url}}).raise_for_status()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("XTIMER_", "DJANGO_"))}

    def xtimer(*argv):
        command = [sys.executable, "-m", "xtimer_project", *argv]
        ours = {"XTIMER_URL": api.url, "XTIMER_API_KEY": api.key}
        return subprocess.run(command, env=env | ours, capture_output=True, text=True)

    ran, missing = xtimer("timers", "run", "report", "--wait"), xtimer("executions", "show", "0a")

    assert (ran.returncode, "succeeded" in ran.stdout, len(receiver.calls)) == (0, True, 1), ran.stderr
    assert (missing.returncode, "404" in missing.stderr, "Traceback" in missing.stderr) == (1, True, False)


def test_what_was_sent_and_who_changed_it_are_shown(api, service, xtimer):
    api.set("pay", HOURLY, target={"url": "http://orders/pay", "json": {"amount": 100}}, labels={"team": "a"})
    api.post("/timers/pay/run")
    service.fire()
    [[found]] = xtimer("executions", "list", "--label", "team:a", "--prefix", "p", "--json").json
    assert '"url": "http://orders/pay"' in xtimer("executions", "show", found["id"]).out
    assert xtimer("executions", "list", "--missed-deadline", "--json").json == [[]]
    lines = xtimer("audit", "list", "--action", "timer", "--since", "1h").out.splitlines()
    assert [line.split()[3:5] for line in lines[1:]] == [["timer.run", "pay"], ["timer.create", "pay"]]


def test_upcoming_takes_how_far_ahead(api, xtimer):
    api.set("report", HOURLY)
    lines = xtimer("timers", "upcoming", "--since", "90m", "--until", "2h").out.splitlines()
    assert lines[1:] == ["2027-01-01T02:00:00Z  report"]


def test_a_hold_is_set_listed_and_released(xtimer, client, api, service):
    made = xtimer(
        "holds", "set", "window", "--host", "orders", "--until", "2h", "--release-per-second", "0.5"
    )
    assert "2027-01-01T02:00:00Z  0.5/s" in made.out
    for name in "ab":
        api.set(name, NOW)
    assert service.fire() == []
    assert xtimer("holds", "list", "--json").json == [[client.hold("window")]]
    assert xtimer("holds", "release", "window").status == 0
    assert len(service.fire()) == 1
    assert xtimer("holds", "release", "window", "--at-once").status == 0
    assert len(service.fire()) == 1
    assert xtimer("holds", "list").err == "There are no holds.\n"
    assert xtimer("holds", "set", "window").status == 2

    assert client.set_hold("later", all=True, from_=client.now().replace(year=2028))["state"] == "planned"
    client.release_hold("later")
    assert list(client.holds()) == []
