"""Time and peak memory of `xtimer apply` and `export` on a large file.

python -m benchmarks.apply [--timers 10000] [--mysql]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from rig.cluster import XTIMER, Cluster, Embedded, Role
from rig.servers import Database, Redis

TARGET_SECONDS = 20
TARGET_MB = 300
TIMER = """\
- name: report-{n}
  schedule:
    cron: {minute} {hour} 1 1 *
    timezone: Asia/Shanghai
  target:
    url: http://127.0.0.1:9/reports/{n}
    headers:
      Authorization: Bearer ${{REPORTS_TOKEN}}
    json: {{customer: {n}, format: {form}}}
  retry:
    max_attempts: 5
  labels:
    team: billing
"""


def write_file(path: Path, count: int, form: str) -> str:
    timers = (TIMER.format(n=n, minute=n % 60, hour=n // 60 % 24, form=form) for n in range(count))
    path.write_text("timers:\n" + "".join(timers))
    return str(path)


def measure(web: Role, env: dict[str, str], label: str, output: Path, *args: str, expect: str = "") -> bool:
    web_before = web.cpu_seconds
    with output.open("w") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        child = subprocess.Popen([*XTIMER, *args], env=env, stdout=out, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if status or expect not in output.read_text()[-200:]:
            errors.seek(0)
            sys.exit(f"{label} failed:\n{output.read_text()[-500:]}{errors.read()[-2000:]}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    cpu, web_cpu = usage.ru_utime + usage.ru_stime, web.cpu_seconds - web_before
    print(
        f"{label:<22}{seconds:>6.1f} s{megabytes:>6.0f} MB   CPU: {cpu:.1f} s, service {web_cpu:.1f} s",
        flush=True,
    )
    return seconds <= TARGET_SECONDS and megabytes <= TARGET_MB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timers", type=int, default=10_000)
    parser.add_argument("--mysql", action="store_true", help="a cluster on MariaDB and Redis, not `up`")
    options = parser.parse_args()
    count = options.timers
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        xtimer: Cluster | Embedded
        if options.mysql:
            database, redis = stack.enter_context(Database()), stack.enter_context(Redis())
            xtimer = Cluster(database.create("xtimer"), redis.url, dispatchers=1, workers=1)
        else:
            xtimer = Embedded(folder / "data")
        key = stack.enter_context(xtimer).create_app("benchmark").key
        env = {**os.environ, "XTIMER_URL": xtimer.url, "XTIMER_API_KEY": key, "REPORTS_TOKEN": "not-a-secret"}
        first, second = (write_file(folder / f"{form}.yaml", count, form) for form in ("pdf", "csv"))
        log, exported = folder / "log", folder / "exported.yaml"
        print(f"{count:,} timers, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        run = partial(measure, xtimer.web, env)
        met = [
            run("apply, all new", log, "apply", first, expect=f"{count:,} created"),
            run("apply, all changed", log, "apply", second, expect=f"{count:,} updated"),
            run("export", exported, "export"),
            run("apply of the export", log, "apply", str(exported), expect=f"{count:,} unchanged"),
        ]
        print(f"The service's web process holds {xtimer.web.rss / 1e6:.0f} MB.")
    print(f"Target of {TARGET_SECONDS} s and {TARGET_MB} MB: {'met' if all(met) else 'MISSED'}")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
