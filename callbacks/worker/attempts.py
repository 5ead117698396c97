"""Making one attempt through its target type, so that a faulty type harms only its own executions."""

import asyncio
import inspect
import json
import logging
import threading
import time
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from callbacks.shortage import is_shortage
from callbacks.targets.allowance import Allowance
from timers.messages import Message as _
from timers.messages import cleaned, shortened
from timers.models.reasons import REASON_LENGTH
from timers.models.timer import HOST_LENGTH
from timers.process import SAY_AGAIN_SECONDS
from timers.store import sql
from timers.store.firing.tickets import Ticket
from timers.targets import (
    MASK,
    Call,
    Outcome,
    Shortage,
    Target,
    TargetType,
    Tried,
    target_type,
    type_names,
    with_extras,
)
from timers.timing.durations import LONGEST

log = logging.getLogger(__name__)

# Threads that a lane's calls may leave blocked before it gets no new ones. They cannot be ended from outside.
MOST_BLOCKED_IN_A_LANE = 64

_decode = json.JSONDecoder().raw_decode


def _call(ticket: Ticket, now: int) -> Call:
    target, _ = _decode(ticket.target or "")
    if ticket.secrets:
        target.update(json.loads(ticket.secrets))
    if ticket.passed_over:
        target = target_type(target["type"]).without(target, ticket.passed_over)
    traceparent, tracestate = ticket.traceparent, ticket.tracestate
    if ticket.extras:
        extras = json.loads(ticket.extras)
        target = with_extras(target, extras)
        traceparent, tracestate = extras.get("traceparent"), extras.get("tracestate")
    return Call(
        id=ticket.id,
        app=ticket.app_name,
        timer=ticket.name,
        scheduled_for=ticket.scheduled_for,
        started_at=now,
        attempt=ticket.attempt_count,
        turn=ticket.turn,
        part_index=ticket.part_index,
        part_count=ticket.part_count,
        part=ticket.part,
        target=target,
        signing_secrets=ticket.signing_secrets,
        stop_on=ticket.policy.stop_on,
        expires_at=None if ticket.expires_after is None else ticket.due_at + ticket.expires_after,
        traceparent=traceparent,
        tracestate=tracestate,
    )


def _storable(text: object) -> str:
    return cleaned(str(text), lambda each: each.encode(errors="replace").decode().replace("\0", "\ufffd"))


def _bounded(milliseconds: int) -> int:
    return max(0, min(int(milliseconds), LONGEST))


def _checked_try(tried: Tried) -> Tried:
    url, error = (shortened(_storable(text or ""), REASON_LENGTH) for text in (tried.url, tried.error))
    return Tried(
        _storable(tried.host)[:HOST_LENGTH], url, tried.status_code and int(tried.status_code) % 1000, error
    )


def _checked(outcome: Any) -> Outcome:
    """One result that the database refused would block the recording of all others."""
    if not isinstance(outcome, Outcome):
        raise TypeError(f"send() returned {type(outcome).__name__}, not an Outcome")
    outcome.error = _storable(outcome.error) if outcome.error else ""
    outcome.response = _storable(outcome.response) if outcome.response else ""
    outcome.status_code = outcome.status_code and int(outcome.status_code) % 1000
    outcome.retry_after = outcome.retry_after and _bounded(outcome.retry_after)
    outcome.wait_for_report = outcome.wait_for_report and _bounded(outcome.wait_for_report)
    outcome.waited = outcome.waited and _bounded(outcome.waited)
    outcome.note = _storable(outcome.note) if outcome.note else ""
    outcome.may_have_acted = bool(outcome.may_have_acted)
    outcome.tried = tuple(map(_checked_try, outcome.tried)) if outcome.tried else ()
    return outcome


def _in_words(error: BaseException, kind: TargetType | None, target: Target) -> str:
    text = f"{type(error).__name__}: {error}"
    for field in kind.secret_fields if kind else ():
        if isinstance(secret := target.get(field), str) and secret:
            text = text.replace(secret, MASK)
    return _storable(text)


def _raised(error: BaseException, kind: TargetType | None, target: Target) -> Outcome:
    return Outcome(
        _("The target type raised {}").format(_in_words(error, kind, target)), may_have_acted=bool(kind)
    )


class Attempts:
    def __init__(self) -> None:
        self._opened: list[TargetType] = []
        self._blocked: Counter[tuple[TargetType, str]] = Counter()
        self._warn_at = 0.0

    async def open(self) -> None:
        for name in type_names():
            try:
                if (kind := target_type(name)).shares_event_loop:
                    await asyncio.wait_for(kind.open(), kind.time_limit)
                    self._opened.append(kind)
            except BaseException:
                log.exception("The target type '%s' does not work, so its attempts will fail", name)

    async def make(self, ticket: Ticket, now: int) -> Outcome | None:
        """None if the worker lacked something of its own, which is no attempt."""
        kind, target = None, {}
        try:
            call = _call(ticket, now)
            target = call.target
            kind = target_type(target["type"])
            sending: Any = (
                kind.send(call) if kind.shares_event_loop else self._on_thread(kind, call, ticket.lane)
            )
            return _checked(await sending)
        except GeneratorExit:  # the process ends
            raise
        except BaseException as error:  # the worker cancels no call, so even that is the target type's doing
            if not is_shortage(error):
                return _raised(error, kind, target)
            if time.monotonic() >= self._warn_at:
                self._warn_at = time.monotonic() + SAY_AGAIN_SECONDS
                log.warning("Calls are put off, uncounted: %s", _in_words(error, kind, target))
            return None

    async def _on_thread(self, kind: TargetType, call: Call, lane: str) -> Outcome:
        if self._blocked[kind, lane] >= MOST_BLOCKED_IN_A_LANE:
            return Outcome(_("Not tried: too many earlier calls to this destination are still blocked."))
        answer: Future[Any] = Future()

        def send() -> None:
            try:
                outcome: Any = kind.send(call)
                answer.set_result(asyncio.run(outcome) if inspect.iscoroutine(outcome) else outcome)
            except BaseException as error:  # even a plugin's sys.exit() is only a failed attempt
                if is_shortage(error):
                    answer.set_exception(Shortage(_in_words(error, kind, call.target)))
                else:
                    answer.set_result(_raised(error, kind, call.target))
            finally:
                sql.disconnect()

        threading.Thread(target=send, name=f"Calling {lane}", daemon=True).start()
        returned = asyncio.wrap_future(answer)
        with suppress(TimeoutError):
            async with Allowance(kind.time_limit).limit():
                await asyncio.wait([returned])
        if returned.done():
            return returned.result()
        self._blocked[kind, lane] += 1
        returned.add_done_callback(lambda _: self._blocked.subtract([(kind, lane)]))
        return Outcome(_("No result within {} s.").format(f"{kind.time_limit:g}"), may_have_acted=True)

    async def close(self) -> None:
        closing = [asyncio.ensure_future(kind.close()) for kind in self._opened]
        if closing:
            await asyncio.wait(closing, timeout=2)
