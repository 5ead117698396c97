"""Access ends when it is taken away, and comes back only by a login."""

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.test import Client

from tests.console.support import filled, timer_page, words
from tests.stepping import LocalApi
from timers.models import AuditEntry
from timers.store.accounts import apps, callers, identities, people
from timers.store.audit import Actor
from xtimer_project.management.commands import up

PASSWORD = "long and unusual"


def page_of(person):
    return f"auth/user/{person.user.pk}/change/"


def is_logged_in(person):
    return person.client.get("/admin/timers/timer/").status_code == 200


def log_in(name, password):
    return Client().post("/admin/login/", {"username": name, "password": password}).status_code


def test_old_logins_stay_ended(operator, superuser):
    superuser.submit(page_of(operator), {"is_active": []})
    superuser.submit(page_of(operator), {"is_active": "on"})

    assert User.objects.get(username="olga").is_active
    assert not is_logged_in(operator) and is_logged_in(superuser)


def test_a_removed_person_is_out_and_their_changes_stay_logged(api, operator, superuser):
    operator.submit("timers/throttle/add/", {"name": "bank"})
    superuser.submit(page_of(operator), {"delete": "", "confirmed": ""})
    superuser.submit(page_of(superuser), {"delete": "", "confirmed": ""})

    assert list(User.objects.all()) == [superuser.user] and not is_logged_in(operator)
    assert AuditEntry.objects.filter(actor="olga", subject="bank").exists()


@pytest.mark.parametrize("by", ["a new password", "the button"])
def test_a_lock_shows_and_can_be_lifted(operator, superuser, by):
    superuser.submit(page_of(operator), {"new_password": PASSWORD})
    assert [log_in("olga", "wrong") for _ in range(5)][-1] == log_in("olga", PASSWORD) == 429
    people = superuser.get("auth/user/")
    assert "Locked out at 127.0.0.1" in words(people)

    if by == "the button":
        superuser.client.post(*filled(people))
    else:
        superuser.submit(page_of(operator), {"new_password": PASSWORD})

    assert "Locked out" not in words(superuser.get("auth/user/"))
    assert log_in("olga", PASSWORD) == 302


@pytest.mark.parametrize(
    ("name", "password", "said"),
    [("Olga", PASSWORD, "named “olga” already"), ("wilhelmina", "wilhelmina", "too similar")],
)
def test_a_name_or_password_that_invites_mistakes_is_refused(operator, superuser, name, password, said):
    assert said in words(superuser.submit("auth/user/add/", {"username": name, "new_password": password}))
    assert User.objects.count() == 2


def test_a_password_is_not_dropped_quietly_when_the_form_comes_back(operator, superuser):
    page = superuser.submit(page_of(operator), {"username": "no spaces", "new_password": PASSWORD})
    assert page.context["form"].errors["new_password"] == ["Type it again."]


def test_changing_ones_own_password_is_logged_once(operator):
    operator.user.set_password("the old one")
    operator.user.save()
    operator.client.force_login(operator.user)
    typed = {"old_password": "the old one", "new_password1": PASSWORD, "new_password2": PASSWORD}
    form = filled(operator.get("password_change/"), typed=typed)

    operator.client.post(*form)

    assert "This is done already" in words(operator.client.post(*form, follow=True))
    assert AuditEntry.objects.filter(actor="olga", action="person.password").count() == 1


def test_with_single_sign_on_off_its_logins_have_ended(superuser):
    user = identities.admit("issuer", "1", "ada", ["xtimer:superuser"])
    superuser.client.force_login(user, "timers.admin.sso.Backend")
    assert not is_logged_in(superuser) and "single sign-on" not in words(superuser.get(""))


def test_a_person_has_a_role_in_each_app(api, operator, superuser):
    billing = LocalApi("billing").app
    assert "one role" in words(superuser.submit(page_of(operator), {"viewed": [api.app.pk]}))
    superuser.submit(page_of(operator), {"viewed": [billing.pk]})
    superuser.submit(page_of(operator))
    assert people.grants_of(operator.user) == ("operator", {api.app}, {billing})

    def change(*options):
        return call_command("person", "set", "olga", *options).removeprefix("olga  ")

    assert change("--enable") == "operator  shop  viewer  billing"
    assert change("--apps", "billing", "--viewer-of", "shop") == "operator  billing  viewer  shop"
    assert change("--viewer-of", "billing") == "operator  no app  viewer  billing"
    assert change("--apps", "shop") == "operator  shop  viewer  billing"
    assert change("--role", "viewer") == "viewer  billing, shop"
    assert not operator.user.operated_apps.exists()


def test_the_providers_people_get_roles_only_from_their_groups(api, superuser):
    odd = LocalApi("a:viewer").app
    groups = [
        "/xtimer:shop:viewer",
        "xtimer:shop:operator",
        "xtimer:a:viewer:viewer",
        "/other/xtimer:superuser",
    ]
    assert (
        identities.admit("issuer", "1", "root", ["xtimer:none:viewer"]) is None and User.objects.count() == 1
    )
    user = identities.admit("issuer", "1", "root", groups)
    assert identities.admit("another issuer", "1", "ROOT", groups) != user
    path = f"auth/user/{user.pk}/change/"

    superuser.submit(path, {"is_active": [], "role": "superuser", "username": "x", "new_password": PASSWORD})
    with pytest.raises(CommandError, match="at the provider"):
        call_command("person", "set", "sso:root", "--role", "superuser")

    user.refresh_from_db()
    assert (user.username, user.is_active, user.has_usable_password()) == ("sso:root", False, False)
    assert people.grants_of(user) == ("operator", {api.app}, {odd})
    assert identities.admit("issuer", "1", "root", []) is None and not user.xtimer_apps.exists()
    assert "valid username" in words(superuser.submit("auth/user/add/", {"username": "sso:ada"}))


def test_a_login_after_a_button_leads_to_a_page(api, operator):
    api.set("t", {"every": "1h"})
    form = filled(operator.get(timer_page("t")), "pause")
    operator.client.logout()

    login = operator.client.post(*form, follow=True)
    assert "your login had ended" in words(login)
    operator.client.force_login(operator.user)

    assert operator.client.get(login.context["next"], follow=True).resolver_match.url_name == "timers"
    assert operator.get(f"timers/app/{api.app.pk}/act/").resolver_match.url_name == "app"


def test_an_old_form_is_explained(db):
    client = Client(enforce_csrf_checks=True)
    page = client.post("/admin/login/")
    assert page.status_code == 403 and "from before your last login" in words(page)
    assert client.post("/healthz").status_code in (403, 405)


def test_up_prints_only_credentials_that_work(db, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    first = up._credentials()
    assert up._credentials() == first and "(set elsewhere)" not in first.values()

    admin, actor = User.objects.get(), Actor(callers.find(first["api_key"]).actor.app, "a test")
    admin.set_password(PASSWORD)
    admin.save()
    apps.revoke_key(actor, first["api_key"])
    apps.start_rotation(actor)
    apps.finish_rotation(actor)

    dead = dict.fromkeys(("admin_password", "api_key", "signing_secret"), "(set elsewhere)")
    assert up._credentials() == first | dead
