"""The `ETag` and `If-Match` headers."""

from django.http import HttpRequest
from drf_spectacular.utils import OpenApiParameter
from rest_framework.exceptions import ValidationError

from timers.models import Timer
from timers.store.editing import conditional

ETAG = OpenApiParameter("ETag", str, "header", description="Stands for the definition.", response=[200])
IF_MATCH = OpenApiParameter(
    "If-Match", str, "header", description="The `ETag` of a GET, or `*`. 412 if the timer changed or is gone."
)


def etag(timer: Timer) -> dict[str, str]:
    return {"ETag": f'"{conditional.tag_of(timer)}"'}


def tags_asked_for(request: HttpRequest) -> list[str]:
    """Empty if the request has no condition."""
    if (header := request.META.get("HTTP_IF_MATCH")) is None:
        return []
    # A proxy that compresses marks a tag as weak, and a shell drops its quotes.
    tags = [tag for each in header.split(",") if (tag := each.strip().removeprefix("W/").strip('"'))]
    if not tags:
        raise ValidationError({"If-Match": ["Is empty. Give the ETag of a GET, or *."]})
    return tags
