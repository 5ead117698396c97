"""Lists, a page at a time, by cursor."""

import base64
import re
from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Length
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from timers.definition.fields import Strict
from timers.models.fields import JsonText, Sealed
from timers.store import sql

# A page ends early once its rows hold this much JSON.
PAGE_CHARACTERS = 2 << 20


class PageQuery(Strict):
    limit = serializers.IntegerField(default=100, min_value=1, max_value=1000)
    cursor = serializers.CharField(required=False, help_text="From the previous page's `next`.")

    def validate_cursor(self, cursor: str) -> str:
        try:
            return base64.b64decode(cursor + "=" * (-len(cursor) % 4), "-_", validate=True).decode()
        except ValueError:
            raise ValidationError("Not a cursor. Follow the 'next' link of a page.") from None


def _secret_columns(model: Any) -> list[str]:
    return [field.name for field in model._meta.concrete_fields if isinstance(field, Sealed)]


def _how_many_fit(model: Any, ids: list[Any]) -> int:
    columns = [Length(field.name) for field in model._meta.concrete_fields if isinstance(field, JsonText)]
    if not columns:
        return len(ids)
    count = total = 0
    for chunk in sql.chunks(ids, 100):
        sizes = {
            pk: lengths for pk, *lengths in model.objects.filter(pk__in=chunk).values_list("pk", *columns)
        }
        for pk in chunk:
            count, total = count + 1, total + sum(filter(None, sizes.get(pk, ())))
            if total >= PAGE_CHARACTERS:
                return count
    return count


def page(
    request: Request,
    query: dict[str, Any],
    ranges: list[QuerySet[Any]],
    order: str,
    present: Callable[[list[Any]], list[dict[str, Any]]],
) -> Response:
    """`order` is a unique column, with '-' for descending. The ranges are merged in that order."""
    key, limit = order.lstrip("-"), query["limit"]
    if "cursor" in query:
        if key == "id" and not re.fullmatch("[0-9a-f]{32}", query["cursor"]):
            raise ValidationError({"cursor": ["This cursor belongs to another list."]})
        beyond = {f"{key}__{'gt' if key == order else 'lt'}": query["cursor"]}
        ranges = [rows.filter(**beyond) for rows in ranges]
    keys = [pair for rows in ranges for pair in rows.order_by(order).values_list("pk", key)[: limit + 1]]
    keys.sort(key=lambda pair: pair[1], reverse=key != order)
    model = ranges[0].model
    ids = [pk for pk, _ in keys[:limit]]
    ids = ids[: _how_many_fit(model, ids)]
    following = None
    if len(keys) > len(ids):
        cursor = base64.urlsafe_b64encode(keys[len(ids) - 1][1].encode()).decode().rstrip("=")
        following = replace_query_param(request.build_absolute_uri(), "cursor", cursor)
    found = {row.pk: row for row in model.objects.filter(pk__in=ids).defer(*_secret_columns(model))}
    return Response({"results": present([found[pk] for pk in ids if pk in found]), "next": following})


def page_of(item: type[serializers.Serializer]) -> type[serializers.Serializer]:
    fields = {"results": item(many=True), "next": serializers.URLField(allow_null=True)}
    return type(item.__name__.replace("Serializer", "Page"), (serializers.Serializer,), fields)
