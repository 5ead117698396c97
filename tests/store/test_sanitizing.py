"""`xtimer sanitize`, on a database whose key is then no longer the configured one."""

import pytest
from django.apps import apps as django_apps
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.management import CommandError, call_command
from django.db import connection

from monitoring.models import Address, Notice
from tests.console.support import Person, everything
from tests.stepping import URL
from timers.models import App, Broker, Endpoint, Hold, Home, Miss, Stay
from timers.models.fields import Sealed
from timers.sealing import seal, unseal
from timers.store import databases, heartbeats
from timers.store.accounts import apps, brokers
from timers.store.editing import holds
from timers.store.moving import sanitizing, tables

OAUTH2 = {"token_url": "https://login.invalid/token", "client_id": "shop", "client_secret": "sesame"}


@pytest.fixture
def original(api, service, monkeypatch):
    monkeypatch.setattr(tables, "be_patient", lambda: None)  # it would close the test's transaction
    api.put("/endpoints/orders", {"url": URL, "oauth2": OAUTH2})
    api.set("t", {"after": 0}, target={"url": "http://user:sesame@orders/", "headers": {"X-Key": "sesame"}})
    brokers.set_broker("jobs", "redis://:sesame@broker.invalid/0", [api.app], "a test")
    apps.set_alert_urls(api.actor, ["json://alerts.invalid/sesame"])
    Address.objects.create(app=api.app, url=seal("json://alerts.invalid/sesame"))
    Notice.objects.create(created_at=0, level="failure", title="Unsent", body="")
    Person("olga", "operator", api.app)
    User.objects.update(password="a hash")
    return api


@pytest.fixture
def copy(original, settings):
    settings.SECRET_KEY = "a key of the copy's own"
    return original


def sanitize(name=None):
    call_command("sanitize", "--confirm", name or connection.settings_dict["NAME"])


def test_a_copy_keeps_its_timers_and_nothing_that_reaches_out(copy, service):
    sanitize()

    assert service.fire() == []
    assert Hold.objects.get().host is None
    assert copy.get("/timers").status_code == 401
    assert not User.objects.get().has_usable_password()
    assert not any(model.objects.exists() for model in (Session, Broker, Address, Notice))
    app = App.objects.get()
    assert app.alert_urls == ""
    assert apps.signing_secrets(app) not in ([], [copy.signing_secret])
    assert Endpoint.objects.get().masked["oauth2"]["client_id"] == "shop"
    for model in django_apps.get_models():
        for field in (each for each in model._meta.concrete_fields if isinstance(each, Sealed)):
            assert not any(
                "sesame" in unseal(each) for each in model.objects.values_list(field.name, flat=True)
            )


def refusal(name=None):
    before = everything()
    with pytest.raises(CommandError) as raised:
        sanitize(name)
    assert everything() == before
    return str(raised.value)


def test_the_original_is_refused_also_by_a_fallback_key(original, settings):
    assert "can decrypt" in refusal()
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "new", [settings.SECRET_KEY]
    assert "can decrypt" in refusal()


def test_another_name_and_a_database_in_use_are_refused(copy, clock, monkeypatch):
    assert "is named" in refusal("production")
    monkeypatch.setattr(heartbeats, "TERM", 1)
    heartbeats.heartbeat("worker@production:1", clock.now)
    assert "worker@production:1" in refusal()


def test_a_run_that_fails_changes_nothing(copy, monkeypatch):
    before = everything()
    monkeypatch.setattr(holds, "put", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sanitizing.sanitize("a test")
    assert everything() == before


def test_an_app_that_was_dumped_amid_a_move_is_held_too(copy, monkeypatch):
    monkeypatch.setattr(databases, "SEVERAL", True)
    Home(copy.app.pk, Stay.READY, "east", "token").save()
    Miss.objects.create(app=copy.app, noted_at=0, count=1, timer="t", due=0, state="failed", reason="")

    sanitizing.sanitize("a test")

    assert (Hold.objects.count(), Miss.objects.count()) == (1, 0)
