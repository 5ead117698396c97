"""The routes under /calendars, /throttles and /endpoints."""

from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from timers.api import conditions
from timers.api.base import Reply, Route
from timers.api.pages import PageQuery, page, page_of
from timers.definition.endpoints import EndpointSerializer, clean_endpoint, clean_endpoint_name
from timers.definition.named import (
    CalendarSerializer,
    ThrottleSerializer,
    clean_calendar,
    clean_name,
    clean_throttle,
)
from timers.models import Calendar, Endpoint, Throttle
from timers.models.app import NamedInApp
from timers.store.editing import calendars, endpoints, named, throttles
from timers.store.queries.pages import by_name


def _present(row: NamedInApp) -> dict[str, Any]:
    if isinstance(row, Endpoint):
        return {"name": row.name, **row.masked}
    if isinstance(row, Calendar):
        return {"name": row.name, **row.days}
    return {key: getattr(row, key) for key in ("name", "per_second", "max_in_flight", "paused")}


class NamedList(Route):
    takes_query = ("GET",)
    model: Any

    def get(self, request: Request) -> Reply:
        query = PageQuery().run_validation(self.query)
        scan = by_name(self.model, self.actor.app)
        return page(request, query, self.model, scan, lambda found: list(map(_present, found)))


class NamedDetail(Route):
    model: Any

    def save(self, name: str) -> tuple[NamedInApp, bool]:
        raise NotImplementedError

    def remove(self, name: str) -> None:
        named.delete(self.model, self.actor, name)

    def get(self, request: Request, name: str) -> Reply:
        return Reply(_present(named.get(self.model, self.actor.app, name)))

    def put(self, request: Request, name: str) -> Reply:
        row, created = self.save(clean_name(name))
        return Reply(_present(row), 201 if created else 200)

    def delete(self, request: Request, name: str) -> Response:
        """Refused with 409 while a timer uses it."""
        self.remove(name)
        return Response(status=204)


def _list_schema(kind: str, item: type[Serializer]) -> Any:
    return extend_schema(
        operation_id=f"list_{kind}s", tags=[f"{kind}s"], parameters=[PageQuery], responses=page_of(item)
    )


def _detail_schema(kind: str, item: type[Serializer]) -> Any:
    tags = [f"{kind}s"]
    return extend_schema_view(
        get=extend_schema(operation_id=f"get_{kind}", tags=tags, responses=item),
        put=extend_schema(
            operation_id=f"set_{kind}", tags=tags, request=item, responses={200: item, 201: item}
        ),
        delete=extend_schema(operation_id=f"delete_{kind}", tags=tags, responses={204: None}),
    )


@extend_schema_view(get=_list_schema("calendar", CalendarSerializer))
class CalendarList(NamedList):
    model = Calendar


@_detail_schema("calendar", CalendarSerializer)
class CalendarDetail(NamedDetail):
    """A country's working days, with the app's own exceptions. A change re-plans its timers."""

    model = Calendar

    def save(self, name: str) -> tuple[Calendar, bool]:
        return calendars.put_calendar(self.actor, name, clean_calendar(self.body))


@extend_schema_view(get=_list_schema("throttle", ThrottleSerializer))
class ThrottleList(NamedList):
    model = Throttle


@_detail_schema("throttle", ThrottleSerializer)
class ThrottleDetail(NamedDetail):
    """A limit over the whole cluster. Its calls start in due order."""

    model = Throttle

    def save(self, name: str) -> tuple[Throttle, bool]:
        return throttles.put_throttle(self.actor, name, clean_throttle(self.body))


@extend_schema_view(get=_list_schema("endpoint", EndpointSerializer))
class EndpointList(NamedList):
    model = Endpoint


@_detail_schema("endpoint", EndpointSerializer)
class EndpointDetail(NamedDetail):
    """A receiver's address and credentials. A change applies to attempts that start a second later."""

    model = Endpoint

    def _refuse_condition(self) -> None:
        if conditions.tags_asked_for(self.request):
            raise ValidationError({"If-Match": ["An endpoint has no ETag. Only timers have one."]})

    def save(self, name: str) -> tuple[Endpoint, bool]:
        self._refuse_condition()
        return endpoints.put(
            self.actor, clean_endpoint_name(name), clean_endpoint(self.body, self.caller.now)
        )

    def remove(self, name: str) -> None:
        self._refuse_condition()
        endpoints.delete(self.actor, name)
