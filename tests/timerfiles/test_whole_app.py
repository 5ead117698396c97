"""One file for an app's endpoints, throttles, calendars and timers."""

import json
import re
from pathlib import Path

import pytest

from rig.certificates import certify
from timerfiles.reading import KINDS

APP = (Path(__file__).parent / "samples/app.yaml").read_text(encoding="utf-8")
CHECK = ("apply", "--dry-run", "--exit-code")
URL = "http://127.0.0.1:9/"


@pytest.fixture(autouse=True)
def _secrets(monkeypatch):
    monkeypatch.setenv("ORDERS_TOKEN", "first-secret")
    monkeypatch.setenv("BANK_SECRET", "bank-secret")


@pytest.fixture(scope="module")
def read_only_key(embedded, app, module_api):
    return json.loads(embedded.run("app", "add-key", app, "--read-only", "--json").stdout)["api_key"]


@pytest.fixture
def pem(tmp_path):
    certify(["127.0.0.1"], tmp_path / "ca", tmp_path / "pem")
    return (tmp_path / "pem").read_text()


def everything(api):
    return {kind: api.all(f"/{kind}") for kind in KINDS}


def test_a_file_is_checked_and_applied_with_all_that_its_timers_name(xtimer, api):
    dry = xtimer(*CHECK, file=APP)
    assert (dry.status, everything(api)) == (3, dict.fromkeys(KINDS, []))
    real = xtimer("apply", file=APP)

    assert dry.out.splitlines()[:-1] == real.out.splitlines()[:-1]
    made = ["endpoints/orders", "endpoints/银行", "throttles/slow", "calendars/oslo", "settle"]
    assert (real.status, re.findall(r"^\+ (.*)", real.out, re.MULTILINE)) == (0, made)
    assert api.get("/calendars/oslo").json()["country"] == "NO"
    assert api.get("/endpoints/银行").json()["oauth2"]["client_id"] == "1042"
    assert xtimer(*CHECK, file=APP)[:2] == (
        0,
        "Dry run, nothing applied: 0 created, 0 updated, 0 deleted, 5 unchanged.\n",
    )


def test_changes_are_shown_by_field_and_a_new_secret_is_sent(xtimer, api, receiver, monkeypatch):
    file = APP.replace(URL, f"{receiver.url}/")
    xtimer("apply", file=file)
    before, edited = everything(api), file.replace("2.5", "5").replace("06-18", "06-19")
    monkeypatch.setenv("ORDERS_TOKEN", "second-secret")

    assert xtimer(*CHECK, file=edited).out.splitlines()[:-1] == [
        *("~ endpoints/orders", "    headers.Authorization: changed (it holds a variable, so is not shown)"),
        *("~ throttles/slow", "    per_second: 2.5 -> 5.0"),
        *("~ calendars/oslo", '    off: ["2097-06-18"] -> ["2097-06-19"]'),
    ]
    assert everything(api) == before
    xtimer("apply", file=edited)
    api.post("/timers/settle/run")
    headers = receiver.wait(path="/api/settle")[0].headers
    assert (headers["Authorization"], headers["X-Shop"]) == ("Bearer second-secret", "007")


def test_prune_deletes_only_timers_and_a_pause_by_hand_stays(xtimer, api):
    xtimer("apply", file=APP)
    exported, no_timers = xtimer("export").out, APP.partition("calendars:")[0]
    api.put("/throttles/slow", {"per_second": 2.5, "max_in_flight": 10, "paused": True})

    assert xtimer(*CHECK, "--source", "shop", file=exported).status == 0
    assert xtimer(*CHECK, "--prune", file=no_timers).status == 3
    assert "Add --yes" in xtimer("apply", "--prune", file=no_timers).err
    assert xtimer("apply", "--prune", "--yes", file=no_timers).status == 0
    assert [len(each) for each in everything(api).values()] == [2, 1, 1, 0]


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("url: http://127.0.0.1:9/api", "url: orders", "line 5: endpoints/orders: url: "),
        ("007", '"********"', "line 8: endpoints/orders: headers.X-Shop: ******** keeps"),
        ("name: 银行", "name: orders", "line 9: name: orders is used twice"),
        ("name: slow", "name: a/b", "line 17: throttles/a/b: name: "),
        ("per_second", "per-second", "line 18: throttles/slow: per-second: "),
        ("2.5", "2,5", "line 18: throttles/slow: per_second: "),
        ("2097-06-18", "06/07/2097", "line 25: calendars/oslo: off: "),
        ("  - name: oslo\n    country", "  oslo:\n    country", "line 21: calendars: must be a list"),
        ("calendar: oslo", "calendar: bergen", "line 30: settle: schedule.calendar: There is no"),
        ("endpoints:", "endpoint:", "line 3: endpoint: unknown key"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_nothing_is_applied(xtimer, api, right, wrong, said):
    run = xtimer("apply", "--exit-code", file=APP.replace(right, wrong))

    assert said in run.err
    assert (run.status, everything(api)) == (1, dict.fromkeys(KINDS, []))


def test_timers_may_name_what_is_in_another_batch(xtimer, api, monkeypatch):
    monkeypatch.setattr("timerfiles.applying.BATCH_TIMERS", 2)

    assert "5 created" in xtimer("apply", file=APP).out


def test_an_export_applied_to_an_empty_app_plans_no_further_change(
    xtimer, api, app, embedded, receiver, pem, monkeypatch
):
    xtimer("apply", file=APP)
    api.put("/endpoints/退款", {"url": "https://127.0.0.1:9/", "client_certificate": pem}).raise_for_status()
    for name in ("a-b", "a_b"):
        target = {"url": receiver.url.replace("//", "//me:p%40ss@"), "headers": {"X-Key": f"key {name}"}}
        api.put(f"/timers/{name}", {"schedule": {"manual": True}, "target": target}).raise_for_status()
    exported = xtimer("export").out
    secrets = {
        "ENDPOINT__ORDERS__HEADERS__AUTHORIZATION": "Bearer first-secret",
        "ENDPOINT__ORDERS__HEADERS__X_SHOP": "007",
        "ENDPOINT__DAD564D4__OAUTH2__CLIENT_SECRET": "bank-secret",
        "ENDPOINT__5F322C3C__CLIENT_CERTIFICATE": pem,
        "TIMER__A_B__URL__PASSWORD": "p%40ss",
        "TIMER__A_B__HEADERS__X_KEY": "key a-b",
        "TIMER__A_B_28CB39EA__URL__PASSWORD": "p%40ss",
        "TIMER__A_B_28CB39EA__HEADERS__X_KEY": "key a_b",
    }
    assert sorted(re.findall(r"\$\{(\w+)", exported)) == sorted(secrets)

    empty = embedded.create_app(f"{app}-copy")
    monkeypatch.setenv("XTIMER_API_KEY", empty.key)
    assert "Give the value" in xtimer("apply", file=exported).err
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    assert "8 created" in xtimer("apply", file=exported).out
    assert xtimer(*CHECK, "--prune", file=exported).status == 0
    assert xtimer("export").out == exported
    empty.post("/timers/a_b/run")
    headers = receiver.wait()[0].headers
    assert (headers["X-Key"], headers["Authorization"]) == ("key a_b", "Basic bWU6cEBzcw==")

    # The variables hold what the first app has, so only the timers' source is new to it.
    monkeypatch.setenv("XTIMER_API_KEY", api.key)
    assert set(re.findall(r"^    (\S+):", xtimer(*CHECK, file=exported).out, re.MULTILINE)) == {"source"}


def test_a_read_only_key_checks_a_file_without_its_secrets(xtimer, api, read_only_key, pem, monkeypatch):
    target = f"{{url: '{URL}', headers: {{X-Key: '${{ORDERS_TOKEN}}'}}}}"
    file = f"{APP}  - name: own\n    schedule: {{manual: true}}\n    target: {target}\n"
    file = file.replace("    oauth2:", "    client_certificate: ${PEM}\n    oauth2:")
    monkeypatch.setenv("PEM", pem)
    xtimer("apply", file=file)
    before = everything(api)
    monkeypatch.setenv("XTIMER_API_KEY", read_only_key)

    right = xtimer(*CHECK, file=file)
    monkeypatch.setenv("ORDERS_TOKEN", "another")
    assert (right.status, xtimer(*CHECK, file=file)) == (0, right)
    for name in ("ORDERS_TOKEN", "BANK_SECRET", "PEM"):
        monkeypatch.delenv(name)
    without = xtimer(*CHECK, file=file)
    assert without[:2] == right[:2] and "Not set: BANK_SECRET, ORDERS_TOKEN, PEM." in without.err

    edited = xtimer(
        *CHECK, file=file.replace("X-Key", "X-New").replace("/api", "/v2").replace("银行", "bank")
    )
    assert edited.status == 3
    assert [line.split(":")[0].strip() for line in edited.out.splitlines()[:-1]] == [
        *("~ endpoints/orders", "url", "+ endpoints/bank"),
        *("~ own", "target.headers.X-Key", "target.headers.X-New"),
    ]
    assert "Add --dry-run" in xtimer("apply", file=file).err
    assert everything(api) == before


def test_a_read_only_key_checks_an_export_whose_endpoint_has_moved(xtimer, api, read_only_key, monkeypatch):
    xtimer("apply", file=APP)
    moved = xtimer("export").out.replace("127.0.0.1:9/api", "127.0.0.1:10/api")
    monkeypatch.setenv("XTIMER_API_KEY", read_only_key)

    assert xtimer(*CHECK, file=moved).status == 3
