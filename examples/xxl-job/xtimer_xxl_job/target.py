"""The `xxl-job` target: it asks an executor to run a job, and leaves the attempt waiting for the result."""

from dataclasses import replace
from functools import cache
from typing import Any

from rest_framework.exceptions import ValidationError
from rest_framework.serializers import IntegerField, RegexField, Serializer

from xtimer.plugins import (
    App,
    Body,
    BoundedList,
    Call,
    Duration,
    Invalid,
    Outcome,
    Strict,
    Target,
    TargetType,
    Text,
    Word,
    target_type,
)
from xtimer_xxl_job import SUCCESS, TOKEN_HEADER, digest, log_id

DAY = 24 * 3600 * 1000
GLUE_TYPES = ["GROOVY", "SHELL", "PYTHON", "PYTHON2", "PHP", "NODEJS", "POWERSHELL"]


class GlueFields(Strict):
    type = Word(GLUE_TYPES)
    source = Body()  # type: ignore[assignment]


class XxlJobFields(Strict):
    urls = BoundedList(
        child=RegexField(
            r"^https?://[^@?#]+$",
            error_messages={"invalid": "Must be an executor's address, such as http://orders:9999/."},
        ),
        allow_empty=False,
        max_length=100,
    )
    route = Word(["failover", "round_robin", "broadcast"], default="failover")
    token = Text(required=False, max_length=1000)
    job_id = IntegerField(min_value=1, max_value=2**31 - 1)
    handler = Text(required=False, max_length=255)
    glue = GlueFields(required=False)
    body = Body(required=False)
    block = Word(["SERIAL_EXECUTION", "DISCARD_LATER", "COVER_EARLY"], default="SERIAL_EXECUTION")
    job_timeout = Duration(required=False, at_least=1000, at_most=30 * DAY)
    complete_within = Duration(default=3600, at_most=30 * DAY)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("handler" in attrs) == ("glue" in attrs):
            raise ValidationError({"handler": ["Give either 'handler' or 'glue'."]})
        if attrs.get("job_timeout", 0) % 1:
            raise ValidationError({"job_timeout": ["An executor counts in whole seconds."]})
        if attrs.get("job_timeout", 0) >= attrs["complete_within"]:
            raise ValidationError({"complete_within": ["Must be longer than 'job_timeout'."]})
        _as_http(attrs)
        return attrs


@cache
def _http_fields() -> Serializer:
    return target_type("http").fields()


def _as_http(target: Target) -> Target:
    return _http_fields().run_validation(
        {
            "urls": [f"{url.rstrip('/')}/run" for url in target["urls"]],
            "route": "round_robin" if target["route"] == "round_robin" else "failover",
            "headers": {TOKEN_HEADER: target["token"]} if "token" in target else {},
            "expect": {"json": {"code": SUCCESS}},
        }
    )


def _trigger(call: Call) -> dict[str, Any]:
    target, glue = call.target, call.target.get("glue")
    return {
        "jobId": target["job_id"],
        "executorHandler": target.get("handler", ""),
        "executorParams": target.get("body", ""),
        "executorBlockStrategy": target["block"],
        "executorTimeout": int(target.get("job_timeout", 0)),
        # The result repeats these two, and the relay finds the attempt by them.
        "logId": log_id(call.id, call.attempt),
        "logDateTime": call.scheduled_for,
        "glueType": f"GLUE_{glue['type']}" if glue else "BEAN",
        "glueSource": glue["source"] if glue else "",
        # An executor keeps the code that it has until this number changes.
        "glueUpdatetime": digest(glue["type"] + glue["source"]) if glue else 0,
        "broadcastIndex": call.part_index,
        "broadcastTotal": call.part_count or 1,
    }


class XxlJobTarget(TargetType):
    """The built-in HTTP type makes the call, so the address guard and the limits on connections hold."""

    fields = XxlJobFields
    secret_fields = ("token",)
    body_fields = ("body",)
    shares_event_loop = True

    async def send(self, call: Call) -> Outcome:
        request = _as_http(call.target) | {"json": _trigger(call)}
        if call.target["route"] == "broadcast":
            if (call.part_count or 1) != len(request["urls"]):
                return Outcome(f"A broadcast needs a part for each URL: set parts to {len(request['urls'])}.")
            request["urls"] = [request["urls"][call.part_index]]
        sending: Any = target_type("http").send(replace(call, target=request))
        outcome = await sending
        if not outcome.error:  # the executor has only queued the job
            outcome.wait_for_report = round(call.target["complete_within"] * 1000)
        elif outcome.status_code == 200:
            outcome.error += f" It said: {outcome.response[:200]}"
        return outcome

    def destination(self, target: Target) -> str:
        return target_type("http").destination(_as_http(target))

    def alternatives(self, target: Target, part_index: int) -> list[str]:
        urls = (
            target["urls"][part_index : part_index + 1] if target["route"] == "broadcast" else target["urls"]
        )
        return [self.destination({**target, "urls": [url]}) for url in urls]

    def without(self, target: Target, held: tuple[str, ...]) -> Target:
        free = [url for url in target["urls"] if self.destination({**target, "urls": [url]}) not in held]
        return {**target, "urls": free}

    def check(self, target: Target, app: App) -> None:
        target_type("http").check(_as_http(target), app)

    def unmask(self, target: Target, previous: Target | None) -> Target:
        unmasked = super().unmask(target, previous)
        if previous and unmasked != target and not set(target["urls"]) <= set(previous["urls"]):
            raise Invalid("The stored token is not sent to a new address. Give the token.", "token")
        return unmasked
