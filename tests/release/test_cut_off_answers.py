"""1.1 took a 2xx that was cut off for a success. `migrate` names the timers that this will now retry."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from rig.cluster import Embedded
from tests.stepping import URL
from timers.store.housekeeping import conversion, cut_off
from timers.targets import Outcome

STORED = Path(__file__).parent / "stored/1.1"
NOTE = "orders answered 200, but its answer was cut off: the connection was closed."
CUT_OFF = Outcome("", 200, note=NOTE)


def test_migrate_names_them_once_with_both_cures(tmp_path):
    with closing(sqlite3.connect(tmp_path / "xtimer.sqlite3")) as database, database:
        database.executescript((STORED / "database.sql").read_text())
        database.execute("UPDATE timers_execution SET reason = ? WHERE timer_id = 1", [NOTE])
        (name,) = database.execute("SELECT name FROM timers_timer WHERE id = 1").fetchone()
    key = json.loads((STORED / "expected.json").read_text())["secret_key"]

    with closing(Embedded(tmp_path, {"XTIMER_SECRET_KEY": key})) as site:
        first, second = (site.run("migrate", "--verbosity", "0").stdout for _ in range(2))

    assert first.splitlines()[1:] == [f"  shop: {name}"]
    assert "'timeout'" in first and '"expect": {"complete": false}' in first
    assert second == ""


def test_the_search_finds_those_that_change_and_stops_when_its_time_is_up(api, service, clock, monkeypatch):
    for name, outcome, expect in [
        ("once", CUT_OFF, None),
        ("whole", Outcome("", 200), None),
        ("failed", Outcome(NOTE, 200), None),
        ("deleted", CUT_OFF, None),
        ("cured", CUT_OFF, {"complete": False}),
    ]:
        api.set(name, {"after": 0}, target={"url": URL, "expect": expect}, retry={"max_attempts": 1})
        service.fire(outcome)
        clock.advance("1s")
    api.delete("/timers/deleted")
    api.set("repeating", {"every": 60})
    for _ in range(2):
        clock.advance("60s")
        service.fire(CUT_OFF)
    monkeypatch.setattr(cut_off, "STEP", 2)
    monkeypatch.setattr(conversion, "old_table", lambda: "timers_history")  # which has the same columns

    assert cut_off.search(seconds=60) == ([("shop", "repeating"), ("shop", "once")], None)
    names, since = cut_off.search(seconds=0)
    assert (names, since is None) == ([("shop", "repeating")], False)
