"""The routes under /holds."""

from collections.abc import Sequence
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from timers.api.base import Reply, Route
from timers.api.pages import PageQuery, page, page_of
from timers.definition.fields import Strict
from timers.definition.holds import HoldSerializer, clean_hold
from timers.definition.named import clean_name
from timers.models import Hold
from timers.store import clock
from timers.store.editing.holds import put, release
from timers.store.queries import holds


class ReleaseQuery(Strict):
    at_once = serializers.BooleanField(default=False, help_text="Let the calls go without the hold's rate.")


def _present(some: Sequence[Hold], now: int) -> list[dict[str, Any]]:
    waiting = holds.waiting(some)
    return [
        {
            "name": each.name,
            **holds.as_given(each),
            "state": each.state(now),
            "waiting": waiting[each.pk].number,
        }
        for each in some
    ]


@extend_schema(tags=["holds"])
class HoldList(Route):
    takes_query = ("GET",)

    @extend_schema(operation_id="list_holds", parameters=[PageQuery], responses=page_of(HoldSerializer))
    def get(self, request: Request) -> Reply:
        """Those that are planned, in force, or still releasing."""
        query, now = PageQuery().run_validation(self.query), clock.now()
        return page(
            request, query, Hold, holds.by_name(self.actor.app, now), lambda some: _present(some, now)
        )


@extend_schema(tags=["holds"])
class HoldDetail(Route):
    takes_query = ("DELETE",)

    @extend_schema(operation_id="get_hold", responses=HoldSerializer)
    def get(self, request: Request, name: str) -> Reply:
        now = clock.now()
        return Reply(_present([holds.get(self.actor.app, name, now)], now)[0])

    @extend_schema(
        operation_id="set_hold", request=HoldSerializer, responses={200: HoldSerializer, 201: HoldSerializer}
    )
    def put(self, request: Request, name: str) -> Reply:
        """From a second after the answer, no attempt that the hold covers starts. No timer is changed."""
        hold, created = put(self.actor, clean_name(name), clean_hold(self.body))
        return Reply(_present([hold], clock.now())[0], 201 if created else 200)

    @extend_schema(operation_id="delete_hold", parameters=[ReleaseQuery], responses={204: None})
    def delete(self, request: Request, name: str) -> Response:
        """End the hold. What has gathered starts oldest first, at `release_per_second`."""
        release(self.actor, name, ReleaseQuery().run_validation(self.query)["at_once"])
        return Response(status=204)
