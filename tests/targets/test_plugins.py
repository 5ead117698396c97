import json
from pathlib import Path

import pytest

from tests.targets.conftest import attempts, ended, fire

ONCE = {"max_attempts": 1}


def test_the_example_plugin_fires(deployment, shop):
    timer = fire(shop, {"type": "journal", "journal": "notes", "text": "浇花"})

    [execution] = ended(shop, timer)

    written = Path(deployment.env["JOURNAL_DIR"], "shop.notes.jsonl").read_text()
    assert json.loads(written) == {"id": execution["id"], "timer": timer, "part": None, "text": "浇花"}


@pytest.mark.parametrize(
    "target, attr",
    [({"type": "journal", "journal": "../up"}, "target.journal"), ({"type": "broken"}, "target.type")],
)
def test_a_plugins_wrong_target_is_refused_by_name(shop, target, attr):
    response = shop.post("/timers", {"schedule": {"after": 0}, "target": target})

    assert (response.status_code, response.json()["errors"][0]["attr"]) == (400, attr)


@pytest.mark.parametrize(
    "target, error",
    [
        ({"does": "raise", "token": "s3cret"}, "RuntimeError: ******** was refused"),
        ({"does": "exit"}, "SystemExit: 3"),
        ({"does": "exit", "type": "exits"}, "SystemExit: 4"),
        ({"does": "cancel", "type": "exits"}, "CancelledError"),
        ({"does": "interrupt", "type": "exits"}, "KeyboardInterrupt"),
        ({"does": "nonsense"}, "returned str, not an Outcome"),
        ({"does": "unstorable"}, "?\ufffd?\ufffd"),
    ],
)
def test_a_faulty_plugin_fails_its_own_attempt(deployment, shop, target, error):
    timer = fire(shop, {"type": "faulty", **target}, retry=ONCE)

    assert error in attempts(shop, timer)[0]["error"]
    assert all(worker.alive for worker in deployment.workers)


def test_a_plugin_that_blocks_holds_up_no_other_timer(shop, receiver):
    blocked = fire(shop, {"type": "faulty", "does": "block"}, parts=200, retry=ONCE)
    others = [fire(shop, {"url": receiver.url}), fire(shop, {"type": "journal", "journal": "meanwhile"})]

    assert [ended(shop, timer)[0]["state"] for timer in others] == ["succeeded", "succeeded"]
    assert {execution["state"] for execution in ended(shop, blocked)} == {"failed"}
    assert any("No result within 3 s." in execution["reason"] for execution in ended(shop, blocked))


def test_a_burst_to_a_slow_plugin_is_not_taken_for_a_blocked_one(shop):
    timer = fire(shop, {"type": "faulty", "does": "work"}, parts=200, retry=ONCE)

    assert {execution["state"] for execution in ended(shop, timer)} == {"succeeded"}
