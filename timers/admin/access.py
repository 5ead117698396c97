"""Who may see and change what. Every page names the least role that it needs."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from timers.admin import pages
from timers.admin.language import translated
from timers.errors import Conflict, Moving, NotFound
from timers.models import App
from timers.store import availability, databases, ownership
from timers.store.audit import Actor

M = TypeVar("M", bound=Model)
T = TypeVar("T")
View = Callable[..., HttpResponse]


class NotAllowed(Conflict):
    """An action on many rows reports it for each, and any other page ends with it."""


class Access:
    def __init__(self, request: HttpRequest, to_change: bool = False) -> None:
        user: Any = request.user
        self.name: str = user.get_username()
        self.is_superuser: bool = user.is_superuser
        self._to_change = to_change or request.method == "POST"
        granted = App.objects.filter(removed_at=None) if self.is_superuser else user.xtimer_apps.all()
        self.apps: dict[int, App] = {app.pk: app for app in granted.order_by("name")}
        # The ids of the apps that may be changed.
        self.operated = set(
            self.apps if self.is_superuser else user.operated_apps.values_list("pk", flat=True)
        )
        # Once the request is about one app, this is about that app.
        self.may_change = self.is_superuser or bool(self.operated)
        # The databases that do not answer. Their apps are left out.
        self.missing: list[str] = []
        self._granted = len(self.apps)
        if databases.SEVERAL:
            self._read_apps_at_home()

    def _read_apps_at_home(self) -> None:
        found = availability.ask_each(lambda: ownership.own_apps().filter(removed_at=None).in_bulk(self.apps))
        at_home = {pk: app for some in found.given.values() for pk, app in some.items()}
        self.apps = {pk: at_home[pk] for pk in self.apps if pk in at_home}
        self.missing = list(found.errors)

    @property
    def is_incomplete(self) -> bool:
        return len(self.apps) < self._granted

    def _turn_to(self, pk: int, to_change: bool) -> None:
        if pk not in self.apps:
            raise Http404
        self.may_change = pk in self.operated
        if to_change and not self.may_change:
            raise NotAllowed(_("You are only a viewer of “%s”.") % self.apps[pk])

    def chosen(self, pk: int | None) -> list[int]:
        """What a filter by app means. Without one, an action takes only the apps that it may change."""
        if pk:
            self._turn_to(pk, self._to_change)
            return [pk]
        return [each for each in self.apps if each in self.operated or not self._to_change]

    def app(self, pk: int) -> App:
        """The rest of the request works in its database."""
        self._turn_to(pk, self._to_change)
        ownership.enter(self.apps[pk])
        return self.apps[pk]

    def actor(self, app_id: int) -> Actor:
        self._turn_to(app_id, to_change=True)
        return Actor(self.app(app_id), self.name)

    def each(self, ask: Callable[[list[int]], T], apps: Iterable[int] | None = None) -> list[T]:
        """Asks each database that has any of these apps, or of all, about those that it has."""
        by_database: dict[str, list[int]] = {}
        for pk in self.apps if apps is None else apps:
            by_database.setdefault(self.apps[pk].database, []).append(pk)
        answers = []
        for name, own in (by_database or {databases.DEFAULT: []}).items():
            with databases.use(name):
                answers.append(ask(own))
        return answers

    def gather(self, ask: Callable[[list[int]], Iterable[T]], apps: Iterable[int] | None = None) -> list[T]:
        return [row for rows in self.each(lambda own: list(ask(own)), apps) for row in rows]

    def tables(self, model: type[M]) -> list[QuerySet[M]]:
        """The rows that may be seen, in each database."""
        return self.each(lambda own: model._default_manager.using(databases.current()).filter(app__in=own))

    def find(self, model: type[M], pk: object) -> M:
        """Another app's row is as missing as one that does not exist. It enters the row's database."""
        for rows in self.tables(model):
            for row in rows.filter(pk=pk):
                self.app(row.app_id)  # type: ignore[attr-defined]
                return row
        raise Http404


def _for(allowed: Callable[[Access], bool], to_change: bool = False) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
            access = request.access = Access(request, to_change)  # type: ignore[attr-defined]
            if not allowed(access):
                return pages.not_allowed(request)
            try:
                return view(request, access, **arguments)
            except pages.Question as question:
                return question.page
            except NotAllowed as refusal:
                return pages.notice(request, _("Not allowed"), translated(refusal.detail), 403)
            except Moving as refusal:
                return pages.notice(request, _("Not available"), translated(refusal.detail), 503)
            except (Http404, NotFound):
                if access.is_incomplete:
                    text = _("It may belong to an app whose database is not available.")
                    return pages.notice(request, _("Not available"), text, 503)
                text = _(
                    "It does not exist, is past its retention, or belongs to an app that you cannot see."
                )
                return pages.notice(request, _("Not found"), text, 404)

        return guarded

    return decorate


for_viewers = _for(lambda access: True)
for_operators = _for(lambda access: access.may_change, to_change=True)
for_superusers = _for(lambda access: access.is_superuser)
