"""The limit: what this machine can send when nothing is stored."""

import sys

from benchmarks.receiver import Figures, summary
from benchmarks.stage import Stage, scratch
from rig.cluster import SOURCE
from rig.process import Process


def run(stage: Stage, count: int, gap: float) -> Figures:
    with scratch() as (folder, stack):
        command = [sys.executable, "-m", "benchmarks.peers.from_memory", stage.fast, str(count), str(gap)]
        sender = Process("limit", command, folder, cwd=SOURCE)
        stack.callback(sender.kill)
        sender.start()
        return summary(stage.race([sender], count, 60 + count * gap), count)
