"""Measure xtimer against its targets, on throwaway servers on loopback. See docs/performance.md."""

import argparse
import fnmatch
import os
import platform
import re
import sys
import time
import traceback
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import beside, report
from benchmarks.receiver import Figures
from benchmarks.results import Results
from benchmarks.stage import BUFFER_POOL, Stage
from benchmarks.suite import ACTS, BY_DEFAULT, GROUPS, SCENARIOS, Measurement
from rig import Missing


class Side(NamedTuple):
    """This tree, or the commit that is measured beside it."""

    label: str
    stage: Stage
    results: Results


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    names = ", ".join([*SCENARIOS, *GROUPS])
    add("--only", nargs="+", default=BY_DEFAULT, metavar="NAME", help=f"of: {names}")
    add("--beside", metavar="COMMIT", help="measure that commit too, in turns, and print the ratios")
    add("--runs", type=int, help="how many to take the median of: 3, or 1 of wide alone; 0 only redraws")
    add("--repeat-all", action="store_true", help="also repeat the long scenarios that run once")
    add("--scale", type=float, default=1, help="a share of the full size, such as 0.05")
    add("--no-peers", action="store_true", help="leave out the other products")
    add("--set", action="append", default=[], metavar="XTIMER_NAME=VALUE", help="instead of a default")
    add("--output", type=Path, default=Path(__file__).with_name("results"), help="a folder")
    add("--publish", action="store_true", help="put the tables and charts into the manual")
    options = parser.parse_args()
    typed = ",".join(options.only).lower().replace(",", " ").split()
    options.only = [
        name for word in typed for name in GROUPS.get(word) or fnmatch.filter(SCENARIOS, word) or [word]
    ]
    if options.runs is None:
        options.runs = 1 if set(options.only) <= set(GROUPS["wide"]) else 3
    if unknown := [name for name in options.only if name not in SCENARIOS]:
        parser.error(f"there is no scenario '{unknown[0]}'; choose from {names}")
    if not 0 < options.scale <= 1 or options.runs < 0:
        parser.error("--scale must be above 0 and at most 1, and --runs must not be negative")
    if not all(re.match(r"XTIMER_\w+=", setting) for setting in options.set):
        parser.error("--set takes XTIMER_NAME=VALUE")
    return options


def describe_machine(stage: Stage) -> str:
    info = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.+)", info.read_text()) if info.exists() else []
    return (
        f"{os.cpu_count()} cores ({models[0] if models else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, {platform.system()}, "
        f"Python {platform.python_version()}, database {stage.sql('SELECT VERSION()')[0][0]} with a buffer "
        f"pool of {BUFFER_POOL}B, Redis {stage.redis.connect().info()['redis_version']}"
    )


def measure(stage: Stage, measurement: Measurement) -> Figures:
    """One that fails is reported, and the others still run."""
    began = time.monotonic()
    try:
        if measurement.clears:
            stage.clear()
        figures = measurement.run(stage)
    except Missing as missing:
        return {"unavailable": str(missing)}
    except Exception as error:
        traceback.print_exc()
        print(*(f"--- {role.name}\n{role.log[-600:]}" for role in stage.roles), sep="\n", file=sys.stderr)
        return {"error": f"{type(error).__name__}: {error}".splitlines()[0][:200]}
    return {**figures, "took_seconds": time.monotonic() - began}


def is_chosen(each: Measurement, options: argparse.Namespace) -> bool:
    left_out = (each.peer and options.no_peers) or (options.beside and not each.is_xtimer)
    return each.scenario in options.only and not left_out


def take_turns(chosen: list[Measurement], sides: list[Side], options: argparse.Namespace) -> None:
    conditions = [f"scale {options.scale:g}"] * (options.scale != 1) + options.set
    needs_aside = any(each.aside for each in chosen)
    with Stage(options.scale, sides[0].stage.settings) if needs_aside else nullcontext() as aside:
        for run in range(1, options.runs + 1):
            for each in chosen:
                if run > 1 and each.once and not options.repeat_all:
                    continue
                # Neither side is always the one that follows the other.
                for label, stage, results in sides if run % 2 else reversed(sides):
                    if run == 1:
                        results.begin(each.name, conditions)
                    results.add(each.name, figures := measure(aside if aside and each.aside else stage, each))
                    print(report.one_run(f"{each.name}{label}, run {run}", figures), flush=True)


def perform(sides: list[Side], options: argparse.Namespace) -> list[Measurement]:
    performed = []
    for act in ACTS:
        if not (chosen := [each for each in act.measurements if is_chosen(each, options)]):
            continue
        for label, stage, _ in sides:
            stage.resize(act.dispatchers, act.workers)
            print(f"Processes{label}:", ", ".join(f"{r.name} {r.pid}" for r in stage.roles), flush=True)
            if act.prepare:
                act.prepare(stage)
        take_turns(chosen, sides, options)
        performed += chosen
    return performed


def set_stages(stack: ExitStack, options: argparse.Namespace, results: Results) -> list[Side]:
    settings, sides = dict(setting.split("=", 1) for setting in options.set), []
    if options.beside:
        source = stack.enter_context(beside.source_of(options.beside))
        stage = stack.enter_context(Stage(options.scale, settings, source))
        (path := options.output / "beside.json").unlink(missing_ok=True)
        sides.append(Side(f" at {options.beside}", stage, Results(path)))
    stage = stack.enter_context(Stage(options.scale, settings))
    results.machine = describe_machine(stage)
    return [Side("", stage, results), *sides]


def main() -> int:
    """Fails if a call was lost, repeated or early. A missed target only shows in the table."""
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    results, performed, sides = Results(options.output / "results.json"), [], []
    if options.runs:
        try:
            with ExitStack() as stack:
                sides = set_stages(stack, options, results)
                performed = perform(sides, options)
        except Missing as missing:
            sys.exit(str(missing))
    print(f"\n{report.write(results, options.output)}\nThe tables and charts are in {options.output}.")
    for other in sides[1:]:
        print(f"\n{beside.comparison(results, other.results, options.beside, [m.name for m in performed])}")
    if options.publish:
        report.publish(results, options.output)
    return int(any(results.faults(each.name) for each in performed if not each.peer))


if __name__ == "__main__":
    sys.exit(main())
