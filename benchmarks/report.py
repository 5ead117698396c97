"""Results as text on the screen, as files, and in the manual."""

import shutil
from itertools import compress
from pathlib import Path

from benchmarks import charts
from benchmarks.receiver import Figures
from benchmarks.results import Results
from benchmarks.table import ABOUT_NEIGHBOURS, neighbour_tables, number, tables
from benchmarks.wide.rows import PREFIX
from benchmarks.wide.table import wide_summary, wide_table, write_csv
from rig.tables import PERFORMANCE, PROMISES, put_between_markers

CHARTS = {"throughput.png": charts.throughput, "lateness.png": charts.lateness}
UNPRINTED = {"details", "p10", "p25", "p75", "p95"}


def one_run(title: str, figures: Figures) -> str:
    shown = {name: value for name, value in figures.items() if name not in UNPRINTED}
    values = [f"{name} {value if isinstance(value, str) else number(value)}" for name, value in shown.items()]
    lines = [f"{title}: {', '.join(values)}"]
    if details := figures.get("details"):
        names = list(next(iter(details.values())))
        width = max(map(len, names)) + 4
        lines.append(" " * width + "".join(f"{column:>14}" for column in details))
        for name in names:
            lines.append(f"    {name}".ljust(width) + "".join(f"{c[name]:>14.2f}" for c in details.values()))
    return "\n".join(lines)


def _measured(results: Results) -> tuple[bool, bool, bool]:
    """Whether there are figures for the main tables, for those about neighbours, and for the wide one."""
    names = set(results.measurements)
    about_neighbours = names.intersection(ABOUT_NEIGHBOURS)
    wide = {name for name in names if name.startswith(PREFIX)}
    return bool(names - about_neighbours - wide), bool(about_neighbours), bool(wide)


def write(results: Results, folder: Path) -> str:
    """Returns the tables that have figures."""
    texts = {
        "table.md": tables(results),
        "neighbours.md": neighbour_tables(results),
        "wide.md": wide_table(results),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    for name, draw in CHARTS.items():
        draw(results, folder / name)
    return "\n".join(compress(texts.values(), _measured(results)))


def publish(results: Results, folder: Path) -> None:
    """A page for which nothing was measured stays as it is."""
    main, neighbours, wide = _measured(results)
    (files := PERFORMANCE.with_suffix("")).mkdir(exist_ok=True)
    if main:
        for name in CHARTS:
            shutil.copy(folder / name, files)
        links = "".join(f"\n![Chart of {Path(name).stem}]({files.name}/{name})\n" for name in CHARTS)
        put_between_markers(PERFORMANCE, "generated", tables(results) + links)
    if neighbours:
        put_between_markers(PROMISES, "neighbours", neighbour_tables(results))
    if wide:
        write_csv(results, files / "wide.csv")
        link = (
            f"\n[The whole table]({files.name}/wide.csv) describes each row, and adds each role's CPU time.\n"
        )
        put_between_markers(PERFORMANCE, "wide", wide_summary(results) + link)
