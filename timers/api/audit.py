"""GET /audit."""

from dataclasses import replace

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from timers import timing
from timers.api.base import Reply, Route
from timers.api.pages import PageQuery, filters_of, numbers_of_cursor, page_of, page_reply
from timers.definition.fields import Instant, Text, Word
from timers.models import AuditEntry
from timers.store.queries import one_shots, timers
from timers.store.queries.audit import AuditSelection, has_subject
from timers.store.queries.pages import Cursor, load, quick_page


class AuditQuery(PageQuery):
    subject = Text(required=False, max_length=200, help_text="A whole name, or else a part of one.")
    actor = Text(required=False, max_length=200, help_text="A part is enough.")
    action = Text(required=False, max_length=40, help_text="Such as `timer.delete`. A part is enough.")
    since = Instant(required=False)
    until = Instant(required=False)
    show = Word(
        ["changes", "one_shots"],
        required=False,
        help_text="The one-shots that keys set and delete are listed apart, or found by `subject`.",
    )

    def validate_action(self, action: str) -> str:
        if not action.isascii():
            raise serializers.ValidationError("Give an action, such as timer.delete.")
        return action


class AuditEntrySerializer(serializers.Serializer):
    at = serializers.DateTimeField()
    actor = serializers.CharField()
    action = serializers.CharField()
    subject = serializers.CharField()
    detail = serializers.CharField(allow_blank=True)


def _read(cursor: tuple[int, ...]) -> Cursor:
    """It has the number of a scan, and then a key of the log, a timer's id, or nothing."""
    scan, *key = cursor
    return Cursor(scan, tuple(key) if len(key) == 2 else key[0] if key else None)


def _written(cursor: Cursor) -> str:
    key = cursor.key if isinstance(cursor.key, tuple) else () if cursor.key is None else (cursor.key,)
    return ",".join(map(str, (cursor.scan, *key)))


@extend_schema(tags=["audit"], parameters=[AuditQuery], responses=page_of(AuditEntrySerializer))
class AuditList(Route):
    takes_query = ("GET",)

    @extend_schema(operation_id="list_audit_entries")
    def get(self, request: Request) -> Reply:
        """Who changed what, the latest first."""
        query, apps = AuditQuery().run_validation(self.query), [self.actor.app.pk]
        filters = filters_of(query)
        only_one_shots, chosen = filters.pop("show", "") == "one_shots", AuditSelection(apps, **filters)
        name = chosen.subject
        if name and not (timers.ids_named(apps, name) or has_subject(apps, name)):
            chosen = replace(chosen, subject="", subject_part=name)
        scans = [chosen.latest_first(), one_shots.latest_first(apps, chosen)]
        cursor = _read(numbers_of_cursor(query, "0,N,N|1(,N)?") or (int(only_one_shots),))
        found = quick_page(scans if name or only_one_shots else scans[:1], cursor, query["limit"])
        logged = sum(each.scan == 0 for each in found.cursors)
        entries = load(AuditEntry.objects.all(), found.ids[:logged])
        entries += filter(chosen.admits, one_shots.entries_of(found.ids[logged:]))
        results = [
            {"at": timing.format_instant(each.at)}
            | {key: getattr(each, key) for key in ("actor", "action", "subject", "detail")}
            for each in one_shots.merged(entries)
        ]
        return page_reply(request, results, found.next and _written(found.next))
