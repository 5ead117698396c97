"""GET /upcoming."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from timers import timing
from timers.api.base import Reply, Route
from timers.api.pages import filters_of, numbers_of_cursor, page_of, page_reply
from timers.api.timers import TimerQuery, selection_of
from timers.definition.fields import Instant
from timers.store import clock
from timers.store.queries import due_times


class UpcomingQuery(TimerQuery):
    since = Instant(required=False, help_text="Due at or after this instant; by default, now.")
    until = Instant(required=False, help_text="Due at or before this instant, at most 31 days ahead.")


class DueTimeSerializer(serializers.Serializer):
    timer = serializers.CharField()
    scheduled_for = serializers.DateTimeField()


@extend_schema(tags=["timers"], parameters=[UpcomingQuery], responses=page_of(DueTimeSerializer))
class Upcoming(Route):
    takes_query = ("GET",)

    @extend_schema(operation_id="list_upcoming")
    def get(self, request: Request) -> Reply:
        """The coming due times of active timers, in order."""
        query = UpcomingQuery().run_validation(self.query)
        filters = filters_of(query)
        since, until = due_times.span(filters.pop("since", None), filters.pop("until", None), clock.now())
        chosen = selection_of(self.actor.app, filters)
        found, last = due_times.page(chosen, since, until, numbers_of_cursor(query, "N,N,N"), query["limit"])
        results = [{"timer": each.name, "scheduled_for": timing.format_instant(each.at)} for each in found]
        return page_reply(request, results, last and ",".join(map(str, last)))
