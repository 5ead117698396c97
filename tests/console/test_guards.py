"""Every route that changes something is sent twice, and sent from an old page. A new one needs a case."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest
from axes.models import AccessAttempt
from django.urls import resolve, reverse
from django_celery_beat.models import PeriodicTask

from monitoring.alerts import channels
from tests.console.support import Person, everything, filled, words
from tests.executions import Execution
from tests.stepping import ERROR, URL, Service
from timers.admin import urls
from timers.models import Calendar, Endpoint, Hold, Replay, Throttle, Timer
from timers.store import clock as store_clock
from timers.store.accounts import apps, brokers
from timers.store.queries.executions import ExecutionSelection
from xtimer_project.roles.beat import install_schedules

ROUTES = urls.patterns(lambda view: view)
# These store nothing, which a test below holds them to.
READING = {
    "preferences",
    "timers",
    "timer",
    "timer-preview",
    "executions",
    "execution",
    "audit",
    "upcoming",
    "holds",
    "apps",
}
READING |= {"app", "endpoints", "calendars", "throttles", "brokers", "people", "housekeeping"}


@dataclass
class Case:
    # The name of the route that the form posts to, and the value or name of its button.
    route: str
    button: str = ""
    # The name of the route that shows the form, if that is another, and the key in `rows` of its row.
    page: str = ""
    row: str = ""
    typed: dict = field(default_factory=dict)
    # For a form that edits: what someone else types meanwhile, into another field.
    theirs: dict = field(default_factory=dict)
    # Is given the API and the rows before the page is opened.
    prepare: Callable = lambda api, rows: None
    asks: bool = False

    def __str__(self):
        return " ".join(filter(None, (self.route, self.button, "edit" * bool(self.theirs))))


def _pause(api, rows):
    api.post("/timers/t/pause")


def _rotate(api, rows):
    apps.start_rotation(api.actor)


def _add_alert(api, rows):
    apps.set_alert_urls(api.actor, ["json://alerts.invalid/"])


def _lock_out(api, rows):
    AccessAttempt.objects.create(username="vera", ip_address="192.0.2.1", failures_since_start=5)


def _retrying(api, rows):
    api.post(f"/executions/{rows['execution'].pk}/retry")


def _replaying(api, rows):
    chosen = ExecutionSelection([api.app.pk]).replayable(0)
    Replay.objects.create(app=api.app, selection=chosen.stored(), total=9, started_at=0, step_at=0)


def _stopped(api, rows):
    chosen = ExecutionSelection([api.app.pk]).replayable(now := store_clock.now())
    ended = {"started_at": now, "ended_at": now, "stopped_by": "olga"}
    Replay.objects.create(app=api.app, selection=chosen.stored(), total=9, **ended)


def _holding(api, rows):
    api.put("/holds/window", {"all": True, "release_per_second": 1})
    rows["hold"] = Hold.objects.get()


def _releasing(api, rows):
    _holding(api, rows)
    api.post("/timers/t/run")
    Service.claim(None)
    api.delete("/holds/window")


NEW_TIMER = {"app": "{app}", "name": "new", "schedule-after": "1h", "target-http-urls": URL}
CASES = [
    Case("timer-add", typed=NEW_TIMER),
    Case("timer-change", row="timer", typed={"retry-max_attempts": "7"}, theirs={"retry-backoff": "5s"}),
    Case("timer-backfill", row="timer", typed={"start": "2026-12-01", "end": "2026-12-03"}, asks=True),
    Case("timer-run", row="timer", typed={"body": "once"}),
    Case("timers-act", "pause", "timer", "timer"),
    Case("timers-act", "resume", "timer", "timer", prepare=_pause),
    Case("timers-act", "run", "timer", "timer", asks=True),
    Case("timers-act", "delete", "timer", "timer", asks=True),
    Case("executions-act", "retry", "execution", "execution", asks=True),
    Case("executions-act", "resolve", "execution", "execution"),
    Case("executions-act", "cancel", "execution", "execution", prepare=_retrying),
    Case("replay"),
    Case("replay-stop", page="index", prepare=_replaying),
    Case("replay-continue", page="index", prepare=_stopped),
    Case("hold", typed={"host": "orders"}),
    Case("hold", row="hold", typed={"reason": "Repairs"}, theirs={"until": "2027-02-01"}, prepare=_holding),
    Case("hold-act", "release", "holds", prepare=_holding, asks=True),
    Case("hold-act", "at-once", "holds", prepare=_releasing, asks=True),
    Case("app-add", typed={"name": "mail"}),
    Case("app-remove", row="app", typed={"name": "shop"}),
    Case("app-act", "add-key", "app", "app", {"label": "production"}),
    Case("app-act", "revoke-key", "app", "app", asks=True),
    Case("app-act", "rotate", "app", "app"),
    Case("app-act", "retire", "app", "app", prepare=_rotate, asks=True),
    Case("app-act", "cancel-rotation", "app", "app", prepare=_rotate, asks=True),
    Case("app-act", "caps", "app", "app", {"max_timers": "50"}, {"max_requests_per_second": "900"}),
    Case("app-act", "add-alert", "app", "app", {"alert_urls": "json://alerts.invalid/"}),
    Case("app-act", "remove-alert", "app", "app", prepare=_add_alert, asks=True),
    Case("app-act", "test-alert", "app", "app", prepare=_add_alert),
    Case("endpoint", typed={"app": "{app}", "name": "new", "url": URL}),
    Case("endpoint", row="endpoint", typed={"headers": "X-Key: new"}, theirs={"url": "http://moved/"}),
    Case("endpoint", "delete", row="endpoint", asks=True),
    Case("calendar", typed={"app": "{app}", "name": "new"}),
    Case("calendar", row="calendar", typed={"country": "CN"}, theirs={"off": "2027-06-18"}),
    Case("calendar", "delete", row="calendar", asks=True),
    Case("throttle", typed={"app": "{app}", "name": "new"}),
    Case("throttle", row="throttle", typed={"max_in_flight": "3"}, theirs={"paused": "on"}),
    Case("throttle", "delete", row="throttle", asks=True),
    Case("broker", typed={"name": "new", "url": "redis://broker.invalid/1"}),
    Case("broker", row="broker", typed={"url": "redis://broker.invalid/1"}, theirs={"apps": []}),
    Case("broker", "delete", row="broker", asks=True),
    Case("person", typed={"username": "new", "new_password": "long and unusual"}),
    Case("person", row="person", typed={"role": "operator"}, theirs={"is_active": [], "apps": []}),
    Case("person", "delete", row="person", asks=True),
    Case("person-unlock", page="people", prepare=_lock_out),
    Case("housekeeping-change", row="housekeeping", typed={"every": "5m"}, theirs={"enabled": []}),
]


@pytest.fixture
def rows(api, service, monkeypatch):
    monkeypatch.setattr(channels, "try_to_send", lambda *_: "")
    api.set("t", {"cron": "0 10 * * *"}, retry={"max_attempts": 1})
    api.post("/timers/t/run")
    service.fire(ERROR)
    api.put("/calendars/days", {})
    api.put("/throttles/pace", {})
    api.put("/endpoints/orders", {"url": URL})
    install_schedules()
    return {
        **{model._meta.model_name: model.objects.first() for model in (Timer, Execution, Calendar, Throttle)},
        "app": api.app,
        "endpoint": Endpoint.objects.first(),
        "broker": brokers.set_broker("queue", "redis://broker.invalid/0", [api.app], "a test"),
        "person": Person("vera", "viewer", api.app).user,
        "housekeeping": PeriodicTask.objects.first(),
    }


class Visit:
    """One person's way through a case, up to the last click."""

    def __init__(self, name, case, rows, typed):
        self.person, self.case = Person(name, "superuser"), case
        self.page = reverse(f"admin:{case.page or case.route}", args=[rows[case.row].pk] if case.row else [])
        self.typed = {key: value and value.format(app=rows["app"].pk) for key, value in typed.items()}
        self.first = self.last = filled(self.open(), case.button, self.typed)
        if case.asks:
            before = everything()
            self.last = filled(self.send(self.first), "confirmed")
            assert everything() == before

    def open(self):
        return self.person.client.get(self.page)

    def send(self, form):
        return self.person.client.post(*form, follow=True)

    def shown(self, names):
        return {name: filled(self.open(), self.case.button)[1].get(name, []) for name in names}


def test_every_route_and_every_button_has_its_case():
    needed = set()
    for route in ROUTES:
        if route.name.endswith("-act"):
            actions = sys.modules[route.callback.__module__].ACTIONS
            needed |= {(route.name, action) for action in actions}
        elif route.name not in READING:
            needed.add((route.name, ""))
    assert needed - {(case.route, case.button) for case in CASES} == set()


def test_the_other_routes_store_nothing(rows, superuser):
    before = everything()
    for route in ROUTES:
        if route.name in READING:
            row = [rows[route.name.split("-")[0]].pk for _ in route.pattern.regex.groupindex]
            superuser.client.post(reverse(f"admin:{route.name}", args=row), {"language": "en"})
    assert everything() == before


@pytest.mark.parametrize("case", CASES, ids=str)
def test_sent_twice_or_from_an_old_page(api, clock, rows, case):
    case.prepare(api, rows)
    clock.advance("1s")
    old, new = Visit("slow", case, rows, case.typed), Visit("quick", case, rows, case.theirs or case.typed)
    assert resolve(urlsplit(new.last[0]).path).url_name == case.route
    clock.advance("1s")
    before = everything()
    new.send(new.last)
    after = everything()
    assert after != before

    clock.advance("1s")
    assert "This is done already" in words(new.send(new.last))
    new.send(new.first)
    assert everything() == after

    answer = old.send(old.last)
    assert everything() == after
    if case.theirs:
        theirs = new.shown(case.theirs)
        form = answer.context["forms"][case.button] if case.button else answer.context["form"]
        assert set(form.changed_meanwhile) == set(case.theirs)
        assert all(str(form[name].label) in form.non_field_errors()[0] for name in case.theirs)
        assert "Saved." in words(old.send(filled(answer, case.button)))
        assert everything() != after
        assert new.shown(case.theirs) == theirs
