"""The broker of `xtimer up`, whose readers wait instead of polling."""

from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import pytest
from kombu import Connection, Exchange
from kombu import Queue as BrokerQueue

from xtimer_project import celery_app, memory_broker


@pytest.mark.parametrize("kind", ["direct", "fanout"])
def test_each_reader_gets_all_messages_in_order_and_then_times_out(kind):
    exchange, listening = Exchange(f"test-{kind}", kind), Queue()

    def read(name):
        got, queue = [], BrokerQueue(f"{kind}-{name}", exchange, "key")
        with Connection("memory://") as own, own.Consumer(queue, on_message=got.append, no_ack=True):
            listening.put(own.transport)
            while len(got) < 300:
                own.drain_events(timeout=30)
            with pytest.raises(TimeoutError):
                own.drain_events(timeout=0.01)
        return [message.payload for message in got]

    with ThreadPoolExecutor() as pool, celery_app.app.connection_for_write("memory://") as connection:
        readers = [pool.submit(read, name) for name in "ab"]
        assert all(isinstance(listening.get(timeout=30), memory_broker.Transport) for _ in readers)
        for number in range(300):
            connection.Producer(exchange=exchange).publish({"n": number}, "key")

        assert [each.result() for each in readers] == [[{"n": number} for number in range(300)]] * 2
