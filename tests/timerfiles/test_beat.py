import json
import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from rig.api import wait_for
from rig.cluster import XTIMER
from rig.process import Process
from rig.servers import Redis
from timerfiles.reading import read_file
from timers.timing import Schedule, clean_schedule, to_datetime, to_ms

SAMPLES = Path(__file__).parent / "samples"
ENV = {name: value for name, value in os.environ.items() if not name.startswith(("DJANGO_", "CELERY_"))}


@pytest.fixture(scope="module", params=["sqlite", "mysql"])
def beat(request, tmp_path_factory, app):
    if request.param == "mysql":
        url = request.getfixturevalue("database_server").create("beat_project")
    else:
        url = f"sqlite:///{tmp_path_factory.mktemp('beat')}/db.sqlite3"
    return imported(url, [], ["--broker", app])


def imported(url, settings, options):
    project = [sys.executable, SAMPLES / "beat_project.py", url, *settings]
    own = json.loads(subprocess.check_output(project, env=ENV))
    run = subprocess.run([*XTIMER, "import", "beat", url, *options], capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    timers = {entry.fields["name"]: entry.fields for entry in read_file(run.stdout, {}).entries}
    return SimpleNamespace(file=run.stdout, notes=run.stderr, timers=timers, **own)


def next_times(beat):
    now = to_ms(datetime.fromisoformat(beat.now))

    def upcoming(name):
        schedule = Schedule.load(clean_schedule(beat.timers[name]["schedule"], now), now)
        return [to_datetime(due).isoformat() for due in schedule.upcoming(now, 8)]

    return {name: upcoming(name) for name in beat.times}


def test_the_next_times_agree_with_beats_own(beat):
    assert len(beat.times) == 15
    assert next_times(beat) == beat.times
    assert "--crontab-timezone" in beat.notes


@pytest.mark.parametrize(("use_tz", "option"), [(False, "--timezone"), (True, "--crontab-timezone")])
def test_they_agree_in_a_project_that_is_not_aware_of_zones(tmp_path, use_tz, option):
    settings = {"TIME_ZONE": "Asia/Shanghai", "USE_TZ": use_tz, "DJANGO_CELERY_BEAT_TZ_AWARE": False}
    beat = imported(f"sqlite:///{tmp_path}/db", [json.dumps(settings)], [option, "Asia/Shanghai"])

    assert {due[11:] for due in beat.times["zone left at UTC"]} == {"02:00:00+00:00"}
    assert next_times(beat) == beat.times


def test_nothing_is_dropped_in_silence(beat):
    for name in ("sunset", "expired", "done", "too fast", "bad args"):
        assert f"{name}: not imported" in beat.notes
    assert "a/b: not carried over: priority" in beat.notes
    assert "16 imported, 5 not." in beat.notes
    assert (beat.timers["a-b"]["paused"], beat.timers["a-b"]["expires_after"]) == (True, "60s")
    assert "# 给财务" in beat.file


def test_imported_tasks_run_on_the_users_worker(beat, xtimer, api, app, embedded, tmp_path):
    notes = tmp_path / "notes"
    notes.touch()
    with Redis() as broker:
        embedded.run("broker", "set", app, broker.url, "--grant", app)
        celery = [sys.executable, "-m", "celery", "-A", "beat_project", "-b", broker.url]
        command = [*celery, "worker", "-Q", "notes", "-P", "solo", "--without-mingle"]
        worker = Process("worker", command, tmp_path, {**ENV, "NOTES": str(notes)}, SAMPLES)
        worker.start()
        try:
            assert "16 created" in xtimer("apply", file=beat.file).out
            for kind in ("interval", "crontab", "clocked"):
                api.post(f"/timers/note {kind}/run").raise_for_status()
            wait_for(lambda: notes.read_text().count("\n") == 3, timeout=60)
        finally:
            worker.kill()

    assert sorted(map(json.loads, notes.read_text().splitlines())) == [
        [[kind, 1], {"to": "${东}"}] for kind in ("clocked", "crontab", "interval")
    ]


def test_a_mistyped_database_is_reported_and_not_created(tmp_path):
    run = subprocess.run(
        [*XTIMER, "import", "beat", f"sqlite:///{tmp_path}/typo"], capture_output=True, text=True
    )

    assert run.returncode == 1
    assert run.stderr.startswith("Cannot read django-celery-beat's tables")
    assert list(tmp_path.iterdir()) == []
