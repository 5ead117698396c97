"""Results as text on the screen, as files, and in the manual."""

import shutil
from pathlib import Path

from benchmarks import charts
from benchmarks.receiver import Figures
from benchmarks.results import Results
from benchmarks.table import number, tables
from rig.cluster import SOURCE

CHARTS = {"throughput.png": charts.throughput, "lateness.png": charts.lateness}
PAGE = SOURCE / "docs" / "performance.md"
BEGIN, END = "<!-- generated: begin -->", "<!-- generated: end -->"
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


def write(results: Results, folder: Path) -> str:
    text = tables(results)
    (folder / "table.md").write_text(text, encoding="utf-8")
    for name, draw in CHARTS.items():
        draw(results, folder / name)
    return text


def publish(folder: Path) -> None:
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(BEGIN)
    _, after = rest.split(END)
    pictures = PAGE.with_suffix("")
    pictures.mkdir(exist_ok=True)
    for name in CHARTS:
        shutil.copy(folder / name, pictures)
    links = "".join(f"\n![Chart of {Path(name).stem}]({pictures.name}/{name})\n" for name in CHARTS)
    table = (folder / "table.md").read_text(encoding="utf-8")
    PAGE.write_text(f"{before}{BEGIN}\n{table}{links}{END}{after}", encoding="utf-8")
