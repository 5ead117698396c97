"""Sending to a broker that has topics. Its maker's client is imported when the first message is due."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from typing import Any, NamedTuple

from callbacks.shortage import is_shortage
from callbacks.targets.broker_connections import Undelivered, in_its_own_words
from timers.definition.brokers import BrokerAddress
from timers.messages import Message as _
from timers.sharing import FairQueue
from timers.targets import Shortage

NO_TOPIC = _("has no topic named '{}'")


class Record(NamedTuple):
    topic: str
    key: str
    tag: str | None
    body: bytes
    headers: dict[str, str]


class Topics:
    """One client, behind a thread that hands it the messages, so that the worker's loop never waits."""

    def __init__(self, address: BrokerAddress) -> None:
        self.address = address
        self._thread = ThreadPoolExecutor(1, "Sending to a topic")
        self._client: Any = None
        # A client may take its time over each, so apps and their topics take turns.
        self._waiting: FairQueue[tuple[Record, Future[None]]] = FairQueue()
        self._lock = threading.Lock()

    def submit(self, app: str, record: Record) -> Future[None]:
        """Done once the broker has acknowledged it. Fails with Undelivered or Shortage."""
        acknowledged: Future[None] = Future()
        with self._lock:
            self._waiting.add(app, record.topic, (record, acknowledged))
        self._thread.submit(self._take_turn)
        return acknowledged

    def close(self) -> None:
        self._thread.submit(lambda: self._client and self._client.close())
        self._thread.shutdown(wait=False)

    def _take_turn(self) -> None:
        with self._lock:
            found = self._waiting.pop()
        if found:
            self._hand_over(*found)

    def _hand_over(self, record: Record, acknowledged: Future[None]) -> None:
        if not acknowledged.set_running_or_notify_cancel():
            return
        try:
            if not self._client:
                self._client = import_module(f"callbacks.targets.{self.address.kind}").Client(self.address)
            self._client.send(record, acknowledged)
        except Undelivered as error:
            acknowledged.set_exception(error)
        except ImportError:
            words = _("needs its client on every worker: install xtimer with the '{}' extra")
            acknowledged.set_exception(Undelivered(words.format(self.address.kind)))
        except Exception as error:
            lack = Shortage("no client for a broker could be started") if is_shortage(error) else None
            acknowledged.set_exception(lack or Undelivered(in_its_own_words(error, self.address)))
