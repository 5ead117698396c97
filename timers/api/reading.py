"""Reading a request's JSON body and its query, in bounded time and memory."""

import json
import math
import re
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from rest_framework.exceptions import APIException, ParseError, ValidationError

from timers.definition.fields import MAX_DEPTH, printable

# Two bytes of JSON can become a hundred in memory.
MAX_CONTAINERS = 500_000
# A query turns the + of an offset into a space.
LOST_PLUS = re.compile(r"(?<=\d) (?=\d\d:?\d\d$)")
HAS_TIME = re.compile(r"\d:\d\d\S* \S+$")


class TooLarge(APIException):
    status_code = 413
    default_code = "too_large"


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key '{printable(key)}' is given twice")
        found[key] = value
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:30]} is not a finite number")
    return number


# `json.loads` would build one for each request.
_decode = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=_finite, parse_constant=_finite).decode


def size_of(request: HttpRequest) -> int:
    """The server has received the body by now, so even a chunked one has a length."""
    return int(request.META.get("CONTENT_LENGTH") or 0)


def read_body(request: HttpRequest) -> bytes:
    if (size := size_of(request)) > settings.MAX_REQUEST_BYTES:
        raise TooLarge(f"A request may have at most {settings.MAX_REQUEST_BYTES >> 20} MiB.")
    if len(body := request.read()) < size:
        raise ParseError("The body was cut off.")
    return body


def parse_body(body: bytes) -> dict[str, Any]:
    """A request without a body counts as an empty object."""
    if not body:
        return {}
    if body.count(b"[") + body.count(b"{") > MAX_CONTAINERS:
        raise TooLarge(f"A request may have at most {MAX_CONTAINERS:,} '[' and '{{'. Split it.")
    try:
        data = _decode(body.decode(json.detect_encoding(body), "surrogatepass"))
    except RecursionError:
        raise ParseError(f"JSON may be nested at most {MAX_DEPTH} deep.") from None
    except ValueError as error:
        raise ParseError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise ValidationError("The body must be a JSON object.")
    return data


def read_query(request: HttpRequest) -> dict[str, Any]:
    query: dict[str, Any] = {}
    for key, values in request.GET.lists() if request.META.get("QUERY_STRING") else ():
        if key == "label":
            query[key] = values
        elif len(values) > 1:
            raise ValidationError({printable(key): ["Given more than once."]})
        elif key in ("since", "until") and HAS_TIME.search(values[0][:200]):
            query[key] = LOST_PLUS.sub("+", values[0])
        else:
            query[key] = values[0]
    return query
