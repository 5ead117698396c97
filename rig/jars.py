"""Java servers from Maven's repository, kept in .servers. `python -m rig.jars kafka` fetches one ahead."""

import fcntl
import subprocess
import sys
import tempfile
from pathlib import Path

from rig.cluster import SOURCE
from rig.process import Missing, find_program

# A group, a version and artifacts.
ARTIFACTS = {
    "kafka": ("org.apache.kafka", "4.1.1", "kafka_2.13"),
    "rocketmq": ("org.apache.rocketmq", "5.3.3", "rocketmq-proxy", "rocketmq-namesrv"),
}
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>xtimer</groupId><artifactId>rig</artifactId><version>1</version><dependencies>{}</dependencies>
</project>"""
DEPENDENCY = "<dependency><groupId>{}</groupId><version>{}</version><artifactId>{}</artifactId></dependency>"


def fetch(name: str) -> Path:
    group, version, *artifacts = ARTIFACTS[name]
    pom = POM.format("".join(DEPENDENCY.format(group, version, each) for each in artifacts))
    folder = SOURCE / ".servers" / f"{name}-{version}"
    folder.parent.mkdir(exist_ok=True)
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
                Path(draft, "pom.xml").write_text(pom)
                maven = [find_program("mvn", install="maven"), "-B", "-q", "dependency:copy-dependencies"]
                if (done := subprocess.run(maven, cwd=draft, capture_output=True, text=True)).returncode:
                    raise Missing(f"Maven could not fetch {name}: {done.stdout[:500]}")
                Path(draft, "target", "dependency").rename(folder)
    return folder


def java(name: str, heap: str) -> list[str]:
    """The start of a command, for a quick start in little memory."""
    program = find_program("java", install="default-jdk-headless")
    options = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]
    return [program, f"-Xmx{heap}", *options, "-cp", f"{fetch(name)}/*"]


if __name__ == "__main__":
    fetch(sys.argv[1])
