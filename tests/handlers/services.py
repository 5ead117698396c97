"""The shop of docs/recipes.md and handlers.md in each language, built as users would, outside the clone."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from rig.cluster import SOURCE
from rig.installing import install, search_path
from rig.process import HOST, Process, find_program, free_port

MANUAL = "".join((SOURCE / "docs" / page).read_text() for page in ("recipes.md", "handlers.md"))
QUICK_START = "-XX:TieredStopAtLevel=1"
CLASSPATH = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def _files():
    """A block that begins with a file's name is that file. Any other is a further part of the shop."""
    files, parts = {}, {"python": "", "java": "", "ts": ""}
    for language in parts:
        for code in blocks(MANUAL, language):
            if named := re.match(r"(?:#|//) (\w+\.\w+)\n", code):
                files[named[1]] = code
            else:
                parts[language] += code
    files["shop.py"] += parts["python"]
    files["shop.ts"] += "const mail = { remind(user: number, key: string) {} };\n" + parts["ts"]
    around = (Path(__file__).parent / "java/Recipes.java").read_text()
    return files | {"Recipes.java": around.replace("// the manual's methods", parts["java"])}


FILES = _files()


class Service(Process):
    """Its endpoint is named after it."""

    def __init__(self, name, folder, api):
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        env = {key: value for key, value in os.environ.items() if not key.startswith(("XTIMER_", "DJANGO_"))}
        env |= {"XTIMER_URL": api.url, "XTIMER_API_KEY": api.key, "XTIMER_SIGNING_SECRET": api.signing_secret}
        super().__init__(name, [], folder, env | {"PYTHONUNBUFFERED": "1"})
        api.put(f"/endpoints/{name}", {"url": f"{self.url}/xtimer"}).raise_for_status()

    def write(self, language, suffix):
        shutil.copytree(Path(__file__).parent / language, self.directory, dirs_exist_ok=True)
        for name, code in FILES.items():
            if name.endswith(suffix):
                (self.directory / name).write_text(code.replace('"shop"', f'"{self.name}"'))

    def copy(self, client):
        built = shutil.ignore_patterns("node_modules", "dist", "target", "*.tgz")
        return shutil.copytree(SOURCE / client, self.directory.parent / client, ignore=built)

    def run(self, *command, cwd=None):
        return subprocess.run(command, cwd=cwd or self.cwd, env=self.env, capture_output=True, text=True)

    def build(self, *command, cwd=None):
        done = self.run(*command, cwd=cwd)
        assert done.returncode == 0, done.stdout + done.stderr

    def ask(self, action, key="", at=""):
        query = {"action": action, "key": key, "at": at}
        # Less than the 30 s for which a client without a deadline would wait.
        return httpx.get(f"{self.url}/probe", params=query, timeout=25, trust_env=False).text

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.ask("nothing") == "done"


def _python(service):
    service.write("python", ".py")
    service.env["PYTHONPATH"] = search_path(install(SOURCE / "client", service.directory.parent / "site"))
    service.sync = [sys.executable, "-S", "-m", "xtimer_client.sync", "shop:timers"]


def django(service):
    """Forked and threaded."""
    gunicorn = find_program("gunicorn", install="gunicorn", also_in=[str(Path(sys.executable).parent)])
    _python(service)
    options = ["--preload", "--workers=2", "--threads=4", f"--bind={HOST}:{service.port}"]
    service.command = [gunicorn, *options, "on_django"]


def fastapi(service):
    _python(service)
    options = ["--interface=asgi", f"--host={HOST}", f"--port={service.port}"]
    service.command = [sys.executable, "-m", "granian", *options, "on_fastapi:app"]


def spring(service):
    mvn, java = find_program("mvn", install="maven"), find_program("java", install="default-jdk-headless")
    service.write("java", ".java")
    pom, around = service.directory / "pom.xml", service.copy("client-java").parent
    [dependency] = blocks(MANUAL, "xml")
    pom.write_text(re.sub("<!--.*-->", dependency, pom.read_text()))
    # One build of both, which leaves nothing of the clone in the local repository.
    (around / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId>"
        "<version>1</version><packaging>pom</packaging>"
        "<modules><module>client-java</module><module>shop</module></modules></project>"
    )
    service.env["MAVEN_OPTS"] = f"{os.environ.get('MAVEN_OPTS', '')} {QUICK_START}"
    service.build(mvn, "-B", "-q", "compile", CLASSPATH, "-Dmdep.outputFile=target/classpath", cwd=around)
    path = os.pathsep.join(["target/classes", (service.directory / "target/classpath").read_text()])
    utf8 = ["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]
    start = [java, QUICK_START, *utf8, "-cp", path, "shop.Probe", f"--xtimer.endpoint={service.name}"]
    service.command = [*start, f"--server.address={HOST}", f"--server.port={service.port}"]
    service.sync = [*start, *re.search(r"^java -jar \S+ (.*)", MANUAL, re.MULTILINE)[1].split()]


def express(service):
    npm, node = find_program("npm", install="npm"), find_program("node", install="nodejs")
    service.write("typescript", ".ts")
    client = service.copy("client-typescript")
    service.build(npm, "ci", "--no-audit", cwd=client)
    service.build(npm, "pack", cwd=client)
    service.build(npm, "install", "--no-audit", "--prefer-offline", *client.glob("*.tgz"))
    service.build("node_modules/.bin/tsc")
    service.env["PORT"] = str(service.port)
    service.command, service.sync = [node, "probe.js"], ["node_modules/.bin/xtimer-sync", "shop.js"]


RECIPES = {each.__name__: each for each in (django, fastapi, spring, express)}
