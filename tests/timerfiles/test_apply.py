import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web

from rig.api import wait_for
from rig.cluster import SOURCE
from rig.process import free_port
from timerfiles.reading import read_file

CLEAN = (Path(__file__).parent / "samples/timers.yaml").read_text(encoding="utf-8")
YEARLY = {"cron": "0 0 1 1 *"}
TARGET = {"url": "http://127.0.0.1:9/"}
PRUNE = ("apply", "--prune", "--source", "apply")


def timer(name, **fields):
    return {"name": name, "schedule": YEARLY, "target": TARGET, **fields}


def file_of(*timers, **top):
    return json.dumps({**top, "timers": timers}, indent=1)


def names(api):
    return sorted(timer["name"] for timer in api.all("/timers"))


def test_applying_twice_changes_nothing(xtimer, api):
    first = xtimer("apply", file=CLEAN)
    before = api.all("/timers")
    second = xtimer("apply", file=CLEAN)

    assert first.out == "+ 每日报表\n+ new-year\n2 created, 0 updated, 0 deleted, 0 unchanged.\n"
    assert second.out == "0 created, 0 updated, 0 deleted, 2 unchanged.\n"
    assert api.all("/timers") == before
    assert api.get("/timers/new-year").json()["next_run_at"] == "2099-01-01T00:00:00.000Z"


AS_JSON = {"timers": [entry.fields for entry in read_file(CLEAN, {}).entries]}


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(CLEAN.encode("utf-8-sig"), id="byte-order mark"),
        pytest.param(CLEAN.encode("utf-16"), id="UTF-16"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="Windows line ends"),
        pytest.param("---\n" + CLEAN.replace("  - name", "\n  # 备注\n\n  - name") + "---\n", id="comments"),
        pytest.param(json.dumps(AS_JSON), id="JSON"),
        pytest.param(
            json.dumps(AS_JSON, indent="\t", ensure_ascii=False).encode("utf-8-sig"), id="JSON, tabs"
        ),
    ],
)
def test_a_file_as_people_save_it_means_the_same(xtimer, api, saved):
    xtimer("apply", file=CLEAN)

    assert xtimer("apply", "--prune", file=saved).out == "0 created, 0 updated, 0 deleted, 2 unchanged.\n"


def test_another_encoding_is_refused_with_the_line(xtimer):
    run = xtimer("apply", file=CLEAN.replace("😀", "").encode("gbk"))

    assert run.status == 1
    assert "line 3: not UTF-8" in run.err


def test_a_dry_run_shows_each_field_and_changes_nothing(xtimer, api):
    xtimer("apply", file=file_of(timer("a"), timer("b")))
    before = api.all("/timers")
    edited = file_of(timer("a", schedule={"cron": "5 0 1 1 *"}), timer("c"))

    assert xtimer(*PRUNE, "--dry-run", file=edited).out.splitlines() == [
        "~ a",
        '    schedule.cron: "0 0 1 1 *" -> "5 0 1 1 *"',
        "+ c",
        "- b",
        "Dry run, nothing applied: 1 created, 1 updated, 1 deleted, 0 unchanged.",
    ]
    assert api.all("/timers") == before


def test_a_timer_paused_by_hand_stays_paused(xtimer, api):
    xtimer("apply", file=file_of(timer("a")))
    exported = xtimer("export").out
    api.post("/timers/a/pause")

    assert xtimer("apply", file=exported).status == 0
    assert "1 updated" in xtimer("apply", file=file_of(timer("a", overlap="skip"))).out
    assert api.get("/timers/a").json()["state"] == "paused"


def test_after_counts_from_the_first_apply(xtimer, api):
    file = file_of(timer("a", schedule={"after": "1h"}))
    xtimer("apply", file=file)
    before = api.all("/timers")
    again = xtimer("apply", file=file)

    assert "1 unchanged" in again.out
    assert "`after` counted from its first apply" in again.out
    assert api.all("/timers") == before


def test_a_one_shot_long_past_is_not_fired_again(xtimer, api):
    run = xtimer("apply", file=file_of(timer("old", schedule={"at": "2020-01-01T00:00:00Z"}), timer("a")))

    assert "! old (skipped" in run.out
    assert names(api) == ["a"]


def test_prune_deletes_only_what_the_same_source_applied(xtimer, api):
    for name in ("by-hand", "adopted"):
        api.post("/timers", timer(name)).raise_for_status()
    xtimer("apply", "--source", "other", file=file_of(timer("other-file")))
    xtimer("apply", file=file_of(timer("kept"), timer("dropped"), timer("adopted")))
    xtimer("apply", file=file_of(timer("kept")))
    assert len(names(api)) == 5

    xtimer(*PRUNE, file=file_of(timer("kept")))
    assert names(api) == ["by-hand", "kept", "other-file"]


@pytest.mark.parametrize("flags", [(), ("--yes",), ("--dry-run",)])
def test_prune_deletes_nothing_unless_a_source_is_named(xtimer, api, flags):
    assert xtimer("apply", "--prune", file=file_of(timer("a"))).status == 0
    run = xtimer("apply", "--prune", *flags, file=file_of(timer("b")))

    assert (run.status, run.out, names(api)) == (1, "", ["a"])
    assert "(a)" in run.err
    assert "--source apply" in run.err


def test_a_file_names_its_source_and_the_flag_overrides_it(xtimer, api):
    def sources():
        return {each["name"]: each["source"] for each in api.all("/timers")}

    xtimer("apply", "--prune", file=file_of(timer("a"), timer("old"), source="a"))
    xtimer("apply", "--prune", file=f"timers: [{json.dumps(timer('b'))}]\nsource: 010\n")
    xtimer("apply", "--prune", file=file_of(timer("a"), source="a"))
    xtimer("apply", "--prune", "--source", "c", file=file_of(timer("c"), source="a"))

    assert sources() == {"a": "a", "b": "010", "c": "c"}
    exported = xtimer("export", "--source", "010").out
    assert xtimer("apply", "--prune", file=exported).out == "0 created, 0 updated, 0 deleted, 1 unchanged.\n"
    # A part of a source must not pass for the whole of it.
    assert "source" not in xtimer("export", "--source", "010", "--prefix", "b").out


@pytest.mark.parametrize("source", ["", "~", "' '", "[a]", "{a: b}", "${UNSET}", "x" * 101, '"a\\nb"'])
def test_a_source_that_is_no_name_is_refused_with_its_line(xtimer, api, source):
    run = xtimer("apply", file=f"timers: [{json.dumps(timer('a'))}]\nsource: {source}\n")

    assert (run.status, names(api)) == (1, [])
    assert "line 2: source: " in run.err


def test_a_change_of_source_is_shown(xtimer, api):
    api.post("/timers", timer("by-hand")).raise_for_status()
    xtimer("apply", "--source", "B", file=file_of(timer("a"), timer("b")))
    file = file_of(timer("a"), timer("b", overlap="skip"), timer("by-hand"))
    dry, real, again = (
        xtimer("apply", "--source", "C", *flags, file=file).out.splitlines()
        for flags in (["--dry-run"], [], [])
    )

    assert real == [
        *("~ a", '    source: "B" -> "C"'),
        *("~ b", '    overlap: "allow" -> "skip"', '    source: "B" -> "C"'),
        *("~ by-hand", '    source: null -> "C"'),
        "0 created, 3 updated, 0 deleted, 0 unchanged.",
    ]
    assert (dry[:-1], again) == (real[:-1], ["0 created, 0 updated, 0 deleted, 3 unchanged."])


def test_a_change_of_source_is_shown_for_a_large_file(xtimer, api):
    timers = [timer(f"t{n}") for n in range(150)]
    api.post("/batch", {"put": [each | {"source": each["name"]} for each in timers]}).raise_for_status()
    out = xtimer("apply", "--dry-run", file=file_of(*timers)).out

    assert all(f'~ t{n}\n    source: "t{n}" -> "apply"\n' in out for n in range(150))


def test_an_empty_file_prunes_nothing_unless_confirmed(xtimer, api):
    xtimer("apply", file=file_of(timer("a")))

    assert xtimer(*PRUNE, file="").status == 1
    assert names(api) == ["a"]
    assert xtimer(*PRUNE, "--yes", file="").status == 0
    assert names(api) == []


def test_every_mistake_is_reported_with_its_line_before_anything_is_applied(xtimer, api):
    good = [f"- {json.dumps(timer(f't{n}'))}" for n in range(1001)]
    bad = ["- name: late", "  target: {url: 'http://127.0.0.1:9/'}", "  schedule:", "    cron: 61 * * * *"]
    lines = ["timers:", f"- {json.dumps(timer('early', colour='red'))}", *good, *bad]
    run = xtimer("apply", file="\n".join(lines))

    assert run.status == 1
    assert "line 2: early: colour:" in run.err
    assert f"line {len(lines)}: late: schedule.cron:" in run.err
    assert "Checking: 1,000 of 1,003" in run.err
    assert names(api) == []


def test_a_file_larger_than_one_request_is_applied(xtimer, api):
    timers = [timer(f"t{n}", target={**TARGET, "body": "x" * 250_000}) for n in range(36)]

    assert "36 created" in xtimer("apply", file=file_of(*timers)).out


def test_secrets_come_from_the_environment_and_are_never_printed(xtimer, api, receiver, monkeypatch):
    target = {"url": f"{receiver.url}/secret?key=${{TOKEN}}", "headers": {"X-Key": "${TOKEN}"}}
    monkeypatch.setenv("TOKEN", "old-secret")
    xtimer("apply", file=file_of(timer("a", target=target)))
    monkeypatch.setenv("TOKEN", "new-secret")
    rotated = xtimer("apply", file=file_of(timer("a", target=target)))
    misplaced = xtimer("apply", file=file_of(timer("a", schedule={**YEARLY, "timezone": "${TOKEN}"})))
    api.post("/timers/a/run")

    assert "1 updated" in rotated.out
    assert misplaced.status == 1
    assert "-secret" not in rotated.out + rotated.err + misplaced.err
    assert receiver.wait(path="/secret")[0].headers["X-Key"] == "new-secret"


def test_export_then_apply_changes_nothing(xtimer, api, app, embedded, receiver):
    embedded.run("broker", "set", app, "redis://127.0.0.1:9/0", "--grant", app)
    api.put("/calendars/china", {"country": "CN"}).raise_for_status()
    api.put("/throttles/slow", {"per_second": 5}).raise_for_status()
    bounds = {
        "start": "2098-01-01",
        "end": "2099-12-31",
        "max_runs": 9,
        "jitter": "1.5s",
        "calendar": "china",
    }
    payload = {"NO": [None, 1.1, 2**70, "010", "1e5", "${HOME}", "$${x}", "订单😀"], "": {}}
    timers = [
        timer(
            "NO",
            schedule={"cron": "0 15 10 ? * 6L", "dialect": "quartz", "timezone": "Asia/Shanghai", **bounds},
            target={
                "url": "http://me:p%40ss@127.0.0.1:9/a%3Ab",
                "method": "put",
                "headers": {"X-Key": "hunter2"},
                "json": payload,
                "timeout": "90s",
                "complete_within": "1h",
                "expect": {"json": {"code": 0, "ok": "true"}, "text": "200"},
                "follow_redirects": True,
            },
            paused=True,
            retry={"max_attempts": 3, "backoff": "500ms", "max_backoff": "1m", "stop_on": []},
            expires_after="1h",
            catch_up="latest",
            overlap="queue",
            throttle="slow",
            parts=["on", "010", "东"],
            keep_finished=True,
            labels={"slot": "12:30", "null": "null"},
        ),
        timer(
            "010",
            schedule={"every": "2 days"},
            target={
                "urls": [TARGET["url"], "http://127.0.0.1:9/b"],
                "route": "round_robin",
                "body": " a\r\n\n",
            },
            parts=3,
        ),
        timer("null-payload", schedule={"after": "1h"}, target={**TARGET, "json": None}),
        timer("${NAME}", target={"type": "queue", "broker": app, "queue": "q", "json": payload}),
        timer(
            "task", target={"type": "celery", "broker": app, "task": "a.b", "args": [1], "kwargs": {"a": "1"}}
        ),
        timer(
            "finished", schedule={"at": "2020-01-01T00:00:00Z"}, target={"url": f"{receiver.url}/finished"}
        ),
    ]
    created = api.post("/batch", {"put": [each | {"source": "apply"} for each in timers]})
    assert created.status_code == 200, created.text
    wait_for(lambda: api.get("/timers/finished").json()["state"] == "finished")
    before = api.all("/timers")
    exported = xtimer("export").out

    assert xtimer("apply", "--prune", file=exported).out == "0 created, 0 updated, 0 deleted, 8 unchanged.\n"
    assert api.all("/timers") == before
    assert xtimer("export").out == exported
    assert "hunter2" not in exported


def test_a_wrong_key_or_address_is_named(xtimer, api, monkeypatch):
    monkeypatch.setenv("XTIMER_API_KEY", "wrong")
    assert "XTIMER_API_KEY" in xtimer("export").err

    monkeypatch.setenv("XTIMER_URL", f"http://127.0.0.1:{free_port()}")
    run = xtimer("export")
    assert (run.status, run.out) == (1, "")
    assert "XTIMER_URL" in run.err


def test_the_service_is_reached_without_a_scheme_and_past_a_proxy(xtimer, api, receiver, monkeypatch):
    monkeypatch.setenv("XTIMER_URL", api.url.removeprefix("http://"))
    monkeypatch.setenv("http_proxy", receiver.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)

    assert "1 created" in xtimer("apply", file=file_of(timer("a"))).out
    assert receiver.calls == []


@pytest.mark.parametrize(("schedule", "sent"), [(YEARLY, 2), ({"after": "1s"}, 1)])
def test_a_write_whose_answer_was_lost_is_resent_unless_it_could_fire_twice(
    xtimer, receiver, monkeypatch, schedule, sent
):
    created = {"results": [{"name": "a", "outcome": "created"}]}
    replies = [502, web.json_response(created), 502, web.json_response(created)]
    for route in ("plan", "batch"):
        receiver.handlers[f"/api/v1/{route}"] = lambda call: replies.pop(0)
    monkeypatch.setenv("XTIMER_URL", receiver.url)
    monkeypatch.setenv("XTIMER_API_KEY", "key")
    run = xtimer("apply", file=file_of(timer("a", schedule=schedule)))

    assert [call.path.endswith("plan") for call in receiver.calls] == [True, True, *[False] * sent]
    assert ("Apply again to finish" in run.err) == (sent == 1)


def test_the_commands_need_no_server_settings(api, tmp_path):
    env = {name: os.environ[name] for name in ("PATH", "XTIMER_URL", "XTIMER_API_KEY")}
    env["PYTHONPATH"] = os.pathsep.join([str(SOURCE), str(SOURCE / "client")])
    env["XTIMER_DATABASE_URL"] = "mysql://127.0.0.1:9/none"
    command = [sys.executable, "-m", "xtimer_project", "apply", "-"]
    subprocess.run(command, input=CLEAN.encode(), env=env, cwd=tmp_path, check=True, capture_output=True)

    assert names(api) == ["new-year", "每日报表"]
    assert list(tmp_path.iterdir()) == []


def test_new_kinds_of_schedule_are_applied_with_their_warnings_and_exported_as_they_are(xtimer, api):
    api.put("/calendars/上海 office", {"country": "GB"}).raise_for_status()
    file = """
timers:
  - name: payday
    schedule: {cron: 0 9 * * *, timezone: Europe/London, calendar: 上海 office, working_day: -1}
    target: &target {url: "http://127.0.0.1:9/"}
  - name: review
    schedule:
      rrule: |
        DTSTART;TZID=Europe/Berlin:20970305T090000
        RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU
        EXDATE:20970305T080000Z
    target: *target
  - name: quarterly
    schedule: {every: 3M, timezone: GMT+8, start: 2097年1月31日 08:00}
    target: *target
"""
    lines = xtimer("apply", file=file).out.splitlines()

    assert [line[:42] for line in lines[:-1]] == [
        "+ payday",
        "    warning: The calendar has only the hol",
        "+ review",
        "+ quarterly",
        "    warning: every: 3M is 3 minutes. Write",
    ]
    assert api.get("/timers/review").json()["next_run_at"] == "2097-03-19T08:00:00.000Z"
    assert xtimer("apply", file=xtimer("export").out).out == "0 created, 0 updated, 0 deleted, 4 unchanged.\n"
    assert "without separators" in xtimer("apply", file=file.replace("2097年1月31日 08:00", "20270131")).err


def test_a_file_names_an_endpoint_and_holds_none_of_its_secrets(xtimer, api):
    file = "timers:\n- name: a\n  schedule: {every: 1d}\n  target:\n    endpoint: 1.10\n    path: 010\n"
    assert "line 5: a: target.endpoint: There is no endpoint named '1.10'" in xtimer("apply", file=file).err

    api.put("/endpoints/1.10", {**TARGET, "headers": {"X-Key": "s3cret"}}).raise_for_status()
    xtimer("apply", file=file)
    exported = xtimer("export").out

    assert read_file(exported, {}).entries[1].fields["target"] == {"endpoint": "1.10", "path": "/010"}
    assert xtimer("apply", file=exported).out == "0 created, 0 updated, 0 deleted, 2 unchanged.\n"


def test_follow_ups_stand_in_any_order_over_several_batches(xtimer, api, monkeypatch):
    monkeypatch.setattr("timerfiles.applying.BATCH_TIMERS", 2)
    manual, delay = {"schedule": {"manual": True}}, {"schedule": {"fixed_delay": "30m"}}
    chain = [timer("a", on_success="b", on_failure="007", **delay), timer("b", on_success="c", **manual)]
    lines = [f"- {json.dumps(each)}" for each in (*chain, timer("c", on_success="007"), timer("007"))]
    file = "\n".join(["timers:", *lines]).replace('"007"', "007")

    assert "4 created" in xtimer("apply", file=file).out
    assert "4 unchanged" in xtimer("apply", file=xtimer("export").out).out
    assert api.get("/timers/a").json()["on_failure"] == "007"

    turned = [timer("007", on_failure="c"), timer("c", on_success="b"), timer("b", on_success="a")]
    assert 'on_success: "007" -> "b"' in xtimer("apply", file=file_of(*turned, timer("a"))).out
    assert "c: on_success: --prune would delete 'b'" in xtimer(*PRUNE, file=file_of(*turned[:2])).err
    assert "4 deleted" in xtimer(*PRUNE, "--yes", file="").out


def test_a_cycle_and_a_missing_follow_up_are_reported_with_their_lines(xtimer, api):
    def refusal(*timers):
        return xtimer("apply", file="\n".join(["timers:", *(f"- {json.dumps(t)}" for t in timers)])).err

    cycle = refusal(timer("a", on_success="b"), timer("b", on_failure="c"), timer("c", on_failure="a"))
    assert "line 2: a: on_success: These timers would run each other without end: a → b → c → a." in cycle
    assert "line 3: b: on_failure: There is no timer" in refusal(timer("a"), timer("b", on_failure="x"))
    assert names(api) == []
