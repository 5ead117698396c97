"""The wide benchmark's whole table, with the worst gap first, and the shorter form that the manual has."""

import csv
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from benchmarks.results import Results, Unmeasured
from benchmarks.table import Figure, Runs, cell, number, remarks, shown
from benchmarks.wide.rows import PREFIX, ROWS, Row
from rig.tables import markdown

COLUMNS = ("web", "database", "dispatcher", "worker", "client")
HEAD = ["row", "work", "a second", "share", "target", *(f"{name}, µs" for name in COLUMNS), "runs", "result"]


def _line(name: str, row: Row, results: Results) -> tuple[tuple[bool, float], list[str]]:
    """With its place: missed targets by how far they fall short, and then the others by their share."""
    share, key = 0.0, PREFIX + name
    with suppress(Unmeasured):
        share = results.median(key, "share")
    missed, faults = share < row.target, results.faults(key)
    verdict = (
        f"**failed**: {', '.join(faults)}" if faults else "**missed**" if missed else "met" * bool(row.target)
    )
    if conditions := results.measurements[key]["conditions"]:
        verdict += f" (with {', '.join(conditions)})"
    return (not (missed or faults), share / row.target if missed else share), [
        f"`{name}`",
        row.work,
        cell(results, key, "rate"),
        f"{share:.2f}" if share else "–",
        number(row.target) if row.target else "",
        *(cell(results, key, f"{column}_us") for column in COLUMNS),
        str(len(results.runs(key))),
        verdict,
    ]


def _measured(results: Results) -> dict[str, Row]:
    return {name: row for name, row in ROWS.items() if results.runs(PREFIX + name)}


def _lines(results: Results) -> list[list[str]]:
    return [cells for _, cells in sorted(_line(*each, results) for each in _measured(results).items())]


def wide_table(results: Results) -> str:
    return markdown(HEAD, _lines(results))


def write_csv(results: Results, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        plain = ([text.replace("`", "").replace("**", "") for text in line] for line in _lines(results))
        csv.writer(file, lineterminator="\n").writerows([HEAD, *plain])


def wide_summary(results: Results) -> str:
    """A table of the rows that have a target or a remark, and then the others under their baselines."""
    rows, lines, others = _measured(results), [], defaultdict(list)
    runs = Runs(results, (PREFIX + name for name in rows))
    for name, row in rows.items():
        key = PREFIX + name
        share = [Figure("{}", key, "share", "≥" if row.target else "", row.target)]
        rate, remark = cell(results, key, "rate"), remarks(share, results)
        if row.target or remark:
            lines.append([runs.noted(row.work, key), rate, shown(share, results) or "–", remark])
        elif name != row.baseline:
            text = f"`{name.removeprefix('embedded-')}` {rate} ({results.median(key, 'share'):.2f})"
            others[row.baseline].append(runs.noted(text, key))
    listed = [
        f"- **{row.work[0].upper()}{row.work[1:]}**, {cell(results, PREFIX + name, 'rate')} a second"
        f"{': ' * bool(others[name])}{', '.join(others[name])}.\n"
        for name, row in ROWS.items()
        if name == row.baseline and (name in rows or name in others)
    ]
    table = markdown(["work", "a second", "share (target)", "remarks"], lines)
    return f"{table}\nEach row is {runs}. The baselines, and the other rates and shares:\n\n{''.join(listed)}"
