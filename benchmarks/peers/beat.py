"""django-celery-beat with one plain Celery task for each call: one beat, and two worker processes."""

import os
import sys

from benchmarks.receiver import Figures, summary
from benchmarks.stage import Stage, scratch
from rig.cluster import SOURCE, Role
from rig.servers import Redis

PROJECT = "benchmarks.peers.beat_project"
PATIENCE = 60


def run(stage: Stage, count: int, gap: float) -> Figures:
    with scratch() as (folder, stack):
        env = {
            **{
                name: value for name, value in os.environ.items() if not name.startswith(("CELERY", "DJANGO"))
            },
            "PEER_DATABASE_URL": stage.database.create("beat"),
            "PEER_BROKER_URL": stack.enter_context(Redis()).url,
            "PEER_TARGET_URL": stage.fast,
        }
        work = ["celery", "-A", PROJECT, "worker", "--concurrency=2", "--without-gossip", "--without-mingle"]
        worker = Role("celery", [sys.executable, "-m", *work], folder, env, SOURCE)
        beat = Role("beat", [sys.executable, "-m", PROJECT, str(count), str(gap)], folder, env, SOURCE)
        for process in (worker, beat):
            stack.callback(process.kill)
            process.start()
        return summary(stage.race([worker, beat], count, PATIENCE + count * gap), count)
