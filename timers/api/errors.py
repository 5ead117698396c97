"""Refusals and outages as API errors."""

from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, JsonResponse
from drf_standardized_errors.handler import ExceptionHandler
from rest_framework import exceptions

from timers import errors
from timers.sealing import WrongSecretKey
from timers.store import sql
from timers.store.accounts.allowance import OverAllowance


class Conflict(exceptions.APIException):
    status_code = 409
    default_code = "conflict"


class PreconditionFailed(exceptions.APIException):
    status_code = 412
    default_code = "precondition_failed"


def details(error: errors.Refusal) -> Any:
    return {error.attr: [error.detail]} if error.attr else [error.detail]


def plain_error(status: int, code: str, detail: str, headers: dict[str, str] | None = None) -> JsonResponse:
    kind = "server_error" if status >= 500 else "client_error"
    body = {"type": kind, "errors": [{"code": code, "detail": detail, "attr": None}]}
    return JsonResponse(body, status=status, headers=headers)


def no_such_route(request: HttpRequest) -> JsonResponse:
    return plain_error(404, "not_found", "There is no such route. /api/docs lists them; a name has no '/'.")


class Handler(ExceptionHandler):
    def should_not_handle(self, exc: Exception) -> bool:
        # These reach `outage.OutageMiddleware`, which answers for the admin too.
        passing = (*sql.DatabaseAway, WrongSecretKey, errors.Busy, errors.Moving)
        return isinstance(exc, passing) or sql.lost_a_race(exc)

    def format_exception(self, exc: exceptions.APIException) -> dict[str, Any]:
        reply = super().format_exception(exc)
        for error in reply["errors"]:  # what is wrong with an object as a whole goes under its own name
            error["attr"] = (error["attr"] or "").removesuffix(".non_field_errors") or None
        return reply

    def convert_known_exceptions(self, exc: Exception) -> Exception:
        if isinstance(exc, errors.Invalid):
            return exceptions.ValidationError(details(exc))
        if isinstance(exc, errors.InvalidBatch):
            return exceptions.ValidationError(
                {exc.field: {str(n): details(e) for n, e in exc.problems.items()}}
            )
        if isinstance(exc, errors.Conflict):
            return Conflict(details(exc))
        if isinstance(exc, errors.Outdated):
            return PreconditionFailed(exc.detail)
        if isinstance(exc, errors.NotFound):
            return exceptions.NotFound(exc.detail)
        if isinstance(exc, OverAllowance):
            return exceptions.Throttled(1, str(exc))
        if isinstance(exc, SuspiciousOperation):
            return exceptions.ParseError("The request is malformed, or has too many parameters.")
        return super().convert_known_exceptions(exc)
