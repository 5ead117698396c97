"""A running xtimer with its apps, as the wide benchmark's rows use it."""

import itertools
import json
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks import load
from benchmarks.meter import Meter
from benchmarks.receiver import Call, Receiver
from benchmarks.stage import BATCH, SLOWEST_RATE, Timer, timer
from rig.api import Api, wait_for
from rig.cluster import Deployment
from rig.process import Process

ONE = ("one",)
FORTY = tuple(f"tenant-{n}" for n in range(40))
# Each app's most timers and most requests a second, which are never reached.
CAPS = {"capped": (10**6, 10**6), "timer-cap": (10**6, None), "request-cap": (None, 10**6)}
ENDPOINT = "/endpoints/receiver"
BATCH_BYTES, BATCH_CONNECTIONS = 2**20, 4
# In one process, because `xtimer app create` takes a second for each.
CREATE_APPS = """
import json
from timers.store.accounts import apps
from timers.store.audit import Actor
made = {{name: apps.create_app(name, "benchmark") for name in {names!r}}}
for name, caps in {caps!r}.items():
    apps.set_caps(Actor(made[name].app, "benchmark"), *caps)
print(json.dumps({{name: each.api_key for name, each in made.items()}}))
"""


class Site:
    """`processes` are those whose CPU is counted, by the name of their column."""

    def __init__(
        self, xtimer: Deployment, processes: Mapping[str, Sequence[Process]], receiver: Receiver, scale: float
    ) -> None:
        self.url, self.port, self.receiver, self.scale = xtimer.url, xtimer.port, receiver, scale
        self.fast = f"{receiver.url}/fast"
        created = xtimer.shell(CREATE_APPS.format(names=[*ONE, *FORTY, *CAPS], caps=CAPS))
        self.keys: dict[str, str] = json.loads(created.stdout)
        self.api = Api(self.url, self.keys[ONE[0]])
        self._meters = {column: Meter(some) for column, some in processes.items()}
        # How long it last took to store a plain burst.
        self.storing_seconds = 0.0

    def scaled(self, count: int) -> int:
        return max(2 * len(FORTY), round(count * self.scale))

    def cpu(self) -> dict[str, float]:
        spent = {column: sum(meter.cpu().values()) for column, meter in self._meters.items()}
        return {**spent, "client": time.process_time()}

    def request(self, method: str, path: str, body: Any = None, app: str = ONE[0]) -> bytes:
        return load.request(method, f"/api/v1{path}", self.keys[app], body)

    def ask(self, method: str, path: str, body: Any = None, app: str = ONE[0]) -> Any:
        key = {"Authorization": f"Bearer {self.keys[app]}"}
        return self.api.request(method, path, body, headers=key).raise_for_status().json()

    def timers(self, count: int, **fields: Any) -> list[Timer]:
        """Orders under new names, which are not due while the benchmark runs, unless `fields` say so."""
        prefix, target = secrets.token_hex(4), fields.get("target", {})
        plain = (timer(f"{prefix}-{n}", {"after": "1d"}, self.fast, n) for n in range(count))
        return [{**each, **fields, "target": each["target"] | target} for each in plain]

    def endpoint(self) -> dict[str, Any]:
        return {"url": self.receiver.url, "headers": {"Authorization": secrets.token_hex(8)}}

    def on_an_endpoint(self, count: int) -> list[Timer]:
        self.ask("PUT", ENDPOINT, self.endpoint())
        target = {"endpoint": "receiver", "path": "/fast"}
        return [{**each, "target": {**target, "json": each["target"]["json"]}} for each in self.timers(count)]

    def store(self, timers: Sequence[Timer], apps: Sequence[str] = ONE) -> None:
        """They are dealt out to the apps in turn."""
        size, requests = min(BATCH, BATCH_BYTES // len(json.dumps(timers[0]))), []
        for position, app in enumerate(apps):
            own = timers[position :: len(apps)]
            for first in range(0, len(own), size):
                requests.append(self.request("POST", "/batch", {"put": own[first : first + size]}, app))
        load.send(self.port, requests, BATCH_CONNECTIONS, 200)

    def collect(self, count: int, apps: Sequence[str] = ONE) -> list[Call]:
        """The calls once every result is recorded, so that no repeat can still come."""
        self.receiver.wait(count, time.time() + 30 + count / SLOWEST_RATE)
        self.await_results(apps)
        return self.receiver.take()

    def await_results(self, apps: Sequence[str]) -> None:
        for app, state in itertools.product(apps, ("pending", "running")):
            self._await_none(app, state)

    def _await_none(self, app: str, state: str) -> None:
        wait_for(lambda: not self.ask("GET", f"/executions?state={state}&limit=1", app=app)["results"], 60)


def microseconds_each(spent: Mapping[str, float], count: int) -> dict[str, float]:
    return {f"{column}_us": 1e6 * seconds / count for column, seconds in spent.items()}
