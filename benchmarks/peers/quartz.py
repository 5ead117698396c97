"""Clustered Quartz: two nodes on the benchmark's own database server."""

import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

from benchmarks.receiver import Figures, summary
from benchmarks.stage import Stage, scratch
from rig.cluster import Role
from rig.process import HOST, Missing, find_program

JARS = Path("/usr/share/java")
PACKAGES = {
    "quartz2.jar": "libquartz2-java",
    "mariadb-java-client.jar": "libmariadb-java",
    "HikariCP.jar": "libhikaricp-java",
    "slf4j-api.jar": "libslf4j-java",
    "slf4j-simple.jar": "libslf4j-java",
}
SCHEMA = "org/quartz/impl/jdbcjobstore/tables_mysql_innodb.sql"
# Quartz waits for the database, so the optimizing compiler would only take that server's CPU.
JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
PATIENCE = 120


def _create_tables(stage: Stage) -> None:
    stage.database.create("quartz")
    with (
        zipfile.ZipFile(JARS / "quartz2.jar") as jar,
        closing(stage.database.connect("quartz")) as connection,
    ):
        for statement in filter(str.strip, jar.read(SCHEMA).decode().split(";")):
            connection.cursor().execute(statement)


def run(stage: Stage, count: int, gap: float) -> Figures:
    if absent := sorted({package for jar, package in PACKAGES.items() if not (JARS / jar).exists()}):
        raise Missing(f"Quartz was not found in {JARS}: install {' '.join(absent)} default-jdk-headless")
    javac, java = (find_program(name, install="default-jdk-headless") for name in ("javac", "java"))
    _create_tables(stage)
    database = stage.database
    with scratch() as (folder, stack):
        path = ":".join([str(folder), *(str(JARS / jar) for jar in PACKAGES)])
        source = Path(__file__).with_name("QuartzNode.java")
        subprocess.run([javac, "-nowarn", "-Xlint:none", "-cp", path, "-d", folder, source], check=True)
        login = [f"jdbc:mariadb://{HOST}:{database.port}/quartz", database.user, database.password]
        nodes = []
        # The second node stores the triggers, once the first is there to share them.
        for name, triggers in (("quartz-1", 0), ("quartz-2", count)):
            arguments = [name, *login, stage.receiver.url, str(triggers), str(gap)]
            node = Role(name, [java, *JVM, "-cp", path, "QuartzNode", *arguments], folder)
            stack.callback(node.kill)
            node.start()
            nodes.append(node)
        return summary(stage.race(nodes, count, PATIENCE + count * gap), count)
