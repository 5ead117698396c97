"""A child process that can be stopped, killed, frozen and started again, and never outlives its owner."""

import contextlib
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import psutil

HOST = "127.0.0.1"
_handed_out: set[int] = set()


class Missing(Exception):
    """A program is not installed. The text says what to install."""


def find_program(*names: str, install: str, also_in: Sequence[str] = ()) -> str:
    path = os.pathsep.join([*also_in, os.environ.get("PATH", ""), "/usr/sbin"])
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    raise Missing(f"{names[0]} was not found: install {install}")


def free_port() -> int:
    # Below the range of outgoing connections, which could take the port while its server is down.
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            if port not in _handed_out:
                _handed_out.add(port)
                return port


class Throwaway(ABC):
    """`with` prepares and starts it; leaving the block, or failing to start, closes it."""

    def prepare(self) -> None:  # noqa: B027 (optional)
        """Whatever comes before the first start."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.prepare()
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Process:
    """Signals go to the whole process group, so children share their parent's fate."""

    has_own_session = True

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        directory: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.name = name
        self.command = list(command)
        self.directory = directory
        self.env = dict(os.environ if env is None else env)
        self.cwd = cwd or directory
        self.log_path = directory / f"{name}.log"
        self._log_start = 0
        self._child: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None

    def is_ready(self) -> bool:
        return True

    def start(self, wait: bool = True) -> None:
        if self.alive:
            return
        self.kill()
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                self.command,
                env=self.env,
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=self.has_own_session,
                process_group=None if self.has_own_session else 0,
            )
        # The pipe closes when we end, even by SIGKILL, and the guard then ends the group.
        self._guard = subprocess.Popen(
            ["sh", "-c", f"read _; kill -s KILL -- -{self.pid}"],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        if wait:
            self.wait_until(self.is_ready)

    def wait_until(self, ready: Callable[[], bool], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if not self.alive:
                raise RuntimeError(f"{self.name} exited with {self.exit_code}:\n{self.log[-4000:]}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.name} was not ready after {timeout} s:\n{self.log[-4000:]}")
            time.sleep(0.05)

    def stop(self, timeout: float = 30) -> int | None:
        """SIGTERM, then SIGKILL for whatever is left after `timeout`. Returns the exit code."""
        if self._child and self.alive:
            self.thaw()
            self._child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(timeout)
        self.kill()
        return self.exit_code

    def kill(self) -> None:
        if self._child and self._guard:
            children = self._family()[1:] if self.alive else []
            self._signal(signal.SIGKILL)
            self._child.wait()
            psutil.wait_procs(children, timeout=2)  # they may hold the port a moment longer
            self._guard.kill()
            self._guard.communicate()
            self._guard = None

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if self._guard:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    @property
    def pid(self) -> int:
        assert self._child, f"{self.name} was never started"
        return self._child.pid

    @property
    def exit_code(self) -> int | None:
        return self._child.poll() if self._child else None

    @property
    def alive(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def log(self) -> str:
        """All that it has written, over every start."""
        return self.log_path.read_text(errors="replace")

    @property
    def log_since_start(self) -> str:
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    @property
    def rss(self) -> int:
        """Resident bytes, children included."""
        return sum(process.memory_info().rss for process in self._family())

    @property
    def cpu_seconds(self) -> float:
        """User and system time since the last start, children included."""
        return sum(sum(process.cpu_times()[:2]) for process in self._family())

    def _family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.pid)
        return [parent, *parent.children(recursive=True)]
