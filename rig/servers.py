"""Throwaway servers on free loopback ports. `with` starts one; leaving it ends it and deletes its files."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import redis

from rig.certificates import certify
from rig.process import HOST, Missing, Process, Throwaway, find_program, free_port


class Server(Process, Throwaway):
    def __init__(self, name: str) -> None:
        super().__init__(name, [], Path(tempfile.mkdtemp(prefix=f"xtimer-{name}-")))
        self.port = free_port()

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)


def database_program() -> tuple[str, str]:
    """The server, and what it says that its version is."""
    named = os.environ.get("XTIMER_TEST_MYSQLD")
    program = find_program(*([named] if named else ["mariadbd", "mysqld"]), install="mariadb-server")
    return program, subprocess.check_output([program, "--version"], text=True).strip()


class Database(Server):
    """MariaDB, or whichever server XTIMER_TEST_MYSQLD names, with further `options`. Commits are durable."""

    user = "xtimer"

    def __init__(self, buffer_pool: str = "256M", options: Sequence[str] = ()) -> None:
        try:
            import MySQLdb
        except ImportError:
            raise Missing("mysqlclient was not found: install xtimer's `mysql` extra") from None
        self._driver = MySQLdb
        self.program, self.version = database_program()
        self.is_mariadb = "MariaDB" in self.version
        super().__init__("database")
        self.password = secrets.token_hex(12)
        self.launcher: list[str] = []  # what its programs are started through
        self._basics = ["--no-defaults", f"--datadir={self.directory}/data", f"--tmpdir={self.directory}"]
        if os.geteuid() == 0:
            self._basics.append("--user=root")
        self.command = [
            self.program,
            *self._basics,
            f"--bind-address={HOST}",
            f"--port={self.port}",
            f"--socket={self.directory}/socket",
            f"--init-file={self.directory}/init.sql",
            f"--innodb-buffer-pool-size={buffer_pool}",
            "--innodb-flush-log-at-trx-commit=1",
            "--character-set-server=utf8mb4",
            "--skip-name-resolve",
            # Tests read EXPLAIN as a table, and MySQL 9.6 would give a tree.
            *([] if self.is_mariadb else ["--mysqlx=OFF", "--loose-explain-format=TRADITIONAL"]),
            *options,
        ]

    def prepare(self) -> None:
        if self.is_mariadb:
            installer = self.tool("mariadb-install-db")
            command = [installer, *self._basics, "--skip-test-db", "--skip-name-resolve"]
        else:
            command = [self.program, *self._basics, "--initialize-insecure"]
        done = subprocess.run([*self.launcher, *command], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
        (self.directory / "init.sql").write_text(
            "SET sql_log_bin = 0;\n"
            f"CREATE USER IF NOT EXISTS {self.user}@'{HOST}' IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO {self.user}@'{HOST}' WITH GRANT OPTION;\n"
        )

    def close(self) -> None:
        self.kill()
        if (folder := os.environ.get("XTIMER_TEST_DATABASE_LOGS")) and self.log_path.exists():
            shutil.copy(self.log_path, Path(folder, f"{self.directory.name}.log"))
        super().close()

    def tool(self, name: str) -> str:
        """A client program, such as mysqldump, of the same make as the server."""
        return find_program(name, install="mariadb-server", also_in=[str(Path(self.program).parent)])

    def is_ready(self) -> bool:
        try:
            self.connect().close()
        except self._driver.OperationalError:
            return False
        return True

    def connect(self, name: str = "", user: str = "") -> Any:
        """A mysqlclient connection in autocommit mode."""
        return self._driver.connect(
            host=HOST,
            port=self.port,
            user=user or self.user,
            password=self.password,
            database=name,
            autocommit=True,
            connect_timeout=5,
            charset="utf8mb4",
            **({"ssl_mode": "REQUIRED"} if "--require-secure-transport=ON" in self.command else {}),
        )

    def query(self, sql: str, name: str = "") -> list[tuple[Any, ...]]:
        with closing(self.connect(name)) as connection:
            cursor = connection.cursor()
            cursor.execute(sql)
            return list(cursor.fetchall())

    def create(self, name: str) -> str:
        """Make an empty database, in place of any by that name, and return its URL."""
        self.query(f"DROP DATABASE IF EXISTS `{name}`")
        self.query(f"CREATE DATABASE `{name}` CHARACTER SET utf8mb4")
        return f"mysql://{self.user}:{self.password}@{HOST}:{self.port}/{name}"

    def app_user(self, name: str) -> str:
        """The URL of database `name` for a user who may do anything in it, and nothing else."""
        self.query(f"CREATE USER IF NOT EXISTS app@'{HOST}' IDENTIFIED BY '{self.password}'")
        self.query(f"GRANT ALL ON `{name}`.* TO app@'{HOST}'")
        return f"mysql://app:{self.password}@{HOST}:{self.port}/{name}"


class Redis(Server):
    """Keeps nothing on disk, so it comes back empty."""

    def __init__(self, *settings: str, sentinel: bool = False) -> None:
        program = find_program("redis-server", install="redis-server")
        super().__init__("sentinel" if sentinel else "redis")
        config = self.directory / "redis.conf"
        config.write_text("\n".join([f"bind {HOST}", f"port {self.port}", *settings, ""]))
        self.command = [program, str(config), *(["--sentinel"] if sentinel else ["--save", ""])]
        self.url = f"redis://{HOST}:{self.port}/0"

    def connect(self) -> Any:
        return redis.Redis(HOST, self.port, socket_timeout=5, protocol=2)


class Sentinels:
    """A master, its replica and three sentinels. `pid`, `kill` and the like act on the first master."""

    name = "mymaster"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.master = stack.enter_context(Redis("repl-diskless-sync-delay 0"))
            self.replica = stack.enter_context(
                Redis(f"replicaof {HOST} {self.master.port}", "repl-diskless-sync-delay 0")
            )
            self.master.wait_until(lambda: self.master.connect().info()["connected_slaves"] == 1)
            settings = [
                f"sentinel monitor {self.name} {HOST} {self.master.port} 2",
                f"sentinel down-after-milliseconds {self.name} 1000",
                f"sentinel failover-timeout {self.name} 3000",
            ]
            self.sentinels = [stack.enter_context(Redis(*settings, sentinel=True)) for _ in range(3)]
            self.master.wait_until(self._can_fail_over)
            self._stack = stack.pop_all()
        self.url = ";".join(f"sentinel://{HOST}:{sentinel.port}/0" for sentinel in self.sentinels)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def __getattr__(self, name: str) -> Any:
        if name in ("pid", "port", "start", "stop", "kill", "freeze", "thaw"):
            return getattr(self.master, name)
        raise AttributeError(name)

    def _can_fail_over(self) -> bool:
        views = [sentinel.connect().sentinel_master(self.name) for sentinel in self.sentinels]
        return all(view["num-slaves"] == 1 and view["num-other-sentinels"] == 2 for view in views)

    def current_master(self) -> Redis:
        port = self.sentinels[0].connect().sentinel_master(self.name)["port"]
        return self.master if port == self.master.port else self.replica


class RabbitMQ(Server):
    def __init__(self) -> None:
        # Debian's /usr/sbin/rabbitmq-server is a wrapper that insists on the system's user and folders.
        program = find_program(
            "rabbitmq-server", install="rabbitmq-server", also_in=["/usr/lib/rabbitmq/bin"]
        )
        epmd = find_program("epmd", install="rabbitmq-server")
        super().__init__("rabbitmq")
        self.command = [program]
        self.url = f"amqp://guest:guest@{HOST}:{self.port}//"
        self.tls_url = f"amqps://guest:guest@{HOST}:{(tls_port := free_port())}//"
        # Erlang would otherwise start a name server that stays behind.
        epmd_port = str(free_port())
        self._epmd = Process("epmd", [epmd, "-address", HOST, "-port", epmd_port], self.directory)
        (self.directory / "plugins").write_text("[].\n")
        self.ca_file, certificate = self.directory / "ca.pem", self.directory / "server.pem"
        certify([HOST], self.ca_file, certificate)
        (self.directory / "rabbitmq.conf").write_text(
            f"listeners.tcp.default = {HOST}:{self.port}\ndistribution.listener.interface = {HOST}\n"
            f"listeners.ssl.default = {HOST}:{tls_port}\n"
            f"ssl_options.certfile = {certificate}\nssl_options.keyfile = {certificate}\n"
        )
        self.env |= {
            "HOME": str(self.directory),
            "ERL_EPMD_PORT": epmd_port,
            "ERL_EPMD_ADDRESS": HOST,
            "RABBITMQ_NODENAME": f"xtimer{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(self.directory / "none"),
            "RABBITMQ_CONFIG_FILE": str(self.directory / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.directory / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.directory / "data"),
            "RABBITMQ_LOG_BASE": str(self.directory),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
        }

    def prepare(self) -> None:
        self._epmd.start()

    def close(self) -> None:
        self.kill()
        self._epmd.kill()
        super().close()
