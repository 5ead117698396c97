"""Each web process keeps to cores of its own."""

import os

import psutil
import pytest

from rig.api import wait_for
from rig.cluster import Cluster
from tests.tables import with_tables
from xtimer_project.roles.cores import share_of


@pytest.mark.parametrize(
    ("cores", "shares"),
    [
        ([0, 1], [[0, 1]]),
        ([2, 5], [[2], [5]]),
        ([0, 1, 2, 3], [[0, 1], [2, 3]]),
        ([0, 1, 2], [[0, 1, 2], [0, 1, 2]]),
        ([0], [[0], [0]]),
    ],
)
def test_cores_are_shared_out_only_evenly(cores, shares):
    assert [share_of(cores, number, len(shares)) for number in range(len(shares))] == shares


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux lets a process choose its cores")
def test_a_process_that_replaces_a_dead_one_takes_its_cores(database_server):
    shares = [share_of(sorted(os.sched_getaffinity(0)), number, 2) for number in range(2)]
    url = with_tables(database_server, "cores")
    with Cluster(url, "redis://127.0.0.1:1/0", 0, 0, web_args=("--processes", "2")) as cluster:

        def settled(but=None):
            children = [each for each in psutil.Process(cluster.web.pid).children() if each != but]
            found = [each for each in children if os.sched_getscheduler(each.pid) == os.SCHED_BATCH]
            return len(found) == 2 and sorted(found, key=psutil.Process.cpu_affinity)

        _, second = processes = wait_for(settled)
        assert [each.cpu_affinity() for each in processes] == shares
        second.kill()
        assert [each.cpu_affinity() for each in wait_for(lambda: settled(but=second))] == shares
