"""The routes under /executions."""

from functools import partial
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from timers.api.base import Reply, Route
from timers.api.pages import PageQuery, cursor_of, filters_of, page, page_of, page_reply
from timers.definition.fields import Body, BoundedList, Instant, Strict, Text, Word
from timers.models import Attempt, Execution, Origin, State
from timers.store.editing import dismissals, long_jobs, reruns
from timers.store.queries import attempts, execution_json, execution_reads, lookup
from timers.store.queries.executions import ExecutionSelection


class TriedSerializer(serializers.Serializer):
    host = serializers.CharField()
    url = serializers.CharField()
    status_code = serializers.IntegerField(allow_null=True)
    error = serializers.CharField(allow_null=True)


class AttemptSerializer(serializers.Serializer):
    number = serializers.IntegerField()
    started_at = serializers.DateTimeField()
    duration_ms = serializers.IntegerField(allow_null=True)
    status_code = serializers.IntegerField(allow_null=True)
    error = serializers.CharField(allow_null=True)
    response = serializers.CharField(allow_blank=True, help_text="The first 1 KiB.")
    worker = serializers.CharField()
    tried = TriedSerializer(
        many=True, required=False, help_text="With `urls`: each that was called, in order."
    )
    request = serializers.DictField(
        allow_null=True,
        help_text="The `method`, `url`, `headers` and `body` that it sent, with secrets masked; "
        "for another type of target, that target. Null if an earlier release kept too little.",
    )


class ExecutionSerializer(serializers.Serializer):
    id = serializers.CharField(help_text="Also the callback's `webhook-id`.")
    timer = serializers.CharField()
    scheduled_for = serializers.DateTimeField()
    state = serializers.ChoiceField(State.values)
    reason = serializers.CharField(allow_null=True)
    attempt_count = serializers.IntegerField()
    next_attempt_at = serializers.DateTimeField(allow_null=True)
    lateness_ms = serializers.IntegerField(allow_null=True, help_text="Of the first attempt.")
    finished_at = serializers.DateTimeField(allow_null=True)
    duration_ms = serializers.IntegerField(
        allow_null=True,
        help_text="Once finished: of the last attempt, up to a long job's report.",
    )
    part_index = serializers.IntegerField(allow_null=True)
    part_count = serializers.IntegerField(allow_null=True)
    part = serializers.CharField(allow_null=True)
    origin = serializers.ChoiceField(Origin.values)
    caused_by = serializers.CharField(allow_null=True, help_text="The execution that a follow-up follows.")
    missed_deadline = serializers.BooleanField()


class ExecutionDetailSerializer(ExecutionSerializer):
    followed_by = serializers.ListField(child=serializers.CharField(), help_text="The ids of its follow-ups.")
    attempts = AttemptSerializer(many=True, help_text="The latest 100, or fewer once they hold 4 MiB.")


class CountSerializer(serializers.Serializer):
    count = serializers.IntegerField()


class NameFilters(Strict):
    prefix = Text(
        required=False, allow_blank=True, max_length=200, help_text="The start of the timer's name."
    )
    label = BoundedList(child=Text(max_length=264), required=False, max_length=20, help_text="key:value")  # type: ignore[assignment]

    def validate_label(self, labels: list[str]) -> list[list[str]]:
        if not all(":" in label for label in labels):
            raise serializers.ValidationError("Write it as key:value.")
        return [label.split(":", 1) for label in labels]


def refuse_empty(filters: dict[str, Any]) -> None:
    """For a route that acts on what they find. An empty one is most likely a variable that was not set."""
    for key, value in filters.items():
        if value in ("", []):
            raise serializers.ValidationError({key: ["Is empty, so it would match every timer."]}, "blank")


class Filters(NameFilters):
    timer = Text(required=False, max_length=200, help_text="A timer's name.")
    state = Word(State.values, required=False)
    since = Instant(required=False, help_text="Due at or after this instant.")
    until = Instant(required=False, help_text="Due at or before this instant.")
    host = Text(required=False, max_length=260, help_text="The destination, with or without its port.")
    missed_deadline = serializers.BooleanField(required=False)


class ExecutionQuery(Filters, PageQuery):
    pass


class HeartbeatSerializer(Strict):
    attempt = serializers.IntegerField(min_value=1, max_value=10**9, help_text="From `xtimer-attempt`.")
    ok = serializers.BooleanField(default=True)
    message = Body(default="", allow_null=True)


class ReportSerializer(HeartbeatSerializer):
    ok = serializers.BooleanField()


# Building a serializer costs more than running it, and `run_validation` keeps no state.
_QUERY, _HEARTBEAT, _REPORT = ExecutionQuery(), HeartbeatSerializer(), ReportSerializer()


@extend_schema(tags=["executions"], parameters=[ExecutionQuery], responses=page_of(ExecutionSerializer))
class ExecutionList(Route):
    takes_query = grouped = ("GET",)

    @extend_schema(operation_id="list_executions")
    def get(self, request: Request) -> Reply:
        """Executions, the latest due time first. Those of the next few seconds are already there."""
        query = _QUERY.run_validation(self.query)
        if filters_of(query).keys() == {"timer"}:
            after = cursor_of(query, Execution)
            return page_reply(
                request, *execution_reads.of_timer(self.actor, query["timer"], after, query["limit"])
            )
        self.leave_the_group()
        chosen = ExecutionSelection([self.actor.app.pk], **filters_of(query))
        return page(request, query, Execution, chosen.latest_first(), execution_json.listed)


@extend_schema(tags=["executions"], parameters=[PageQuery], responses=page_of(AttemptSerializer))
class AttemptList(Route):
    takes_query = ("GET",)

    @extend_schema(operation_id="list_attempts")
    def get(self, request: Request, id: str) -> Reply:
        """All attempts of an execution that have ended, the first one first."""
        query = PageQuery().run_validation(self.query)
        execution = lookup.execution(self.actor.app, id)
        present = partial(execution_json.listed_attempts, [execution])
        return page(request, query, Attempt, attempts.oldest_first(execution), present)


one_execution = extend_schema(tags=["executions"], request=None, responses=ExecutionDetailSerializer)


@one_execution
class ExecutionDetail(Route):
    grouped = ("GET",)

    @extend_schema(operation_id="get_execution")
    def get(self, request: Request, id: str) -> Reply:
        return Reply(execution_reads.in_full(self.actor, id))


@one_execution
class Retry(Route):
    takes_body = ()

    @extend_schema(operation_id="retry_execution")
    def post(self, request: Request, id: str) -> Reply:
        """Send a finished execution again, with expiry and the retry budget afresh."""
        reruns.retry(self.actor, id)
        return Reply(execution_reads.in_full(self.actor, id))


@one_execution
class Cancel(Route):
    takes_body = ()

    @extend_schema(operation_id="cancel_execution")
    def post(self, request: Request, id: str) -> Reply:
        """A call that is under way ends by itself, and is not retried."""
        dismissals.cancel(self.actor, id)
        return Reply(execution_reads.in_full(self.actor, id))


@one_execution
class Complete(Route):
    grouped = ("POST",)

    @extend_schema(operation_id="complete_execution", request=ReportSerializer)
    def post(self, request: Request, id: str) -> Reply:
        """The receiver's report on a long job. One from a stale attempt is 409."""
        report = _REPORT.run_validation(self.body)
        return Reply(
            long_jobs.complete(self.actor, id, report["attempt"], report["ok"], report["message"] or "")
        )


@one_execution
class Heartbeat(Route):
    grouped = ("POST",)

    @extend_schema(operation_id="heartbeat_execution", request=HeartbeatSerializer)
    def post(self, request: Request, id: str) -> Reply:
        """Restart a long job's `complete_within`. A `message` shows in the execution's `reason`."""
        beat = _HEARTBEAT.run_validation(self.body)
        if not beat["ok"]:
            raise serializers.ValidationError(
                {"ok": ["A heartbeat cannot report a failure. Use 'complete'."]}
            )
        return Reply(long_jobs.heartbeat(self.actor, id, beat["attempt"], beat["message"] or ""))
