"""Break a real cluster under load, and check that it keeps its promises."""

import argparse
import gc
import sys
from collections import Counter
from pathlib import Path

from faults import moves, results, sabotage, table
from faults.injections import FAULTS
from faults.judge import repeats
from faults.trial import Trial, random_faults, run_trial
from rig import Missing
from rig.process import Process
from rig.tables import PROMISES, put_between_markers

EXAMPLES = 5


def report(trial: Trial) -> bool:
    violations, ledgers = trial.violations(), trial.ledgers
    faults = {outage.began for ledger in ledgers for outage in ledger.outages}
    print(
        f"{len(ledgers)} apps, {trial.executions:,} executions, {len(faults)} faults, "
        f"{sum(len(list(repeats(ledger))) for ledger in ledgers)} repeated calls, "
        f"{sum(len(ledger.refusals) for ledger in ledgers)} answers of 503: "
        f"{f'{len(violations)} violations' if violations else 'every invariant held'}"
    )
    for invariant, count in Counter(violation.invariant for violation in violations).items():
        print(f"  {invariant}: {count}")
        for detail in [detail for name, detail in violations if name == invariant][:EXAMPLES]:
            print(f"    {detail}")
    return not violations


def measure_table(options: argparse.Namespace) -> bool:
    faults = [FAULTS[name] for name in options.only]
    if table.server() == "MySQL":
        for fault in [fault for fault in faults if fault.needs == "galera"]:
            print(f"Left out on MySQL: {fault.description}", file=sys.stderr)
            faults.remove(fault)
    rows, trials = table.measure(faults, options.repeats, options.seed, options.rate, options.logs)
    results.keep(options.output, table.server(), rows)
    print(results.tables({table.server(): rows}))
    return all([*map(report, trials), *(not row.misses for row in rows)])


def run_table(options: argparse.Namespace) -> bool:
    has_held = measure_table(options) if options.repeats else True
    kept = results.kept(options.output)
    if not options.repeats:
        print(results.tables(kept))
    if options.publish and kept:
        put_between_markers(PROMISES, "faults", results.tables(kept))
    return has_held


def run_moves(options: argparse.Namespace) -> bool:
    rows, arrived, trial = moves.measure(
        options.only, options.timers, options.seed, options.rate, options.logs
    )
    print(moves.HEAD, *rows, "", f"{arrived:,} of {options.timers:,} waiting timers came through.", sep="\n")
    return all([report(trial), arrived == options.timers, *(row.holds for row in rows)])


def run_random(options: argparse.Namespace) -> bool:
    faults = random_faults(options.seed)
    with run_trial(faults, options.seed, options.rate, logs=options.logs) as trial:
        while (done := trial.executions) < options.executions:
            trial.inject_at_random(faults)
            if trial.executions == done:
                trial.settle()
                if trial.executions == done:
                    break  # it has stopped firing
    return report(trial)


def run_sabotage(options: argparse.Namespace) -> bool:
    caught = []
    for removal in sabotage.REMOVALS:
        print(f"Without {removal.name}:")
        trial = sabotage.run_without(removal, options.seed, options.rate, options.logs)
        report(trial)
        caught.append(any(violation.invariant == removal.breaks for violation in trial.violations()))
        print(f"{'Caught' if caught[-1] else 'NOT caught'} by {removal.breaks}.\n")
    return all(caught)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m faults", description=__doc__)
    modes = parser.add_subparsers(required=True)

    def mode(name: str, summary: str, rate: int) -> argparse.ArgumentParser:
        sub = modes.add_parser(name, help=summary, description=summary)
        sub.add_argument("--seed", type=int, default=1)
        sub.add_argument("--rate", type=int, default=rate, help=f"executions per second (default {rate})")
        sub.add_argument("--logs", type=Path, help="keep the roles' logs in this folder")
        return sub

    each = mode("table", "each fault by itself: the worst lateness against its bound", rate=100)
    each.add_argument("--repeats", type=int, default=1, help="how often to inject each fault; 0 only redraws")
    each.add_argument(
        "--output",
        type=Path,
        default=Path(__file__).with_name("results"),
        help="a folder that keeps each fault's last figures, for MariaDB and for MySQL",
    )
    each.add_argument("--publish", action="store_true", help="put all the kept figures into the manual")
    each.add_argument(
        "--only", nargs="+", choices=FAULTS, default=list(FAULTS), metavar="FAULT", help="%(choices)s"
    )
    each.set_defaults(run=run_table)
    moving = mode("moves", "an app moved under load, with the move killed at each of its steps", rate=20)
    moving.add_argument("--timers", type=int, default=100_000, help="how many timers wait in the app")
    moving.add_argument(
        "--only",
        nargs="+",
        choices=moves.STEPS,
        default=list(moves.STEPS),
        metavar="STEP",
        help="%(choices)s",
    )
    moving.set_defaults(run=run_moves)
    mixed = mode("random", "random faults, often two at once: the invariants only", rate=550)
    mixed.add_argument("--executions", type=int, default=100_000)
    mixed.set_defaults(run=run_random)
    mode(
        "sabotage", "show that the suite can fail, on a copy with a safeguard removed", rate=50
    ).set_defaults(run=run_sabotage)
    options = parser.parse_args()
    # The receivers are in this process. A full collection would stop them, and the calls would seem late.
    gc.set_threshold(700, 10, 1 << 30)
    # Likewise while the judge computes: after each system call, a receiver would wait 5 ms for its turn.
    sys.setswitchinterval(0.0005)
    # Linux may share full cores by session, and would give the whole database no more than any one role.
    Process.has_own_session = False
    try:
        sys.exit(0 if options.run(options) else 1)
    except Missing as missing:
        sys.exit(str(missing))


if __name__ == "__main__":
    main()
