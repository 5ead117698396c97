"""What attempts sent, as the console shows it."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from timers.definition.changes import changed_paths, in_words
from timers.models import Attempt, Execution
from timers.models.fields import to_json
from timers.store.queries import attempts, sent
from timers.targets import Target

CHANGES_LENGTH = 500


class Sent(NamedTuple):
    """One request, and the attempts in a row that sent it."""

    first: int
    last: int
    request: dict[str, Any] | None
    # Of a target that is no HTTP request.
    target: str
    curl: str

    @property
    def headers(self) -> list[tuple[str, str]]:
        return list((self.request or {})["headers"].items())


def _curl(target: Target, request: dict[str, Any]) -> str:
    """Each text is one quoted word, and the value of an option that reads no file."""
    headers = dict(request["headers"])
    if request["body"] and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = "application/json" if "json" in target else "text/plain; charset=utf-8"
    method = ["--head"] if request["method"] == "HEAD" else ["-X", request["method"]]
    lines = [["curl", "--globoff", *method, "--url", request["url"]]]
    lines += [["-H", f"{name}: {value}" if value else f"{name};"] for name, value in headers.items()]
    lines += [["--data-raw", request["body"]]] * bool(request["body"])
    return " \\\n  ".join(map(shlex.join, lines))


def of(execution: Execution, latest_first: Sequence[Attempt]) -> list[Sent]:
    found: list[Sent] = []
    targets = sent.targets_of({execution.pk: execution}, latest_first)
    for attempt, target in zip(latest_first, targets, strict=True):
        request = sent.request_of(target, attempt)
        if found and to_json(found[-1].request) == to_json(request):
            found[-1] = found[-1]._replace(first=attempt.number)
        elif target and request and target["type"] == "http":
            curl = _curl(target, request) if request["url"] else ""
            found.append(Sent(attempt.number, attempt.number, request, "", curl))
        else:
            found.append(Sent(attempt.number, attempt.number, request, to_json(target) if target else "", ""))
    return found


def changes(some: Sequence[Execution]) -> dict[str, str]:
    """By execution, how another attempt would differ from its last."""
    by_id = {each.pk: each for each in some}
    spans = {each.pk: (each.attempt_count, each.attempt_count) for each in some}
    last = [own[-1] for own in attempts.between(spans).values()]
    before, now = sent.targets_of(by_id, last), sent.next_targets([by_id[e.execution_id] for e in last])
    return {
        attempt.execution_id: in_words(old, new, paths, CHANGES_LENGTH).replace("\n", "; ")
        for attempt, old, new in zip(last, before, now, strict=True)
        if old and new and (paths := list(changed_paths(old, new)))
    }
