import shutil
import subprocess
from pathlib import Path

import pytest

from timerfiles.reading import read_file

CLEAN = (Path(__file__).parent / "samples/crontab").read_text(encoding="utf-8")


def timers_in(run, **environ):
    assert run.status == 0
    return [entry.fields for entry in read_file(run.out, environ).entries]


def test_curl_and_wget_lines_become_timers_and_the_rest_is_listed(xtimer):
    run = xtimer("import", "crontab", file=CLEAN)
    report, poll, clean = timers_in(run)

    assert report == {
        "name": "api.example.com-reports",
        "schedule": {"cron": "30 9 * * 1-5"},
        "target": {
            "url": "https://api.example.com/reports",
            "method": "POST",
            "headers": {"Content-Type": "application/json"},
            "body": '{"title": "订单"}',
            "timeout": "300s",
        },
        "catch_up": "latest",
    }
    assert poll["schedule"] == {"cron": "*/5 * * * *", "timezone": "Asia/Shanghai"}
    assert clean["target"] == {
        "url": "https://example.com/clean?days=30&dry=0",
        "method": "GET",
        "timeout": "30s",
    }
    assert clean["retry"] == {"max_attempts": 4}
    assert "# 每日报表" in run.out
    assert "line 10: not imported" in run.err
    assert "3 imported, 1 not." in run.err


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(CLEAN.encode("utf-8-sig"), id="byte-order mark"),
        pytest.param(CLEAN.encode("utf-16"), id="UTF-16"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="Windows line ends"),
        pytest.param(CLEAN.replace(" * ", "\t*\t").replace(" curl ", "\tcurl\t"), id="tabs"),
        pytest.param(
            "# 备份\n\n" + CLEAN.replace("\n@", "\n  \n\n  @").replace("php", "php # 50% done"), id="comments"
        ),
        pytest.param(
            CLEAN.replace("CRON_TZ=Asia/Shanghai", 'CRON_TZ = "Asia/Shanghai" '), id="quoted variable"
        ),
        pytest.param(
            CLEAN.replace("5 curl", "5 root curl").replace(" /usr/", " www-data /usr/"), id="system"
        ),
    ],
)
def test_a_crontab_as_people_save_it_gives_the_same_timers(xtimer, saved):
    assert xtimer("import", "crontab", file=saved).out == xtimer("import", "crontab", file=CLEAN).out


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("@reboot curl http://a/", "not a time"),
        ("*/90 * * * * curl http://a/", "every"),
        ("0 0 * * curl", "five time fields"),
        ("0 0 * * * echo curl http://a/", "not a plain curl"),
        ("0 0 * * * root flock -n /tmp/lock backup.sh", "not a plain curl"),
        ("0 0 * * * flock -s /tmp/lock curl http://a/", "flock's option -s"),
        ("0 0 * * * flock -n /tmp/lock -c 'curl http://a/ | sh'", "shell for `|`"),
        ("0 0 * * * flock -n /tmp/lock -c \"curl -d '$KEY' http://a/\"", "not a plain curl"),
        ("0 0 * * * flock\xa0-n\xa0job.lock curl http://a/", "U+00A0 NO-BREAK SPACE"),
        ("0 0 * * * curl -H “X-Key: a” http://a/", "LEFT DOUBLE QUOTATION MARK"),
        ("0 0 * * * sleep 30", "not a plain curl"),
        ("0 0 * * * sleep 30 & curl http://a/", "shell for `&`"),
        ("0 0 * * * sleep $WAIT; curl http://a/", "not a plain number"),
        ("59 0 * * * sleep 90; curl http://a/", "cannot say"),
        ("0 0 13 * 5 sleep 30; curl http://a/", "cannot say"),
        ("0 0 * * * (sleep 30; curl http://a/", "unfinished ("),
        ("0 0 * * * curl http://a/ | logger; reboot", "shell for `;`"),
        ("0 0 * * * curl http://a/ | tee log | sh", "shell for `|`"),
        ("0 0 * * * cat ids | curl http://a/", "not a plain curl"),
        ("0 0 * * * https_proxy=http://p curl http://a/", "sets https_proxy"),
        ("0 0 * * * env -i HOME=/srv curl http://a/", "sets HOME"),
        ("0 0 * * * nice -n 10 backup.sh", "`backup.sh` is not a plain curl"),
        ("0 0 * * * nice -n 10", "nice runs no command"),
        ("0 0 * * * command -v curl", "command's option -v"),
        ("0 0 * * * ionice -c 3 -p 1 curl http://a/", "ionice's option -p"),
        ("0 0 * * * curl http://a/ | sh", "shell for `|`"),
        ("0 0 * * * curl http://a/?a=1&b=2", "shell for `&`"),
        ("0 0 * * * curl http://a/; curl http://b/", "shell for `;`"),
        ('0 0 * * * curl "http://a/$(date +\\%F)"', "at each run"),
        ("0 0 * * * curl http://a/`hostname`", "at each run"),
        ("0 0 * * * curl http://a/b%20c", "unescaped %"),
        ("0 0 * * * curl 'http://a/", "unfinished '"),
        ("0 0 * * * curl -d @body.json http://a/", "from a file"),
        ("0 0 * * * curl -F a=b http://a/", "-F"),
        ("0 0 * * * wget --post-file=x http://a/", "--post-file"),
        ("0 0 * * * curl http://a/ http://b/", "2 URLs"),
        ("0 0 * * * curl 'http://a/[1-3]'", "several requests"),
        ("0 0 * * * curl ftp://a/", "not HTTP"),
        ("0 0 * * * curl http://a/b\0", "NUL"),
    ],
)
def test_a_line_that_cannot_be_carried_over_is_listed_with_the_reason(xtimer, line, reason):
    run = xtimer("import", "crontab", file=f"\n{line}\n")

    assert timers_in(run) == []
    assert run.err.startswith("line 2: not imported")
    assert reason in run.err


def at_second(second, cron="* * * * *"):
    return {"schedule": {"cron": f"{second} {cron}", "dialect": "seconds"}}


@pytest.mark.parametrize(
    ("line", "fields", "note"),
    [
        ("* * * * * sleep 30; CALL", at_second(30), "sleep of 30 s"),
        ("* * * * * root sleep 30s && CALL", at_second(30), "sleep of 30 s"),
        ("* * * * * www ( /bin/sleep 5 ; CALL ) >/dev/null 2>&1", at_second(5), "sleep of 5 s"),
        ("0 9 * * 1-5 sleep 1m 15; CALL", at_second(15, "1 9 * * 1-5"), "sleep of 75 s"),
        ("@daily sleep 2m; CALL", {"schedule": {"cron": "2 0 * * *"}}, "`2 0 * * *`"),
        ("*/30 * * * * sleep 2400; CALL", {"schedule": {"cron": "10,40 * * * *"}}, "sleep"),
        (
            "* * * * * sleep $((RANDOM \\% 50)); CALL",
            {"schedule": {"cron": "* * * * *", "jitter": "50s"}},
            "random sleep",
        ),
        ("* * * * * CALL | logger", {}, "`logger`"),
        ("* * * * * CALL 2>&1 | ts |& /usr/bin/logger -t job", {}, "`logger`"),
        ("* * * * * cd /srv && CALL | tee -a job.log", {}, "`tee`"),
        ("* * * * * flock -n job.lock CALL", {"overlap": "skip"}, "flock became `overlap: skip`"),
        ("* * * * * root /usr/bin/flock -xn job.lock -c 'CALL'", {"overlap": "skip"}, "flock became"),
        ("* * * * * flock -w 0 job.lock nice CALL", {"overlap": "skip"}, "flock became"),
        ("* * * * * flock job.lock CALL", {"overlap": "queue"}, "flock became `overlap: queue`"),
        ("* * * * * flock -w 9 job.lock CALL", {"overlap": "queue", "expires_after": "9s"}, "flock became"),
        (
            "* * * * * flock -n job.lock sh -c 'sleep 30; CALL' | logger",
            {"overlap": "skip", **at_second(30)},
            "`logger`",
        ),
    ],
)
@pytest.mark.parametrize("call", ['curl -s "http://a/b?c=\\%20&d"', "wget -qO- http://a/"])
def test_a_wrapped_line_gives_the_plain_lines_timer_with_a_note(xtimer, call, line, fields, note):
    [plain] = timers_in(xtimer("import", "crontab", file=f"* * * * * {call}"))
    run = xtimer("import", "crontab", file=line.replace("CALL", call))

    assert timers_in(run) == [plain | fields]
    assert [said for said in run.err.splitlines() if said.startswith("line 1: ") and note in said]


@pytest.mark.parametrize(
    "launcher",
    [
        *(
            "nice -n 10",
            "nice -n10",
            "nice -10",
            "nice -n -5",
            "nice --5",
            "/usr/bin/nice --adjustment=10 --",
        ),
        *(
            "root nice -n 19 ionice -c2 -n 7",
            "ionice --class idle",
            "chrt -i 0",
            "taskset -c 0,1",
            "setsid -w",
        ),
        *(
            "sudo -u www-data",
            "sudo -Hn --user=www",
            "runuser -u www --",
            "stdbuf -oL",
            "time -p",
            "chronic -e",
        ),
        *("env -i LANG=C", "env -u DISPLAY", "LC_ALL=C TZ=UTC", "www PATH=/usr/bin nice", "exec nohup"),
        *("timeout -k 5 300", "timeout --signal=KILL --preserve-status 5m"),
    ],
)
def test_a_launcher_with_its_options_changes_nothing(xtimer, launcher):
    plain = timers_in(xtimer("import", "crontab", file="@daily curl -s http://a/b"))

    assert timers_in(xtimer("import", "crontab", file=f"@daily {launcher} curl -s http://a/b")) == plain


@pytest.mark.parametrize("shell", ["bash -lc", "/bin/bash -l -c", "sh -ec", "nice -n 5 bash --login -c"])
def test_a_shell_with_its_options_changes_nothing(xtimer, shell):
    plain = timers_in(xtimer("import", "crontab", file="@daily curl -s http://a/b"))

    assert timers_in(xtimer("import", "crontab", file=f"@daily {shell} 'curl -s http://a/b'")) == plain


def test_the_usual_pair_of_lines_calls_every_half_minute(xtimer, api):
    crontab = "* * * * * curl http://127.0.0.1:9/\n* * * * * sleep 30; curl http://127.0.0.1:9/"
    seconds = [
        {due[17:19] for due in api.post("/schedules/preview", {"schedule": timer["schedule"]}).json()["next"]}
        for timer in timers_in(xtimer("import", "crontab", file=crontab))
    ]

    assert seconds == [{"00"}, {"30"}]


def test_the_timeout_command_becomes_the_timeout(xtimer):
    run = xtimer("import", "crontab", file="@daily timeout 1m curl -m 90 a\n@daily timeout 99 curl -m 90 a")

    assert [timer["target"]["timeout"] for timer in timers_in(run)] == ["60s", "90s"]


def test_two_lines_with_one_lock_are_pointed_out(xtimer):
    run = xtimer(
        "import", "crontab", file="@daily flock x curl a\n@daily flock y curl b\n@daily flock x curl c"
    )

    assert [line[:39] for line in run.err.splitlines() if "shares" in line] == [
        "line 3: it shares its lock with line 1:"
    ]


@pytest.mark.parametrize("name", ["https_proxy", "HTTPS_PROXY", "http_proxy", "ALL_PROXY", "CURL_CA_BUNDLE"])
def test_a_variable_that_curl_obeys_gets_a_note(xtimer, name):
    run = xtimer("import", "crontab", file=f"{name}=http://me:hunter2@proxy:3128\n@daily curl https://a/")

    assert len(timers_in(run)) == 1
    assert f"line 1: {name} is not carried over" in run.err
    assert "hunter2" not in run.err + run.out


@pytest.mark.parametrize(
    ("call", "follows"),
    [
        ("wget", True),
        ("wget --max-redirect=3", True),
        ("wget --max-redirect 0", False),
        ("curl", False),
        ("curl -sL", True),
        ("curl --location --max-redirs 10", True),
        ("curl -L --max-redirs 0", False),
        ("curl --max-redirs 3", False),
    ],
)
def test_redirects_are_followed_if_the_command_follows_them(xtimer, call, follows):
    [timer] = timers_in(xtimer("import", "crontab", file=f"@daily {call} http://a/"))

    assert timer["target"].get("follow_redirects", False) == follows


def test_wgets_timeout_is_said_to_mean_more(xtimer):
    assert "whole answer" in xtimer("import", "crontab", file="@daily wget -T 30 http://a/").err
    assert "whole answer" not in xtimer("import", "crontab", file="@daily curl -m 30 http://a/").err


def test_nothing_is_run(xtimer, tmp_path):
    xtimer("import", "crontab", file=f'* * * * * curl "http://a/$(touch {tmp_path}/ran)"')

    assert not (tmp_path / "ran").exists()


def test_what_will_differ_is_said(xtimer):
    run = xtimer(
        "import", "crontab", file="MAILTO=ops\n0 0 * * * curl -kL -u a:hunter2 localhost/x >> /var/log/x"
    )

    for words in ("MAILTO", "certificate", "secret", "localhost will mean", "/var/log/x", "UTC"):
        assert words in run.err
    assert "hunter2" not in run.err


def test_a_variable_that_the_crontab_lacks_is_left_for_apply(xtimer):
    run = xtimer("import", "crontab", file="0 0 * * * curl -H \"X-Key: $KEY\" -d '${KEY}' http://a/")
    target = timers_in(run, KEY="k")[0]["target"]

    assert (target["headers"]["X-Key"], target["body"]) == ("k", "${KEY}")
    assert "$KEY" in run.err


def test_lines_with_one_url_get_different_names_and_the_given_zone(xtimer):
    run = xtimer(
        "import", "crontab", "--timezone", "Europe/Oslo", file="0 1 * * * curl a/b\n0 2 * * * curl a/b"
    )

    named = [(timer["name"], timer["schedule"]["timezone"]) for timer in timers_in(run)]
    assert named == [("a-b", "Europe/Oslo"), ("a-b-2", "Europe/Oslo")]


COMMANDS = [
    "curl -s URL",
    "curl -sXPUT -H'X-Note: it'\\''s $5' --data-raw @a -d b=\\\"2\\\" URL",
    'curl -s --json "{\\"a\\": \\"\\$1 \\n\\"}" -H "X-Note: $NOTE" --url URL',
    "curl -sG --data-urlencode 'q=订单 a&b' -d n=1 'URL?x=1'",
    "curl -s -u 'me:p@ss/#' -b a=1 -e http://from/ 'URL?p=a\\%20b'",
    "curl -sI --oauth2-bearer abc URL 2>&1 >/dev/null || true",
    "wget -nv -O- --header='X-Note: a b' --post-data 'a=1&b=2' URL",
    "wget -qO /dev/null --method=delete --auth-no-challenge --user=me --password=pw URL",
]


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("wget")), reason="needs curl and wget")
def test_an_imported_timer_sends_what_the_command_sends(xtimer, api, receiver):
    commands = [command.replace("URL", f"{receiver.url}/job{n}") for n, command in enumerate(COMMANDS)]
    crontab = "NOTE=a b\n" + "".join(f"0 0 1 1 * {command}\n" for command in commands)
    assert xtimer("apply", file=xtimer("import", "crontab", file=crontab).out).status == 0
    for command in commands:
        script = "NOTE='a b'; export no_proxy=127.0.0.1; " + command.replace("\\%", "%")
        subprocess.run(["sh", "-c", script], check=True, capture_output=True)
    for timer in api.all("/timers"):
        api.post(f"/timers/{timer['name']}/run").raise_for_status()

    def essence(call):
        names = ("Content-Type", "Authorization", "Cookie", "Referer", "X-Note")
        return call.method, call.raw_path.lower(), call.body, [call.headers.get(name) for name in names]

    for n in range(len(commands)):
        original, imported = receiver.wait(2, path=f"/job{n}")
        assert essence(imported) == essence(original)
