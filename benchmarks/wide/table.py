"""The wide benchmark's table, with the worst gap first."""

from contextlib import suppress

from benchmarks.results import Results, Unmeasured
from benchmarks.table import cell, markdown, number
from benchmarks.wide.rows import PREFIX, ROWS, Row

COLUMNS = ("web", "database", "dispatcher", "worker", "client")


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


def wide_table(results: Results) -> str:
    lines = sorted(_line(name, row, results) for name, row in ROWS.items() if results.runs(PREFIX + name))
    cpu = [f"{column}, µs" for column in COLUMNS]
    return markdown(
        ["row", "work", "a second", "share", "target", *cpu, "runs", "result"], [c for _, c in lines]
    )
