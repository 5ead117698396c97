"""Choosing the wide benchmark's rows, and what its table says of them."""

import sys

import pytest

from benchmarks.__main__ import parse_options
from benchmarks.results import Results
from benchmarks.wide.table import wide_table


@pytest.mark.parametrize(
    ("typed", "chosen", "runs"),
    [
        ("wide:get wide:patch*", ["wide:get", "wide:patch", "wide:patch-40"], 1),
        ("wide:get --runs 3", ["wide:get"], 3),
        ("wide:get burst", ["wide:get", "burst"], 3),
    ],
)
def test_rows_are_chosen_by_name_or_pattern(monkeypatch, typed, chosen, runs):
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--only", *typed.split()])

    options = parse_options()

    assert (options.only, options.runs) == (chosen, runs)


def test_the_worst_gap_comes_first_and_a_lost_call_fails_its_row(tmp_path):
    results = Results(tmp_path / "results.json")
    for name, runs in {
        "time": [{"share": 0.05}],
        "get": [{"share": 0.1}, {"share": 0.7}, {"share": 0.8}],
        "run": [{"share": 0.2}],
        "create-40": [{"share": 0.3}],
        "burst-40": [{"share": 0.9, "missing": 1}],
        "pause": [{"error": "A request got 500"}],
    }.items():
        results.begin(f"wide:{name}", [])
        for figures in runs:
            results.add(f"wide:{name}", figures)

    lines = [line.split("|") for line in wide_table(results).splitlines()[2:]]

    assert [(cells[1].strip(" `"), cells[4].strip(), cells[-2].strip()) for cells in lines] == [
        ("pause", "–", "**failed**: A request got 500"),
        ("create-40", "0.30", "**missed**"),
        ("run", "0.20", "**missed**"),
        ("burst-40", "0.90", "**failed**: 1 missing"),
        ("time", "0.05", ""),
        ("get", "0.70", "met"),
    ]
