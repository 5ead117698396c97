"""Read-only keys, and setting up apps, keys and people by a script."""

import hashlib
import io
import json
import re
import shlex
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from tests.api.support import refusal
from tests.local_api import ApiClient
from timers.api.urls import ROUTES
from timers.models import ApiKey, App, AuditEntry
from timers.store.accounts import apps

MANUAL = (Path(__file__).parents[2] / "docs/security.md").read_text()
KEY, READ_ONLY_KEY, SECRET = "xt_" + "a1" * 24, "xtr_" + "b2" * 24, "whsec_" + "Yw" * 21 + "Y="


def xtimer(line):
    return call_command(*shlex.split(line), stdout=io.StringIO())


def ask(key, method, path, body=""):
    return ApiClient().generic(method, f"/api/v1/{path}", body, headers={"Authorization": f"Bearer {key}"})


@pytest.fixture
def files(db, tmp_path, monkeypatch, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    monkeypatch.chdir(tmp_path)
    Path("shop.key").write_text(f"{KEY}\n")
    Path("shop.secret").write_text(f"\ufeff{SECRET}\r\n")
    Path("oncall.password").write_text("correct horse battery\n")
    Path("reader.key").write_text(READ_ONLY_KEY)
    Path("short").write_text("xt_123")


def test_a_read_only_key_reads_and_previews_and_gets_403_on_all_else(api):
    api.set("a", {"after": 60})
    key = json.loads(xtimer("app add-key shop --read-only --json"))["api_key"]
    assert ask(key, "GET", "timers/a").json() == api.get("/timers/a").json()
    assert ask(key, "POST", "schedules/preview", '{"schedule": {"every": 60}}').status_code == 200
    for route, view in ROUTES.items():
        for method in ("POST", "PUT", "PATCH", "DELETE"):
            if hasattr(view, method.lower()) and route not in ("schedules/preview", "plan"):
                assert "read-only" in refusal(ask(key, method, re.sub("<.*>", "a", route)), 403)[1]
    refusal(ask(key.replace("xtr_", "xt_"), "DELETE", "timers/a"), 401)
    # That is how release 1.0, which would let it write, looks a key up.
    assert not ApiKey.objects.filter(digest=hashlib.sha256(key.encode()).hexdigest()).exists()
    xtimer(f"app revoke-key shop {key}")
    refusal(ask(key, "GET", "timers/a"), 401)


def test_the_manuals_script_changes_nothing_the_second_time(files):
    script = re.search(r"## Provisioning.*?```sh\n(.*?)```", MANUAL, re.DOTALL)[1].splitlines()

    def run():
        printed = "".join(xtimer(line.removeprefix("xtimer ")) for line in script)
        return printed, [list(model.objects.values()) for model in (App, ApiKey, User, AuditEntry)]

    (first, stored), (second, again) = run(), run()
    assert stored == again
    assert ["api_key: xtr_" in printed for printed in (first, second)] == [True, False]
    assert KEY not in first + second
    assert ask(KEY, "GET", "time").status_code == 200
    assert apps.signing_secrets(App.objects.get()) == [SECRET]
    assert User.objects.get().check_password("correct horse battery")
    assert (
        xtimer("person set oncall --disable") == xtimer("person list") == "oncall  operator  shop  disabled"
    )


def test_the_manuals_commands_replace_a_key_and_set_caps(files):
    xtimer("app create shop --key-file shop.key")
    for heading in ("API keys", "Caps"):
        script = re.search(f"## {heading}.*?```sh\n(.*?)```", MANUAL, re.DOTALL)[1]
        for line in script.replace("xt_1a2b3c4d", KEY[:11]).splitlines():
            xtimer(line.removeprefix("xtimer ").partition("#")[0])

    refusal(ask(KEY, "GET", "time"), 401)
    assert ApiKey.objects.filter(label="2027").exists()
    assert App.objects.values_list("max_timers", "max_requests_per_second").get() == (100_000, 200)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("app add-key shop --key-file shop.key", "was revoked"),
        ("app create other --key-file shop.key", "another app"),
        ("app add-key shop --key-file short", "32"),
        ("app add-key shop --key-file missing", "cannot be read"),
        ("app add-key shop --key-file reader.key", "xt_"),
        ("app add-key shop --key-file shop.key --read-only", "xtr_"),
        ("app add-key shop --if-missing", "--label"),
        ("app add-key shop --if-missing --label ci --read-only", "may write"),
        ("app create other --signing-secret-file short", "whsec_"),
        ("app create shop --if-missing --signing-secret-file shop.secret", "another signing secret"),
        ("person set new --role viewer", "--password-file"),
        ("person set new --password-file oncall.password", "--role"),
        ("person set new --role viewer --password-file short", "too short"),
        ("person set 'a b' --role viewer --password-file oncall.password", "valid username"),
        ("person set new --role viewer --password-file oncall.password --apps none", "no app named"),
    ],
)
def test_what_cannot_be_provisioned_is_refused_in_words(files, line, cause):
    xtimer("app create shop --key-file shop.key")
    xtimer(f"app revoke-key shop {KEY}")
    xtimer("app add-key shop --label ci")
    entries = AuditEntry.objects.count()
    with pytest.raises(CommandError, match=cause):
        xtimer(line)
    assert AuditEntry.objects.count() == entries
