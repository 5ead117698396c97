"""Apps share the thread that hands messages to a broker's client."""

from threading import Event
from types import SimpleNamespace

from callbacks.targets.topics import Record, Topics


def test_an_apps_message_does_not_wait_for_anothers_backlog():
    topics, handed_over, may_go_on = Topics(address=None), [], Event()

    def send(record, acknowledged):
        may_go_on.wait(60)
        handed_over.append(record.key)
        acknowledged.set_result(None)

    topics._client = SimpleNamespace(send=send, close=lambda: None)
    sending = [topics.submit(app, Record("jobs", app, None, b"", {})) for app in ["shop"] * 50 + ["billing"]]
    may_go_on.set()
    for each in sending:
        each.result(60)
    topics.close()

    assert handed_over.index("billing") <= 2
