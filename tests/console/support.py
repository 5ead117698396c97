"""The console in the test's own process, used through its forms as a browser would."""

import html
from html.parser import HTMLParser

from axes.models import AccessAttempt
from django.apps import apps
from django.contrib.auth.models import User
from django.test import Client
from django.utils.html import strip_tags
from django_celery_beat.models import PeriodicTask

from timers.models import App, Broker, Receipt, Timer
from timers.store.accounts import people
from timers.store.accounts.people import Role


class _Forms(HTMLParser):
    """Each form of a page: its attributes, what a browser would send for it, and its buttons."""

    def __init__(self, page):
        super().__init__()
        self.forms, self._select, self._textarea = [], None, None
        self._values, self._buttons = {}, []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name = given.get("name")
        if tag == "form":
            self._values, self._buttons = {}, []
            self.forms.append((given, self._values, self._buttons))
        elif tag == "button" and given.get("type") != "button":
            self._buttons.append({name: given.get("value", "")} if name else {})
        elif tag == "input" and name and (given.get("type") != "checkbox" or "checked" in given):
            self._values.setdefault(name, []).append(given.get("value", "on" if "checked" in given else ""))
        elif tag == "select":
            self._select = name
        elif tag == "option" and ("selected" in given or self._select not in self._values):
            self._values[self._select] = [given["value"]]
        elif tag == "textarea":
            self._textarea = name

    def handle_data(self, data):
        if self._textarea:
            self._values[self._textarea] = [data.removeprefix("\n").replace("\n", "\r\n")]
            self._textarea = None


def controls(response):
    """What a browser would send for all of a page's controls."""
    every = {name: sent for _, values, _ in _Forms(response.text).forms for name, sent in values.items()}
    return {name: sent[0] if len(sent) == 1 else sent for name, sent in every.items()}


def filled(response, button="", typed=None):
    """The address and the data that pressing a button sends. It is given by its value or its name, if any."""
    for form, values, buttons in _Forms(response.text).forms:
        acts = form.get("method") == "post" and "logout" not in form.get("action", "")
        for pressed in buttons if acts else ():
            if button in (*pressed, *pressed.values()) if button else not pressed:
                address = form.get("action") or response.wsgi_request.get_full_path()
                return address, {**values, **pressed, **(typed or {})}
    raise AssertionError(f"No button {button!r} in: {words(response)}")


def press(person, page, button, typed=None):
    return person.client.post(*filled(page, button, typed), follow=True)


def everything():
    """All that is stored, but for the receipts of forms."""
    models = [*apps.get_app_config("timers").get_models(), User, PeriodicTask, AccessAttempt]
    links = [User.groups.through, App.people.through, App.operators.through, Broker.apps.through]
    return {
        each: list(each.objects.order_by("pk").values()) for each in models + links if each is not Receipt
    }


def words(response):
    return " ".join(html.unescape(strip_tags(response.text.replace("<td", " <td"))).split())


def timer_page(name):
    return f"timers/timer/{Timer.objects.get(name=name, tombstone=0).pk}/"


class Person:
    def __init__(self, name, role, *apps, viewed=()):
        self.user, self.client = User(username=name), Client()
        people.save(self.user, Role(role), apps, "a test", new_password=False, viewed=viewed)
        self.client.force_login(self.user)

    def get(self, path, **query):
        return self.client.get(f"/admin/{path}", query or None, follow=True)

    def post(self, path, data):
        return self.client.post(f"/admin/{path}", data, follow=True)

    def submit(self, path, typed=None):
        """Open a form, type into it, and send it."""
        return self.post(path, {**controls(self.get(path)), **(typed or {})})
