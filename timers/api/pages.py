"""Lists, a page at a time, by cursor."""

import base64
import re
from collections.abc import Callable
from typing import Any

from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.utils.urls import replace_query_param

from timers.api.base import Reply
from timers.definition.fields import Strict
from timers.models import Attempt, Execution
from timers.store.queries.pages import Scan, page_of_rows

# The keys that are not names.
_CURSORS: dict[type, str] = {Execution: "[0-9a-f]{32}", Attempt: "[0-9]{1,9}"}


class PageQuery(Strict):
    limit = serializers.IntegerField(default=100, min_value=1, max_value=1000)
    cursor = serializers.CharField(required=False, help_text="From the previous page's `next`.")

    def validate_cursor(self, cursor: str) -> str:
        try:
            return base64.b64decode(cursor + "=" * (-len(cursor) % 4), "-_", validate=True).decode()
        except ValueError:
            raise ValidationError("Not a cursor. Follow the 'next' link of a page.") from None


def filters_of(query: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in query.items() if key not in ("limit", "cursor")}


def cursor_of(query: dict[str, Any], model: type) -> Any:
    """A cursor is the key of the last row that the page before looked at."""
    if model in _CURSORS and "cursor" in query and not re.fullmatch(_CURSORS[model], query["cursor"]):
        raise ValidationError({"cursor": ["This cursor belongs to another list."]})
    return query.get("cursor")


def numbers_of_cursor(query: dict[str, Any], form: str) -> tuple[int, ...]:
    """For a list that is in the order of several numbers. In `form`, each is an N."""
    if "cursor" not in query:
        return ()
    if not re.fullmatch(form.replace("N", "[0-9]{1,18}"), query["cursor"]):
        raise ValidationError({"cursor": ["This cursor belongs to another list."]})
    return tuple(map(int, query["cursor"].split(",")))


def page_reply(request: Request, results: list[dict[str, Any]], last: Any) -> Reply:
    following = None
    if last is not None:
        cursor = base64.urlsafe_b64encode(str(last).encode()).decode().rstrip("=")
        following = replace_query_param(request.build_absolute_uri(), "cursor", cursor)
    return Reply({"results": results, "next": following})


def page(
    request: Request,
    query: dict[str, Any],
    model: type,
    scan: Scan,
    present: Callable[[list[Any]], list[dict[str, Any]]],
) -> Reply:
    rows, last = page_of_rows(model, scan, cursor_of(query, model), query["limit"])
    return page_reply(request, present(rows), last)


def page_of(item: type[serializers.Serializer]) -> type[serializers.Serializer]:
    fields = {"results": item(many=True), "next": serializers.URLField(allow_null=True)}
    return type(item.__name__.replace("Serializer", "Page"), (serializers.Serializer,), fields)
