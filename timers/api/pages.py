"""Lists, a page at a time, by cursor."""

import base64
from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from timers.definition.fields import Strict


class PageQuery(Strict):
    limit = serializers.IntegerField(default=100, min_value=1, max_value=1000)
    cursor = serializers.CharField(required=False, help_text="From the previous page's `next`.")

    def validate_cursor(self, cursor: str) -> str:
        try:
            return base64.urlsafe_b64decode(cursor + "==").decode()
        except ValueError:
            raise ValidationError("Not a cursor. Follow the 'next' link of a page.") from None


def page(
    request: Request,
    query: dict[str, Any],
    rows: QuerySet[Any],
    order: str,
    present: Callable[[list[Any]], list[dict[str, Any]]],
) -> Response:
    """`order` is a unique column, with '-' for descending."""
    key, limit = order.lstrip("-"), query["limit"]
    if "cursor" in query:
        if key == "id" and not query["cursor"].isascii():
            raise ValidationError({"cursor": ["This cursor belongs to another list."]})
        rows = rows.filter(**{f"{key}__{'gt' if key == order else 'lt'}": query["cursor"]})
    found = list(rows.order_by(order)[: limit + 1])
    following = None
    if len(found) > limit:
        cursor = base64.urlsafe_b64encode(getattr(found[limit - 1], key).encode()).decode().rstrip("=")
        following = replace_query_param(request.build_absolute_uri(), "cursor", cursor)
    return Response({"results": present(found[:limit]), "next": following})


def page_of(item: type[serializers.Serializer]) -> type[serializers.Serializer]:
    fields = {"results": item(many=True), "next": serializers.URLField(allow_null=True)}
    return type(item.__name__.replace("Serializer", "Page"), (serializers.Serializer,), fields)
