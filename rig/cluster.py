"""xtimer itself as real processes: a cluster with one process per role, or the embedded `up`."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import httpx

from rig.api import Api
from rig.process import HOST, Process, Throwaway, free_port

SOURCE = Path(__file__).resolve().parent.parent
XTIMER = [sys.executable, "-m", "xtimer_project"]


def status_of(url: str) -> int | None:
    try:
        # Plain HTTP only; loading certificates for each poll would cost more than the request.
        return httpx.get(url, timeout=10, trust_env=False, verify=False).status_code
    except httpx.TransportError:
        return None


class Role(Process):
    """Ready once `probe` answers or, without one, once it logs that it is."""

    probe = ""

    def is_ready(self) -> bool:
        if self.probe:
            return status_of(self.probe) is not None
        return bool(re.search(r"\bready\b", self.log_since_start, re.IGNORECASE))


class Deployment(Throwaway):
    """`with` starts it and waits until timers can fire; leaving it ends every process."""

    def __init__(self, env: Mapping[str, str], source: Path) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="xtimer-roles-"))
        self.source = source
        self.command = XTIMER
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.processes: list[Role] = []
        self._apis: list[Api] = []
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("XTIMER_", "CELERY_", "DJANGO_"))
        }
        self.env = {
            **inherited,
            "PYTHONUNBUFFERED": "1",
            "XTIMER_METRICS_TOKEN": secrets.token_hex(16),
            **env,
        }

    def add(self, *args: str, probe: str = "") -> Role:
        """One more process, not yet started. Its `env` is its own."""
        role = Role(
            f"{args[0]}-{len(self.processes)}", [*self.command, *args], self.directory, self.env, self.source
        )
        role.probe = probe
        self.processes.append(role)
        return role

    def run(self, *args: str, check: bool = True, timeout: float = 120) -> subprocess.CompletedProcess[str]:
        """An xtimer command with this deployment's settings."""
        done = subprocess.run(
            [*self.command, *args],
            env=self.env,
            cwd=self.source,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if check and done.returncode:
            raise RuntimeError(f"xtimer {args[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def shell(self, code: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.run("shell", "--no-imports", "-c", code, check=check)

    def run_until(self, text: str, *args: str, and_seconds: float = 0) -> None:
        """An xtimer command that is killed when it has said `text`."""
        command = [sys.executable, "-m", "rig.dying", text, str(and_seconds), *args]
        done = subprocess.run(command, env=self.env, cwd=self.source, capture_output=True, text=True)
        if done.returncode != -signal.SIGKILL:
            raise RuntimeError(f"xtimer {args[0]} ended before it said {text!r}:\n{done.stdout}{done.stderr}")

    def create_app(self, name: str, *options: str) -> Api:
        app = json.loads(self.run("app", "create", name, "--json", *options).stdout)
        self._apis.append(Api(self.url, app["api_key"], app["signing_secret"]))
        return self._apis[-1]

    def status(self, path: str = "/statusz") -> int | None:
        return status_of(self.url + path)

    def can_fire(self) -> bool:
        return self.status() == 200

    def start(self) -> None:
        """Start every process that is not running."""
        for process in self.processes:
            process.start(wait=False)
        for process in self.processes:
            process.wait_until(process.is_ready)
        self.processes[0].wait_until(self.can_fire)

    def stop(self) -> None:
        for process in self.processes:
            process.stop()

    def kill(self) -> None:
        for process in self.processes:
            process.kill()

    @property
    def log(self) -> str:
        return "\n".join(f"--- {role.name}\n{role.log}" for role in self.processes if role.log_path.exists())

    def close(self) -> None:
        self.kill()
        for api in self._apis:
            api.close()
        shutil.rmtree(self.directory, ignore_errors=True)


class Cluster(Deployment):
    def __init__(
        self,
        database_url: str,
        broker_url: str,
        dispatchers: int = 2,
        workers: int = 2,
        beat: bool = False,
        flower: bool = False,
        env: Mapping[str, str] | None = None,
        web_args: Sequence[str] = ("--processes", "1"),
        source: Path = SOURCE,
    ) -> None:
        settings = {
            "XTIMER_DATABASE_URL": database_url,
            "XTIMER_BROKER_URL": broker_url,
            "XTIMER_SECRET_KEY": secrets.token_urlsafe(48),
            "XTIMER_FLOWER_PASSWORD": secrets.token_hex(12),
            "XTIMER_CALLBACK_NETWORKS": "loopback",
        }
        super().__init__({**settings, **(env or {})}, source)
        self.env.setdefault("XTIMER_DATA_DIR", str(self.directory / "data"))
        self.web = self.add("web", "--port", str(self.port), *web_args, probe=f"{self.url}/healthz")
        self.dispatchers = [self.add("dispatch") for _ in range(dispatchers)]
        self.workers = [self.add("work") for _ in range(workers)]
        self.beat = self.add("beat") if beat else None
        port = free_port()
        self.flower_url = f"http://{HOST}:{port}"
        self.flower = self.add("flower", "--port", str(port), probe=self.flower_url) if flower else None

    def prepare(self) -> None:
        self.run("migrate")

    def can_fire(self) -> bool:
        # A cluster that was asked for without one of the two roles never will.
        return self.status("/statusz" if self.dispatchers and self.workers else "/readyz") == 200


class Embedded(Deployment):
    """`up` is one process, so `web`, `dispatchers` and `workers` all name it."""

    def __init__(
        self, data_dir: Path | str, env: Mapping[str, str] | None = None, source: Path = SOURCE
    ) -> None:
        super().__init__({"XTIMER_DATA_DIR": str(data_dir), **(env or {})}, source)
        self.web = self.add("up", "--port", str(self.port), probe=f"{self.url}/healthz")
        self.dispatchers = [self.web]
        self.workers = [self.web]
