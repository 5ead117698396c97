"""Every action happens once. The console's other guard is `stale_forms.py`.

To write a page that changes something:

1. Put `{% guard %}` in its form, in place of `{% csrf_token %}`. It stamps the form with the time at which
   it was shown. `urls.py` wraps its view in `guarded`, which answers the same form, sent again, with what
   was said the first time.
2. Redirect when it is done, and show a page when it is not, as for a mistake or a question. A page that
   must itself show the result, because that is a secret, goes through `done`.
3. Ask with `pages.confirm` before anything that sends calls or cannot be undone.
4. Another person's click comes from another form. If it would repeat the action, check `overtaken` inside
   `alone`. For selected rows, `pages.act_on_each` does both when it is given `done_at`.
5. Add its case to `tests/console/test_guards.py`, which fails until then.
"""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from timers.errors import Busy
from timers.store import clock
from timers.store.accounts import receipts

STAMP, CSRF = "shown", "csrfmiddlewaretoken"
# In milliseconds. No login, and so no form, lasts longer than the first.
REMEMBERED, LONGEST_TURN = 14 * 24 * 3600 * 1000, 30_000
PATIENCE_SECONDS = 5


def digest(*parts: object) -> str:
    """Keyed, because forms hold passwords."""
    return salted_hmac("console", repr(parts), algorithm="sha256").hexdigest()


def stamp(request: HttpRequest) -> str:
    """A form that comes back with a mistake or a question is as old as it was."""
    return request.POST.get(STAMP) or f"{clock.now()}.{secrets.token_hex(8)}"


def shown_at(request: HttpRequest) -> int | None:
    at = request.POST.get(STAMP, "").partition(".")[0]
    return int(at) if at.isdecimal() and len(at) < 19 else None


def overtaken(request: HttpRequest, done_at: int | None) -> bool:
    """Whether something that happened at `done_at` is news to the page that sent this request."""
    shown = shown_at(request)
    return done_at is not None and shown is not None and done_at > shown


def _patiently() -> Iterator[None]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(0.05)


@contextmanager
def alone(*subject: object) -> Iterator[None]:
    """People take turns at `subject`, so that each looks at it after the one before has acted."""
    key = digest("turn", *subject)
    if not any(receipts.take(key, LONGEST_TURN) for _try in _patiently()):
        raise Busy(_("Someone else is changing this right now. Try again in a moment."))
    try:
        yield
    finally:
        receipts.give_back(key)


def done(response: HttpResponse, url: str, text: str) -> HttpResponse:
    """Marks a page as the result of an action. Sent again, its form leads to `url` and says `text`."""
    response.outcome = {"url": url, "said": [(messages.WARNING, str(text))]}  # type: ignore[attr-defined]
    return response


def _say(request: HttpRequest, said: list[tuple[int, str]]) -> None:
    for level, text in said:
        messages.add_message(request, level, text)


def _outcome(request: HttpRequest, response: HttpResponse) -> dict[str, Any] | None:
    """None if nothing was done."""
    if "Location" not in response:
        return getattr(response, "outcome", None)
    said = [(message.level, str(message)) for message in messages.get_messages(request)]
    _say(request, said)  # reading them used them up
    refused = said and all(level == messages.ERROR for level, _text in said)
    return None if refused else {"url": response["Location"], "said": said}


def _say_again(request: HttpRequest, outcome: dict[str, Any]) -> HttpResponse:
    list(messages.get_messages(request))  # the browser may have kept those of the first answer
    messages.info(request, _("This is done already, and was not done again."))
    _say(request, outcome["said"])
    return redirect(outcome["url"])


def _receipt_key(request: HttpRequest) -> str | None:
    # Django masks the CSRF token anew for each page, so it can stand in for a missing stamp.
    page = request.POST.get(STAMP) or request.POST.get(CSRF)
    sent = sorted(item for item in request.POST.lists() if item[0] != CSRF)
    return digest(request.get_full_path(), page, sent) if page else None


def was_done(request: HttpRequest) -> bool:
    """It needs no login, as the action itself may have ended that."""
    return bool((key := _receipt_key(request)) and receipts.outcome_of(key))


def _carry_out(request: HttpRequest, act: Callable[[], HttpResponse]) -> HttpResponse:
    if not (key := _receipt_key(request)):
        return act()
    for _try in _patiently():
        if receipts.take(key, REMEMBERED):
            response = act()  # if it raises, nobody knows how far it came, so the receipt stays open
            if outcome := _outcome(request, response):
                receipts.settle(key, outcome)
            else:
                receipts.give_back(key)
            return response
        if outcome := receipts.outcome_of(key):
            return _say_again(request, outcome)
    text = _("This was sent before, and is still under way or was cut off. See here what was done.")
    messages.warning(request, text)
    return redirect("admin:audit")


def guarded(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def run(request: HttpRequest, **row: Any) -> HttpResponse:
        if request.method != "POST":
            return view(request, **row)
        # The forms of one row take turns, so that what a view has read is still true when it writes.
        # One that may be slow names a part of the row in its address, and holds up only that.
        with alone(request.path, request.GET.get("part")) if row else nullcontext():
            return _carry_out(request, lambda: view(request, **row))

    return run
