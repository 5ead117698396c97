"""The routes under /timers, and /batch."""

from collections import Counter
from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field, inline_serializer
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request

from timers import timing
from timers.api import conditions, executions, tracing
from timers.api.base import Reply, Route
from timers.api.pages import PageQuery, filters_of, page, page_of
from timers.definition.fields import BoundedList, Name, Strict, Text, Word
from timers.definition.runs import RunSerializer
from timers.definition.timer import (
    BackfillSerializer,
    Definition,
    TimerSerializer,
    clean_backfill,
    clean_timer,
)
from timers.models import App, Timer
from timers.store import clock
from timers.store.editing import backfills, batches, definitions, runs, timers
from timers.store.queries import lookup
from timers.store.queries.timers import Progress, TimerSelection, progress

MAX_BATCH = 1000
MAX_TIMERS_AT_FAULT = 100
DELETE_OUTCOMES = ["cancelled", "in_flight", "already_fired"]


def _shown(timer: Timer, throttle: str | None, reached: Progress) -> dict[str, Any]:
    return {
        **definitions.masked_definition(timer, throttle),
        "state": reached.state,
        "next_run_at": None if reached.next_run_at is None else timing.format_instant(reached.next_run_at),
        "created_at": timing.format_instant(timer.created_at),
        "updated_at": timing.format_instant(timer.updated_at),
    }


def present(some: list[Timer]) -> list[dict[str, Any]]:
    throttles, reached = definitions.throttle_names(some), progress(some)
    return [_shown(timer, throttles.get(timer.throttle_id), reached[timer.pk]) for timer in some]


def _reply(stored: timers.Stored, has_etag: bool = True) -> Reply:
    shown = _shown(stored.timer, stored.throttle, stored.progress)
    headers = conditions.etag(stored.timer) if has_etag else None
    return Reply(shown, 201 if stored.outcome == "created" else 200, headers)


def _patch(route: Route, name: str, fields: Definition) -> Reply:
    return _reply(timers.patch(route.actor, name, fields, conditions.tags_asked_for(route.sent)))


class TimerFilters(executions.NameFilters):
    state = Word(["active", "paused", "finished"], required=False)
    source = Text(required=False, max_length=100)  # type: ignore[assignment]
    host = Text(required=False, max_length=260, help_text="The destination, with or without its port.")
    endpoint = Name(required=False)
    throttle = Name(required=False)
    calendar = Name(required=False)

    def validate_host(self, host: str) -> str:
        if not host.strip():
            raise ValidationError("This field may not be blank.", "blank")
        if "/" in host:
            raise ValidationError("Give a host, such as orders or orders:8000, and not a URL.")
        return host


def selection_of(app: App, filters: dict[str, Any]) -> TimerSelection:
    return TimerSelection([app.pk], labels=filters.pop("label", []), **filters)


class TimerQuery(PageQuery, TimerFilters):
    pass


@extend_schema(tags=["timers"])
class TimerList(Route):
    takes_query = ("GET",)
    grouped = ("POST",)

    @extend_schema(operation_id="list_timers", parameters=[TimerQuery], responses=page_of(TimerSerializer))
    def get(self, request: Request) -> Reply:
        """The app's timers, by name."""
        query = TimerQuery().run_validation(self.query)
        chosen = selection_of(self.actor.app, filters_of(query))
        return page(request, query, Timer, chosen.in_name_order(), present)

    @extend_schema(
        operation_id="create_timer",
        request=TimerSerializer,
        responses={200: TimerSerializer, 201: TimerSerializer},
    )
    def post(self, request: Request) -> Reply:
        """Create a timer once. The same name and definition again is 200; another definition is 409."""
        definition = tracing.added(self.sent, clean_timer(self.body, self.caller.now))
        return _reply(timers.create(self.actor, definition), has_etag=False)


@extend_schema(tags=["timers"], request=TimerSerializer, responses=TimerSerializer)
class TimerDetail(Route):
    grouped = ("GET", "PUT", "PATCH", "DELETE")

    def _definition(self, name: str, partial: bool) -> Definition:
        definition = clean_timer({"name": name, **self.body}, self.caller.now, partial)
        if definition["name"] != name:
            raise ValidationError({"name": ["Differs from the name in the URL. A timer cannot be renamed."]})
        return tracing.added(self.sent, definition)

    @extend_schema(operation_id="get_timer", parameters=[conditions.ETAG])
    def get(self, request: Request, name: str) -> Reply:
        return _reply(timers.get(self.actor, name))

    @extend_schema(
        operation_id="set_timer",
        parameters=[conditions.IF_MATCH],
        responses={200: TimerSerializer, 201: TimerSerializer},
    )
    def put(self, request: Request, name: str) -> Reply:
        """Set the alarm. An unchanged schedule keeps its next run; `after` counts anew."""
        tags = conditions.tags_asked_for(self.sent)
        return _reply(
            timers.put(self.actor, self._definition(name, partial=False), tags), has_etag=bool(tags)
        )

    @extend_schema(operation_id="patch_timer", parameters=[conditions.IF_MATCH, conditions.ETAG])
    def patch(self, request: Request, name: str) -> Reply:
        """Replace the given top-level fields."""
        return _patch(self, name, self._definition(name, partial=True))

    @extend_schema(
        operation_id="delete_timer",
        parameters=[conditions.IF_MATCH],
        responses={200: inline_serializer("Deleted", {"outcome": serializers.ChoiceField(DELETE_OUTCOMES)})},
    )
    def delete(self, request: Request, name: str) -> Reply:
        """`cancelled` means that no call is under way, and none will start."""
        return Reply({"outcome": timers.delete(self.actor, name, conditions.tags_asked_for(self.sent))})


@extend_schema(tags=["timers"], request=None, responses=TimerSerializer)
class Pause(Route):
    takes_body = ()
    grouped = ("POST",)

    @extend_schema(operation_id="pause_timer", parameters=[conditions.IF_MATCH])
    def post(self, request: Request, name: str) -> Reply:
        """Due times inside a pause never run. Executions due before it are held."""
        return _patch(self, name, {"paused": True})


@extend_schema(tags=["timers"], request=None, responses=TimerSerializer)
class Resume(Route):
    takes_body = ()
    grouped = ("POST",)

    @extend_schema(operation_id="resume_timer", parameters=[conditions.IF_MATCH])
    def post(self, request: Request, name: str) -> Reply:
        """Held executions go on, and an overdue one-shot fires."""
        return _patch(self, name, {"paused": False})


@extend_schema(tags=["timers"], request=RunSerializer, responses={201: executions.ExecutionDetailSerializer})
class Run(Route):
    takes_null = True
    grouped = ("POST",)

    @extend_schema(operation_id="run_timer")
    def post(self, request: Request, name: str) -> Reply:
        """One extra execution now. The schedule is left alone."""
        return Reply(runs.run_now(self.actor, name, self.body, tracing.context(self.sent)), 201)


@extend_schema(tags=["timers"], request=BackfillSerializer, responses=executions.CountSerializer)
class Backfill(Route):
    @extend_schema(operation_id="backfill_timer")
    def post(self, request: Request, name: str) -> Reply:
        """Run up to 10,000 past due times."""
        asked = clean_backfill(self.body, lookup.timer(self.actor.app, name).schedule["timezone"])
        return Reply({"count": backfills.backfill(self.actor, name, **asked)})


@extend_schema_field(TimerSerializer)
class UncheckedTimer(serializers.Field):
    def to_internal_value(self, data: Any) -> Any:
        return data


@extend_schema_field({"$ref": "#/components/schemas/PatchedTimer"})
class UncheckedPatch(UncheckedTimer):
    pass


def _clean_each(raw_timers: list[Any], partial: bool) -> list[Definition]:
    now, cleaned, problems = clock.now() if raw_timers else 0, [], {}
    for position, raw in enumerate(raw_timers):
        try:
            cleaned.append(clean_timer(raw, now, partial))
            if partial and "name" not in raw:
                raise ValidationError({"name": ["This field is required."]}, "required")
        except ValidationError as error:
            problems[str(position)] = error.detail
            if len(problems) == MAX_TIMERS_AT_FAULT:
                break
    if problems:
        raise ValidationError(problems)
    return cleaned


class BatchSerializer(Strict):
    put = BoundedList(child=UncheckedTimer(), default=list, max_length=MAX_BATCH)
    patch = BoundedList(
        child=UncheckedPatch(), default=list, max_length=MAX_BATCH, help_text="Each needs its `name`."
    )
    delete = BoundedList(child=Name(), default=list, max_length=MAX_BATCH)
    dry_run = serializers.BooleanField(default=False)

    def validate_put(self, raw_timers: list[Any]) -> list[Definition]:
        return _clean_each(raw_timers, partial=False)

    def validate_patch(self, raw_timers: list[Any]) -> list[Definition]:
        return _clean_each(raw_timers, partial=True)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if len(attrs["put"]) + len(attrs["patch"]) + len(attrs["delete"]) > MAX_BATCH:
            too_many = f"With 'patch' and 'delete', at most {MAX_BATCH:,} items."
            raise ValidationError({"put": [too_many]}, "max_length")
        seen = Counter(attrs["delete"])
        for key in ("put", "patch"):
            for position, definition in enumerate(attrs[key]):
                if "name" in definition:
                    if seen[definition["name"]]:
                        raise ValidationError(
                            {f"{key}.{position}.name": ["This name is in the batch twice."]}
                        )
                    seen[definition["name"]] += 1
        return attrs


class BatchResultSerializer(serializers.Serializer):
    name = serializers.CharField()
    outcome = serializers.ChoiceField(["created", "updated", "unchanged", *DELETE_OUTCOMES, "not_found"])
    changes = serializers.ListField(
        child=serializers.DictField(),
        required=False,
        help_text="For `updated`: each `field`, `from` and `to`.",
    )


@extend_schema(
    tags=["timers"],
    request=BatchSerializer,
    responses=inline_serializer("BatchResults", {"results": BatchResultSerializer(many=True)}),
)
class Batch(Route):
    @extend_schema(operation_id="batch")
    def post(self, request: Request) -> Reply:
        """Set, change and delete up to 1,000 timers, all or nothing."""
        asked = BatchSerializer().run_validation(self.body)
        puts, patches = ([tracing.added(self.sent, each) for each in asked[key]] for key in ("put", "patch"))
        done = batches.batch(self.actor, puts, asked["delete"], asked["dry_run"], patches)
        results = [
            {"name": name, "outcome": outcome, **({"changes": changes} if changes else {})}
            for name, outcome, changes in done
        ]
        return Reply({"results": results})
