"""Data of every kind, as an earlier release is asked to store it."""

import json

PASSWORD = "an old password"
YEARLY = {"cron": "0 0 1 1 *"}
LATER = {"start": "2098-01-01", "end": "2099-12-31"}
ON_AND_ON = {"max_attempts": 10_000, "max_backoff": "2s"}
IN_AN_HOUR = {"backoff": "1h", "max_backoff": "1h"}

# Where each release keeps what the scripts below need.
IMPORTS = {
    "1.0": "from timers.store import apps, people, by_hand as dismissals",
    "1.1": "from timers.store.accounts import apps, people; from timers.store.editing import dismissals",
}

# Run by the release's `xtimer shell`, because a process for each command would take most of the time.
ACCOUNTS = """
import io, json
from django.contrib.auth.models import User
from django.core.management import call_command
from timers.models import App
from timers.store.audit import Actor

def app(*args):
    return json.loads(call_command("app", *args, "--json", stdout=io.StringIO()))

made = app("create", "shop")
made["other_key"] = app("create", "账单")["api_key"]
made["revoked_key"] = app("add-key", "shop", "--label", "leaked")["api_key"]
app("revoke-key", "shop", made["revoked_key"])
made["newer_secret"] = app("rotate-secret", "shop")["signing_secret"]
made["shown"] = app("cap", "shop", "--timers", "5000", "--requests-per-second", "900")
call_command("broker", "set", "jobs", {redis!r}, "--grant", "shop", stdout=io.StringIO())
shop = App.objects.get(name="shop")
apps.set_alert_urls(Actor(shop, "ada"), [{alerts!r}])
ada = User(username="ada")
ada.set_password({password!r})
people.save(ada, people.Role.OPERATOR, [shop], "root", new_password=True)
print(json.dumps(made))
"""

# The API has no route for this.
RESOLVE = """
from timers.models import App
from timers.store.audit import Actor
dismissals.resolve(Actor(App.objects.get(name="shop"), "ada"), {id!r})
"""

# Run with the release's client alone.
CLIENT = """
import json, sys
from xtimer_client import Client, NotFound, verify

given = json.load(sys.stdin)
with Client(given["url"], given["key"]) as timers:
    made = timers.create("by-old-client", schedule={"after": 3600}, target={"url": given["receiver"]})
    assert timers.get(made.name) == made and timers.pause(made.name).state == "paused"
    assert timers.update(made.name, labels={"a": "b"}).labels == {"a": "b"}
    assert [timer.name for timer in timers.timers(label="a:b")] == [made.name]
    assert timers.batch(delete=[made.name, "none"]) == {made.name: "cancelled", "none": "not_found"}
    assert len(timers.preview({"cron": "0 9 * * *"})) == 5
    [failed] = timers.executions(timer="failed")
    assert timers.execution(failed.id).attempts[0].status_code == 410
    job = verify(given["body"].encode(), given["headers"], given["secret"])
    timers.heartbeat(job)
    timers.complete(job, message="done")
    print(timers.execution(job.id).state)
"""


def store_accounts(deployment, redis, receiver):
    alerts = f"json://{receiver.host}:{receiver.port}/alerts"
    script = ACCOUNTS.format(redis=redis.url, alerts=alerts, password=PASSWORD)
    return json.loads(deployment.shell(f"{IMPORTS[deployment.release.name]}\n{script}").stdout)


def resolve(deployment, execution_id):
    deployment.shell(f"{IMPORTS[deployment.release.name]}\n{RESOLVE.format(id=execution_id)}")


def resting_timers(url):
    """They do not come due during the test."""
    http = {"url": url}
    secret = {
        "url": url.replace("//", "//me:p%40ss@") + "/secret?q=订单",
        "method": "PUT",
        "headers": {"X-Token": "a stored secret"},
        "json": {"big": 2**70, "text": "😀", "none": None},
        "timeout": "90s",
    }
    quartz = {"cron": "0 15 10 ? * 6L", "dialect": "quartz", "timezone": "Asia/Shanghai", "calendar": "china"}
    return {
        "订单-1042": {"schedule": {"at": "2099-01-31T08:00:00Z"}, "target": secret, "labels": {"team": "东"}},
        "after": {"schedule": {"after": "30d"}, "target": {**http, "body": " a\r\n"}, "source": "apply"},
        "quartz": {"schedule": {**quartz, **LATER, "max_runs": 9, "jitter": "90s"}, "target": http},
        "seconds": {"schedule": {"cron": "5 0 9 * * 1", "dialect": "seconds", **LATER}, "target": http},
        "aws": {
            "schedule": {"cron": "cron(0 9 ? * MON *)", **LATER},
            "target": http,
            "parts": ["east", "西"],
        },
        "paused": {
            "schedule": {"every": "1s"},
            "target": {"urls": [url, f"{url}/b"], "route": "round_robin"},
            "paused": True,
            "retry": {"max_attempts": 3, "backoff": "500ms", "max_backoff": "1m", "stop_on": [404]},
            "expires_after": "1h",
            "catch_up": "latest",
            "overlap": "skip",
        },
    }


def one_shots(url):
    """By name, the state that each one's execution comes to rest in, and the timer's fields."""
    return {
        "succeeded": ("succeeded", {"target": {"url": f"{url}/?body=成功"}}),
        "failed": ("failed", {"target": {"url": f"{url}/?status=410&body=gone"}}),
        "expired": ("skipped", {"target": {"url": url}, "schedule": {"at": 10**9}, "expires_after": "1s"}),
        "retrying": ("pending", {"target": {"url": f"{url}/retrying"}, "retry": ON_AND_ON}),
        "refused": ("pending", {"target": {"url": f"{url}/?status=503"}, "retry": IN_AN_HOUR}),
        "unsure": ("pending", {"target": {"url": f"{url}/?status=504"}, "retry": IN_AN_HOUR}),
        "resolved": ("failed", {"target": {"url": f"{url}/?status=410"}}),
        "replayed": ("failed", {"target": {"url": f"{url}/?status=410"}, "throttle": "gate"}),
        "held": ("pending", {"target": {"url": url}, "throttle": "closed"}),
        "long-job": ("waiting", {"target": {"url": f"{url}/?status=202", "complete_within": "1h"}}),
        "cancelled": ("pending", {"target": {"url": url}, "throttle": "closed"}),
    }


def ticking_timers(url):
    """They are due every second, also while xtimer is stopped."""
    return {
        "plain": {"target": {"url": url, "json": {"tick": True}}},
        "in-turn": {"target": {"url": url}, "overlap": "queue", "throttle": "open", "parts": 2},
        "journal": {"target": {"type": "journal", "journal": "notes", "text": "浇花"}},
        "stream": {"target": {"type": "queue", "broker": "jobs", "queue": "orders", "json": [1]}},
        "task": {"target": {"type": "celery", "broker": "jobs", "task": "shop.cancel", "args": [1]}},
    }
