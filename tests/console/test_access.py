import re

import pytest
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.test import Client
from django.urls import reverse
from django_celery_beat.models import PeriodicTask

from tests.console.support import Person, everything, words
from tests.executions import Execution
from tests.stepping import ERROR, LocalApi
from timers.admin import urls
from timers.models import Calendar, Endpoint, Hold, Replay, Throttle, Timer
from timers.store.accounts import brokers
from timers.store.queries.executions import ExecutionSelection
from xtimer_project.roles.beat import install_schedules

ACTIONS = ("pause", "run", "delete", "retry", "resolve", "add-key", "rotate", "caps", "release")


@pytest.fixture
def billing(service):
    """The app, every page of the console with its rows in the address, and what a form might send."""
    api = LocalApi("billing")
    api.set("invoice", {"after": 0}, retry={"max_attempts": 1})
    api.put("/calendars/invoice-days", {})
    api.put("/throttles/invoice-pace", {})
    api.put("/holds/invoice-window", {"host": "elsewhere"})
    api.put("/endpoints/invoices", {"url": "http://billing/"})
    service.fire(ERROR)
    install_schedules()
    failures = ExecutionSelection([api.app.pk]).replayable(0).stored()
    rows = {
        **{model._meta.model_name: model.objects.first() for model in (Timer, Execution, Calendar, Throttle)},
        "app": api.app,
        "replay": Replay.objects.create(app=api.app, selection=failures, total=1, started_at=0, step_at=0),
        "endpoint": Endpoint.objects.first(),
        "hold": Hold.objects.first(),
        "broker": brokers.set_broker("invoice-queue", "redis://broker.invalid/0", [api.app], "a test"),
        "person": Person("billing-person", "viewer", api.app).user,
        "housekeeping": PeriodicTask.objects.first(),
    }
    paths = [
        reverse(
            f"admin:{each.name}",
            args=[rows[each.name.split("-")[0]].pk for _ in each.pattern.regex.groupindex],
        )
        for each in urls.patterns(lambda view: view)
    ]
    sent = {"id": [rows["timer"].pk, rows["execution"].pk], "confirmed": "", "app": api.app.pk, "name": "new"}
    return api.app, paths, {**sent, "counted_at": 2**50, "every": "5s", "paused": "on"}


def try_everything(client, paths, sent):
    """Returns the pages that opened."""
    before = everything()
    opened = {path: page.text for path in paths if (page := client.get(path)).status_code == 200}
    for path in paths:
        for more in [{"action": a} for a in ACTIONS] if "/act/" in path else [{}, {"delete": ""}]:
            assert client.post(path, {**sent, **more}).status_code in (200, 302, 403, 404)
    assert everything() == before
    return opened


def test_a_viewer_can_change_nothing(billing):
    app, paths, sent = billing
    opened = try_everything(Person("vera", "viewer", app).client, paths, sent)
    assert "invoice" in opened["/admin/timers/timer/"]
    assert not [path for path in opened if re.search("broker|auth|beat|add|replay", path)]


def test_an_operator_can_neither_see_nor_change_another_app(billing, operator):
    _, paths, sent = billing
    opened = try_everything(operator.client, [*paths, "/admin/", "/admin/search/"], sent)
    assert "/admin/timers/timer/add/" in opened
    assert [path for path, page in opened.items() if re.search("billing|invoice", page)] == []
    assert not [path for path in opened if re.search(r"broker|auth|beat|\d", path)]


def test_an_operator_of_one_app_can_change_nothing_in_an_app_that_they_view(billing, api):
    app, paths, sent = billing
    client = Person("olga", "operator", api.app, viewed=[app]).client
    with_filters = [f"{path}?app={app.pk}" for path in paths]
    opened = try_everything(client, ["/admin/", *paths, *with_filters], sent)
    try_everything(client, paths + with_filters, {**sent, "all": ""})

    assert "invoice" in opened["/admin/timers/timer/"]
    offers = re.compile(r'name="id"|name="action"|name="delete"|/replay/|>Save<')
    about_it = [path for path in opened if re.search(r"\d", path) and not re.search("add|audit|pref", path)]
    assert [path for path in ["/admin/", *about_it] if offers.search(opened[path])] == []
    assert 'name="id"' not in opened["/admin/timers/timer/"] + opened["/admin/timers/execution/"]
    assert "billing</option>" not in opened["/admin/timers/timer/add/"]


def test_an_action_on_both_apps_changes_one_and_names_the_other(billing, api):
    api.set("order", {"every": "1h"})
    olga = Person("olga", "operator", api.app, viewed=[billing[0]])
    ids = list(Timer.objects.values_list("pk", flat=True))

    page = olga.post("timers/timer/act/", {"action": "pause", "id": ids})

    assert "Timers paused: 1." in words(page) and "You are only a viewer of “billing”." in words(page)


def test_a_group_alone_grants_nothing(billing):
    _, paths, sent = billing
    person = Person("nobody", "operator")
    assert not any("invoice" in page for page in try_everything(person.client, paths, sent).values())


def test_nothing_opens_without_a_login(billing):
    assert try_everything(Client(), *billing[1:]) == {}


def test_a_superuser_can_open_every_page(billing, superuser):
    pages = [path for path in billing[1] if not path.endswith(("/act/", "/stop/", "/continue/", "/unlock/"))]
    assert {path: superuser.client.get(path).status_code for path in pages} == dict.fromkeys(pages, 200)


def test_migrate_creates_the_roles(db):
    Group.objects.all().delete()
    call_command("migrate", verbosity=0)
    assert set(Group.objects.values_list("name", flat=True)) == {"viewer", "operator"}


@pytest.mark.parametrize("proxies", [0, 1])
def test_guessing_locks_out_the_guesser_alone(db, settings, proxies):
    settings.PROXIES = proxies
    User.objects.create_superuser("root", password="right")

    def log_in(password, address, claimed):
        forwarded = f"{claimed}, {address}" if proxies else claimed
        client = Client(
            REMOTE_ADDR="10.0.0.1" if proxies else address, headers={"X-Forwarded-For": forwarded}
        )
        return client.post("/admin/login/", {"username": "root", "password": password}).status_code

    assert [log_in("wrong", "192.0.2.1", f"198.51.100.{n}") for n in range(5)] == [200] * 4 + [429]
    assert log_in("right", "192.0.2.1", "192.0.2.2") == 429
    assert log_in("right", "192.0.2.2", "192.0.2.1") == 302


def test_a_form_says_nothing_of_whether_two_apps_share_a_secret(billing, api):
    other, digests = LocalApi("mail"), []
    olga = Person("olga", "operator", api.app, viewed=[other.app])
    for each in (api, other):
        each.put("/endpoints/same", {"url": "http://orders/", "headers": {"X-Key": "sesame"}})
        page = olga.get(f"timers/endpoint/{Endpoint.objects.get(app=each.app, name='same').pk}/change/")
        digests.append(re.search(r'name="seen" value="(.*?)"', page.text)[1])

    assert digests[0] != digests[1]
