"""From a request to its handler, and from how that ended to the answer."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from ..callbacks import Callback, Headers, verify
from ..errors import InvalidCallback, XtimerError
from ._handler import Handler, Json

log = logging.getLogger("xtimer_client")
_current: ContextVar[Callback] = ContextVar("xtimer_call")


class GiveUp(Exception):
    """Raise it in a handler when no retry can help. Its message is kept with the attempt."""


class Answer(NamedTuple):
    text: str
    status: int


class Body(msgspec.Struct):
    handler: str
    args: Json = {}


def current_call() -> Callback:
    """The call that the running handler serves."""
    if (call := _current.get(None)) is None:
        raise XtimerError("There is a current call only in a handler that xtimer has called.")
    return call


@dataclass
class Job:
    handler: Handler[Any]
    arguments: Json
    call: Callback
    answer: Answer
    error: Exception | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self.call)
        try:
            yield
        except GiveUp as error:
            self.answer = Answer(str(error), 410)
        except Exception as error:
            log.exception("The handler %s failed.", self.handler.name)
            # Its message may hold a secret, and xtimer would keep it.
            self.answer, self.error = Answer(f"The handler threw {type(error).__name__}.", 500), error
        finally:
            _current.reset(token)


def accept(handlers: Mapping[str, Handler[Any]], secret: str, body: bytes, headers: Headers) -> Job | Answer:
    try:
        call = verify(body, headers, secret)
    except InvalidCallback:
        return Answer("The signature is missing, wrong or too old.", 401)
    try:
        asked = msgspec.json.decode(body, type=Body)
        if (handler := handlers.get(asked.handler)) is None:
            return Answer(f"There is no handler {asked.handler}.", 404)
        done = Answer("", 202 if "complete_within" in handler.options else 204)
        return Job(handler, handler.arguments(asked.args), call, done)
    except (msgspec.DecodeError, XtimerError) as error:
        return Answer(str(error), 422)
