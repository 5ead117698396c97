"""The fault table as text. Its figures are kept in a file, so that a later run replaces only its own rows."""

import json
import math
from pathlib import Path

from faults.injections import FAULTS, Fault
from faults.table import LEAD_SECONDS, REFUSAL_BOUND, Row
from faults.watch import HEALTH_BOUND
from rig.tables import markdown

FILE = "faults.json"
ByServer = dict[str, list[Row]]


def kept(folder: Path) -> ByServer:
    """MariaDB comes first, since it runs every fault."""
    stored = json.loads((folder / FILE).read_text()) if (folder / FILE).exists() else {}
    return {
        server: [Row(fault, **rows[name]) for name, fault in FAULTS.items() if name in rows]
        for server, rows in sorted(stored.items())
    }


def keep(folder: Path, server: str, rows: list[Row]) -> None:
    servers = kept(folder)
    servers[server] = servers.get(server, []) + rows
    stored = {
        name: {row.fault.name: {key: v for key, v in vars(row).items() if key != "fault"} for row in its_rows}
        for name, its_rows in servers.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / FILE).write_text(json.dumps(stored, indent=1))


def _line(fault: Fault, rows: dict[str, Row], first: str, with_bound: bool) -> list[str]:
    """The first server has every figure, and the other its lateness and what it missed."""
    main = rows.get(first) or Row(fault)
    notes = [f"{main.repeats} repeated"] * bool(main.repeats)
    notes += [f"**missed on {name}: {', '.join(row.misses)}**" for name, row in rows.items() if row.misses]
    others = "".join(f" ({row.worst:.2f})" for name, row in rows.items() if name != first)
    return [
        "; ".join([fault.description, *notes]),
        f"{fault.bound}" * with_bound,
        (f"{main.worst:.2f}" if first in rows else "–") + others,
        f"{main.silence:.1f}" if main.silence > LEAD_SECONDS else "",
        "" if main.red_after is None else "never" if main.red_after == math.inf else f"{main.red_after:.1f}",
        f"{main.slowest_refusal:.2f}" if main.slowest_refusal else "",
    ]


def _span(numbers: list[int]) -> str:
    return " to ".join(f"{number:,}" for number in sorted({min(numbers), max(numbers)}))


def tables(servers: ByServer) -> str:
    if not (every := [row for rows in servers.values() for row in rows]):
        return "No fault was measured.\n"
    first, *others = servers
    by_fault = {
        fault: rows
        for fault in sorted(FAULTS.values(), key=lambda fault: fault.bound)
        if (rows := {name: row for name in servers for row in servers[name] if row.fault == fault})
    }
    broken = ", ".join(sorted({name for row in every for name in row.broken}))
    injections = _span([row.injections for row in every])
    texts = [
        f"Measured on {' and '.join(dict.fromkeys(row.setting for row in every))}, in seconds. "
        f"Each fault struck {'once' if injections == '1' else f'{injections} times'}, "
        f"amid {_span([row.executions for row in every])} executions. "
        f"{f'**Invariants were broken: {broken}.**' if broken else 'Every invariant held.'} "
        f"A row says how many calls were repeated on {first}, if any.\n"
    ]
    elsewhere = "".join(f" (on {name})" for name in others)
    stop = ["firing stopped for", f"health red after, ≤ {HEALTH_BOUND}", f"slowest 503, ≤ {REFUSAL_BOUND}"]
    for from_recovery in (False, True):
        if faults := [fault for fault in by_fault if fault.from_recovery == from_recovery]:
            differ = faults[0].bound != faults[-1].bound
            lateness = "worst lateness" + " from the fault's end" * from_recovery
            lateness += f", ≤ {faults[0].bound}" * (not differ) + elsewhere
            lines = [_line(fault, by_fault[fault], first, differ) for fault in faults]
            texts.append(markdown(["fault", "bound", lateness, *stop], lines))
    if left := len(FAULTS) - len(by_fault):
        texts.append(f"{left} of the {len(FAULTS)} faults were not run.\n")
    return "\n".join(texts)
