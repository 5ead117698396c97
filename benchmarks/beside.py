"""Another commit of xtimer, to measure in turns with this one.

It gets its own database server, Redis and roles, and idles while the other is measured. This tree's benchmark
drives both. Its figures go to `beside.json`, and never into the tables or the exit status.
"""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.report import UNPRINTED
from benchmarks.results import Results
from benchmarks.stage import scratch
from benchmarks.table import number
from rig import Missing
from rig.cluster import SOURCE
from rig.tables import markdown


@contextmanager
def source_of(commit: str) -> Iterator[Path]:
    """Its files in a throwaway folder. They run with the packages that are installed now."""
    archive = subprocess.run(["git", "archive", "--end-of-options", commit], cwd=SOURCE, capture_output=True)
    if archive.returncode:
        raise Missing(f"'{commit}' cannot be taken from git's history: {archive.stderr.decode().strip()}")
    with scratch() as (folder, _):
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        yield folder


def comparison(ours: Results, theirs: Results, commit: str, names: list[str]) -> str:
    """The median of each figure that both have, and their ratio."""
    rows = []
    for name in names:
        here, there = ({key for run in each.runs(name) for key in run} for each in (ours, theirs))
        for figure in sorted(here & there - UNPRINTED - {"error", "unavailable"}):
            new, old = ours.median(name, figure), theirs.median(name, figure)
            if new or old:
                rows.append([name, figure, number(new), number(old), number(new / old) if old else "–"])
        rows += [[name, "fault", "", fault, ""] for fault in theirs.faults(name)]
    return markdown(["scenario", "figure", "this tree", commit, "ratio"], rows)
