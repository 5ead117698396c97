"""The published tables are short, and still show every miss."""

import argparse
import shutil

import pytest

from benchmarks import report
from benchmarks.results import Results
from benchmarks.table import neighbour_tables, tables
from faults import __main__ as faults_command
from faults import results as fault_results
from faults.injections import FAULTS
from faults.table import Row
from rig.tables import PERFORMANCE, PROMISES

ON_TIME = {"p99": 10, "p100": 20, "failed": 0, "refused": 0, "peak_mb": 100, "neighbour_missing": 0}


@pytest.fixture
def measured(tmp_path):
    def store(measurements, conditions=()):
        results = Results(tmp_path / "results.json")
        for name, runs in measurements.items():
            results.begin(name, list(conditions))
            for figures in runs:
                results.add(name, figures)
        return results

    return store


def row(text, start):
    [line] = [line for line in text.splitlines() if line.startswith(f"| {start}")]
    return [cell.strip() for cell in line.split("|")[1:-1]]


def test_a_figure_stands_beside_its_target_and_a_miss_says_so(measured):
    text = tables(
        measured(
            {
                "steady": [{"p50": 3, "p99": 21}] * 3,
                "notice": [{"p99": 14}, {"p99": 14}, {"p99": 14, "missing": 1}],
                "throttle": [{"seconds": 20, "fullest_second": 54}],
            }
        )
    )

    assert "Each row is the median of 3 runs." in text
    assert row(text, "20 a second |")[1] == "p50 3 ms; **p99 21 ms (≤ 20, missed)**"
    assert row(text, "a timer created")[1] == "p99 14 ms (≤ 250); **failed**: 1 missing"
    assert row(text, "1,000 under")[0].endswith("(1 run)")
    assert row(text, "1,000 under")[1] == "20 s (≥ 19, ≤ 22); 54 in the fullest second (≤ 60)"
    assert row(text, "a shop")[1] == "open: shop was not run"


@pytest.mark.parametrize(
    ("differing", "cells"),
    [
        ({}, ["10", "20", ""]),
        ({"p99": 300}, ["**300 (≤ 250, missed)**", "20", ""]),
        ({"refused": 2}, ["10", "20", "**2 requests refused (≤ 0, missed)**"]),
        ({"failed": 2}, ["10", "20", "**2 of the bystander's attempts failed (≤ 0, missed)**"]),
        ({"neighbour_missing": 2}, ["10", "20", "**2 of its calls missing (≤ 0, missed)**"]),
        ({"peak_mb": 500}, ["10", "20", "**largest process 500 MB (≤ 400, missed)**"]),
        ({"missing": 2}, ["10", "20", "**failed**: 2 missing"]),
    ],
)
def test_what_all_neighbours_must_meet_is_in_a_row_only_if_it_is_missed(measured, differing, cells):
    assert row(neighbour_tables(measured({"locked": [ON_TIME | differing]})), "one of its rows")[1:] == cells


def test_publishing_fills_only_what_was_measured_and_marks_a_trial_run(measured, tmp_path, monkeypatch):
    shutil.copy(PERFORMANCE, page := tmp_path / PERFORMANCE.name)
    monkeypatch.setattr(report, "PERFORMANCE", page)
    shares = {"create": 1, "get": 0.5, "put": 0.7}
    figures = {f"wide:{name}": [{"rate": 1000 * share, "share": share}] for name, share in shares.items()}

    report.publish(measured(figures), tmp_path)

    text = page.read_text()
    assert text.partition("<!-- wide")[0] == PERFORMANCE.read_text().partition("<!-- wide")[0]
    assert row(text, "`GET` of a timer")[1:] == ["500", "**0.5 (≥ 0.6, missed)**"]
    assert "- **Creates of one app**, 1,000 a second: `put` 700 (0.70).\n" in text
    assert len((tmp_path / "performance/wide.csv").read_text().splitlines()) == 1 + len(shares)

    report.publish(measured(figures, ["scale 0.05"]), tmp_path)

    assert row(page.read_text(), "`PUT` of a stored timer")[-1] == "with scale 0.05"


def test_the_fault_table_keeps_the_last_figures_of_both_servers(tmp_path, monkeypatch):
    def keep(server, name, worst, **figures):
        fault_results.keep(tmp_path, server, [Row(FAULTS[name], server, 1, worst, 100, **figures)])

    shutil.copy(PROMISES, page := tmp_path / PROMISES.name)
    monkeypatch.setattr(faults_command, "PROMISES", page)
    keep("MySQL", "redis-hung", 6, broken=["never_early"])
    keep("MariaDB", "redis-hung", 9)
    keep("MariaDB", "worker-killed", 8, repeats=14)
    keep("MariaDB", "database-killed", 2, silence=20, red_after=float("inf"))
    keep("MariaDB", "redis-hung", 0.4)

    faults_command.run_table(argparse.Namespace(repeats=0, output=tmp_path, publish=True))

    text = page.read_text()
    assert row(text, "Redis hung") == ["Redis hung; **missed on MySQL: lateness**", "5", "0.40 (6.00)"]
    assert row(text, "one worker") == ["one worker killed with calls in flight; 14 repeated", "15", "8.00"]
    assert row(text, "the database killed")[0].endswith("**missed on MariaDB: health**")
    assert row(text, "the database killed")[1:] == ["2.00", "20.0", "never"]
    assert "**Invariants were broken: never_early.**" in text
    assert f"{len(FAULTS) - 3} of the {len(FAULTS)} faults were not run." in text
