"""Single sign-on: a login that counts only while the provider has lately confirmed it.

Nothing imports this unless it is turned on.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.backends import BaseBackend, ModelBackend
from django.contrib.auth.models import AnonymousUser, User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils.functional import SimpleLazyObject
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from timers.admin import pages, provider, repeated_forms
from timers.sealing import WrongSecretKey, seal, unseal
from timers.store import clock
from timers.store.accounts import identities, people, receipts

# In milliseconds: how often the provider is asked about someone at work, and how long its answer counts.
ASK_EVERY, TRUSTED_FOR = 60_000, 15 * 60_000
# In the session.
CONFIRMED, NEXT = "sso", "sso_next"


class Backend(BaseBackend):
    """Django ignores the sessions of a backend that is not listed, so turning this off ends its logins."""

    def get_user(self, user_id: Any) -> Any:
        return ModelBackend().get_user(user_id)


def _admit(answer: provider.Answer) -> User:
    user = identities.admit(answer.claims["iss"], answer.claims["sub"], answer.name, answer.groups)
    if not user:
        text = _("You have no role here: ask for a group such as xtimer:APP:viewer, in the claim “%s”.")
        raise provider.Refused(text % provider.GROUPS_CLAIM)
    if not user.is_active:
        raise provider.Refused(_("You are disabled here: ask a superuser of xtimer."))
    return user


def _note(request: HttpRequest, answer: provider.Answer, asked_at: int) -> None:
    token = answer.refresh_token and seal(answer.refresh_token)
    request.session[CONFIRMED] = {"at": asked_at, "claims": answer.claims, "refresh_token": token}


def _renew(request: HttpRequest, known: dict[str, Any], now: int) -> None:
    """The receipt lets one request ask at a time, since a refresh token may work only once."""
    if not known["refresh_token"] or known["claims"]["iss"].rstrip("/") != provider.ISSUER:
        return
    if receipts.take(repeated_forms.digest("renewal", request.session.session_key, known["at"]), ASK_EVERY):
        answer = provider.ask_again(known["claims"], unseal(known["refresh_token"]))
        _admit(answer)
        _note(request, answer, now)
        request.session.save()  # whatever becomes of the page


def _if_confirmed(request: HttpRequest, user: Any) -> Any:
    """A login that is not confirmed is kept, and works again if the provider comes back."""
    if not people.is_provided(user.get_username()):
        return user
    now, known = clock.now(), request.session.get(CONFIRMED)
    if known and now - known["at"] >= ASK_EVERY:
        with suppress(provider.Failed, WrongSecretKey):  # the last answer counts until it is too old
            try:
                _renew(request, known, now)
            except provider.Refused:
                request.session.flush()
        user = auth.get_user(request)  # with the roles that they have now
    known = request.session.get(CONFIRMED)
    return user if known and now - known["at"] < TRUSTED_FOR else AnonymousUser()


def _public(request: HttpRequest, page: str) -> str:
    url = reverse(page)
    return settings.PUBLIC_URL + url if settings.PUBLIC_URL else request.build_absolute_uri(url)


class Confirming:
    """Middleware. The view does the asking, so that an outage of the database is answered as usual."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if hasattr(request, "user") and request.path != reverse("admin:logout"):
            # The login page links to the public address, because that is where the cookie must be.
            request.sso_url = _public(request, "sso")  # type: ignore[attr-defined]
            request.user = SimpleLazyObject(partial(_if_confirmed, request, request.user))  # type: ignore[assignment]
        return self.get_response(request)


def _back_to_the_login(request: HttpRequest, failure: provider.Failed) -> HttpResponse:
    messages.error(request, str(failure))
    return redirect("admin:login")


@never_cache
def start(request: HttpRequest) -> HttpResponse:
    request.session.clear_expired()
    try:
        response = provider.send_there(request, _public(request, "sso-callback"))
    except provider.Failed as failure:
        return _back_to_the_login(request, failure)
    request.session[NEXT] = request.GET.get("next", "")
    if auth.SESSION_KEY not in request.session:  # anyone can begin one, so it is not kept for long
        request.session.set_expiry(3600)
    return response


@never_cache
def finish(request: HttpRequest) -> HttpResponse:
    asked_at, url = clock.now(), request.session.get(NEXT, "")
    try:
        user = _admit(answer := provider.receive(request))
    except provider.Failed as failure:
        return _back_to_the_login(request, failure)
    request.session.cycle_key()  # Django would keep it for the same person, and so revive a stolen cookie
    auth.login(request, user, f"{__name__}.Backend")
    request.session.set_expiry(None)
    _note(request, answer, asked_at)
    return pages.redirect_within_site(url, "admin:index")


urlpatterns = [path("", start, name="sso"), path("callback/", finish, name="sso-callback")]
