"""Sending many executions again, watching that, and stopping it."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from timers import timing
from timers.api.base import Reply, Route
from timers.api.executions import CountSerializer, Filters, refuse_empty
from timers.definition.fields import Word
from timers.errors import NotFound
from timers.models import Replay
from timers.store import clock
from timers.store.editing import replays
from timers.store.queries.executions import ExecutionSelection
from timers.store.queries.replays import besides_running, latest


class ReplaySerializer(Filters):
    state = Word(["failed"], required=False)
    retrying = serializers.BooleanField(
        default=False, help_text="Start those that wait for a retry, in place of the failed ones."
    )
    dry_run = serializers.BooleanField(default=False)
    per_second = serializers.IntegerField(
        required=False,
        min_value=1,
        max_value=10**6,
        help_text="How many to start each second; all at once if left out.",
    )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        refuse_empty(given)
        if given["retrying"] and "state" in given:
            problem = "Executions that wait for a retry are not failed. Leave out 'state' or 'retrying'."
            raise serializers.ValidationError({"state": [problem]})
        return given


class ReplayProgressSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    state = serializers.CharField(help_text="`running`, `finished` or `stopped`.")
    retrying = serializers.BooleanField()
    timer = serializers.CharField(allow_null=True)
    host = serializers.CharField(allow_null=True)
    per_second = serializers.IntegerField(allow_null=True)
    count = serializers.IntegerField(help_text="How many it found at its start.")
    sent = serializers.IntegerField(help_text="How many it has handed to the workers.")
    started_at = serializers.DateTimeField()
    ended_at = serializers.DateTimeField(allow_null=True)


class ReplaysSerializer(serializers.Serializer):
    results = ReplayProgressSerializer(many=True)


def _present(replay: Replay) -> dict[str, Any]:
    return {
        "id": replay.pk,
        "state": replay.state,
        **{key: replay.selection[key] for key in ("retrying", "timer", "host")},
        "per_second": replay.per_second,
        "count": replay.total,
        "sent": replay.sent,
        "started_at": timing.format_instant(replay.started_at),
        "ended_at": replay.ended_at and timing.format_instant(replay.ended_at),
    }


@extend_schema(tags=["executions"], request=ReplaySerializer, responses=CountSerializer)
class Start(Route):
    takes_query = ("POST",)

    @extend_schema(operation_id="replay_executions")
    def post(self, request: Request) -> Reply:
        """Send failed executions again, under their old ids. The fields may also be in the query."""
        filters = ReplaySerializer().run_validation({**self.query, **self.body})
        dry_run, per_second = filters.pop("dry_run"), filters.pop("per_second", None)
        chosen = ExecutionSelection([self.actor.app.pk], **filters).replayable(clock.now())
        if dry_run:
            found = besides_running(chosen).extent()
            return Reply({"count": found.number if found else 0})
        if not (replay := replays.start(self.actor, chosen, per_second)):
            return Reply({"count": 0})
        return Reply({"count": replay.sent if replay.state == "finished" else replay.total})


@extend_schema(tags=["executions"], responses=ReplaysSerializer)
class ReplayList(Route):
    @extend_schema(operation_id="list_replays")
    def get(self, request: Request) -> Reply:
        """The replays that are running, and then the latest 100 others."""
        return Reply({"results": [_present(replay) for replay in latest([self.actor.app.pk])]})


@extend_schema(tags=["executions"], request=None, responses=ReplayProgressSerializer)
class Stop(Route):
    takes_body = ()

    @extend_schema(operation_id="stop_replay")
    def post(self, request: Request, id: str) -> Reply:
        """What it has not sent stays failed, or waits for its own retry."""
        if not (id.isascii() and id.isdigit() and len(id) < 19):
            raise NotFound("There is no such replay.")
        return Reply(_present(replays.stop(self.actor, int(id))))
