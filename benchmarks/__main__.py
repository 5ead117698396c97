"""Measure xtimer against its targets, on throwaway servers on loopback. See docs/performance.md."""

import argparse
import os
import platform
import re
import sys
import time
import traceback
from pathlib import Path

import psutil

from benchmarks import report
from benchmarks.receiver import Figures
from benchmarks.results import Results
from benchmarks.stage import BUFFER_POOL, Stage
from benchmarks.suite import ACTS, SCENARIOS, Measurement
from rig import Missing


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", default=SCENARIOS, metavar="NAME", help=f"of: {', '.join(SCENARIOS)}")
    add("--runs", type=int, default=3, help="how many to take the median of; 0 only redraws")
    add("--repeat-all", action="store_true", help="also repeat the long scenarios that run once")
    add("--scale", type=float, default=1, help="a share of the full size, such as 0.05")
    add("--no-peers", action="store_true", help="leave out Quartz and django-celery-beat")
    add("--set", action="append", default=[], metavar="XTIMER_NAME=VALUE", help="instead of a default")
    add("--output", type=Path, default=Path(__file__).with_name("results"), help="a folder")
    add("--publish", action="store_true", help="put the table and charts into docs/performance.md")
    options = parser.parse_args()
    options.only = ",".join(options.only).lower().replace(",", " ").split()
    if unknown := [name for name in options.only if name not in SCENARIOS]:
        parser.error(f"there is no scenario '{unknown[0]}'; choose from {', '.join(SCENARIOS)}")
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
        stage.clear()
        figures = measurement.run(stage)
    except Missing as missing:
        return {"unavailable": str(missing)}
    except Exception as error:
        traceback.print_exc()
        print(*(f"--- {role.name}\n{role.log[-600:]}" for role in stage.roles), sep="\n", file=sys.stderr)
        return {"error": f"{type(error).__name__}: {error}".splitlines()[0][:200]}
    return {**figures, "took_seconds": time.monotonic() - began}


def perform(stage: Stage, options: argparse.Namespace, results: Results) -> list[Measurement]:
    conditions = [f"scale {options.scale:g}"] * (options.scale != 1) + options.set
    performed = []
    for act in ACTS:
        chosen = [m for m in act.measurements if m.scenario in options.only]
        if not (chosen := [m for m in chosen if not (m.peer and options.no_peers)]):
            continue
        stage.resize(act.dispatchers, act.workers)
        print("Processes:", ", ".join(f"{role.name} {role.pid}" for role in stage.roles), flush=True)
        if act.prepare:
            act.prepare(stage)
        for run in range(1, options.runs + 1):
            for each in chosen:
                if run == 1:
                    results.begin(each.name, conditions)
                elif each.once and not options.repeat_all:
                    continue
                results.add(each.name, figures := measure(stage, each))
                print(report.one_run(f"{each.name}, run {run}", figures), flush=True)
        performed += chosen
    return performed


def main() -> int:
    """Fails if a call was lost, repeated or early. A missed target only shows in the table."""
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    results, performed = Results(options.output / "results.json"), []
    if options.runs:
        try:
            with Stage(options.scale, dict(setting.split("=", 1) for setting in options.set)) as stage:
                results.machine = describe_machine(stage)
                performed = perform(stage, options, results)
        except Missing as missing:
            sys.exit(str(missing))
    print(f"\n{report.write(results, options.output)}\nThe table and charts are in {options.output}.")
    if options.publish:
        report.publish(options.output)
    return int(any(results.faults(each.name) for each in performed if not each.peer))


if __name__ == "__main__":
    sys.exit(main())
