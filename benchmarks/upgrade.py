"""For how long an upgrade from 1.1 stops firing, and when its history is whole again.

    python -m benchmarks.upgrade

The first `migrate` is killed in the middle, and that time counts.
"""

import argparse
import time
from contextlib import ExitStack, closing

from benchmarks import beside, history
from benchmarks.stage import BUFFER_POOL, SERVER_OPTIONS, timer
from rig.cluster import SOURCE, Cluster
from rig.receiver import Receiver
from rig.servers import Database, Redis

NAME, RELEASE_1_1 = "upgrade", "089f7c1"
WAITING = 1000


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.upgrade", description=__doc__)
    parser.add_argument("--timers", type=int, default=3_000_000)
    parser.add_argument("--executions", type=int, default=2_000_000)
    parser.add_argument("--watch", type=int, default=3600, help="seconds for which to follow the conversion")
    options = parser.parse_args()
    with ExitStack() as stack:
        database, redis = (
            stack.enter_context(Database(BUFFER_POOL, SERVER_OPTIONS)),
            stack.enter_context(Redis()),
        )
        receiver, old = stack.enter_context(Receiver()), stack.enter_context(beside.source_of(RELEASE_1_1))
        url = database.create(NAME)
        site = stack.enter_context(closing(Cluster(url, redis.url, dispatchers=1, workers=1, source=old)))
        site.run("migrate")
        api, began = site.create_app("shop"), time.monotonic()
        history.fill(url, options.timers, options.executions)
        print(f"Filled in {time.monotonic() - began:.0f} s.", flush=True)
        site.start()
        failing = [timer(f"retry-{n}", {"after": 0}, f"{receiver.url}/?status=503") for n in range(WAITING)]
        api.post(
            "/batch", {"put": [{**each, "retry": {"backoff": "1h"}} for each in failing]}
        ).raise_for_status()
        receiver.wait(WAITING)
        api.post("/timers", timer("tick", {"every": 1}, receiver.url)).raise_for_status()
        receiver.wait(WAITING + 2)
        site.stop()

        stopped = time.monotonic()
        calls, site.source = len(receiver.calls), SOURCE
        site.processes = [site.add("web", "--port", str(site.port), probe=f"{site.url}/healthz")]
        site.run_until("Converting current executions", "migrate")
        migrated = site.run("migrate")
        print(migrated.stderr, migrated.stdout, f"Migrated after {time.monotonic() - stopped:.1f} s.", sep="")
        for role in ("dispatch", "work"):
            site.add(role)
        site.start()
        receiver.wait(calls + 1)
        print(f"Firing stopped for {time.monotonic() - stopped:.1f} s.", flush=True)

        time.sleep(2)  # for what came due meanwhile
        calls, until = len(receiver.calls), time.monotonic() + options.watch
        while (
            goes_on := database.query("SHOW TABLES LIKE 'timers_old%'", NAME)
        ) and time.monotonic() < until:
            time.sleep(1)
        late = max((call.lateness for call in receiver.calls[calls:]), default=0)
        seconds, filled = time.monotonic() - stopped, "timers_history WHERE host LIKE '%.invalid:8000'"
        ((converted,),) = database.query(f"SELECT COUNT(*) FROM {filled}", NAME)
        print(f"{converted:,} executions were in the history after {seconds:.0f} s.")
        print(f"Meanwhile a timer that rings every second was at most {late:.2f} s late.")
        if not goes_on and converted != options.executions:
            raise SystemExit("The history is not whole.")


if __name__ == "__main__":
    main()
