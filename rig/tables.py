"""Tables of measured figures, and their places in the manual."""

from pathlib import Path

from rig.cluster import SOURCE

PERFORMANCE = SOURCE / "docs" / "performance.md"
PROMISES = SOURCE / "docs" / "promises.md"


def markdown(head: list[str], rows: list[list[str]]) -> str:
    """A column that is empty in every row is left out."""
    kept = [n for n in range(len(head)) if not rows or any(row[n] for row in rows)]
    first, *rest = (f"| {' | '.join(line[n].replace('|', '/') for n in kept)} |\n" for line in [head, *rows])
    return "".join([first, "|---" * len(kept) + "|\n", *rest])


def put_between_markers(page: Path, marker: str, text: str) -> None:
    begin, end = f"<!-- {marker}: begin -->", f"<!-- {marker}: end -->"
    before, _, rest = page.read_text(encoding="utf-8").partition(begin)
    _, after = rest.split(end)
    page.write_text(f"{before}{begin}\n{text}{end}{after}", encoding="utf-8")
