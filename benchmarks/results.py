"""Every run's figures, kept in a file so that a later run replaces only what it measures again."""

import json
import statistics
from pathlib import Path
from typing import Any

from benchmarks.receiver import Figures

FAULTS = ("missing", "repeated", "early")


class Unmeasured(Exception):
    """The text says why a figure is not there."""


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        stored = json.loads(path.read_text()) if path.exists() else {}
        self.machine: str = stored.get("machine", "")
        self.measurements: dict[str, dict[str, Any]] = stored.get("measurements", {})

    def begin(self, name: str, conditions: list[str]) -> None:
        """`conditions` say how this differs from the standard run."""
        self.measurements[name] = {"conditions": conditions, "runs": []}

    def add(self, name: str, figures: Figures) -> None:
        self.measurements[name]["runs"].append(figures)
        self.path.write_text(
            json.dumps({"machine": self.machine, "measurements": self.measurements}, indent=1)
        )

    def runs(self, name: str) -> list[Figures]:
        return self.measurements.get(name, {}).get("runs", [])

    def values(self, name: str, figure: str) -> list[float]:
        runs = self.runs(name)
        if values := [run[figure] for run in runs if figure in run]:
            return values
        raise Unmeasured(runs[0].get("unavailable", f"{name} failed") if runs else f"{name} was not run")

    def median(self, name: str, figure: str) -> float:
        return statistics.median(self.values(name, figure))

    def worst(self, name: str, figure: str) -> float:
        return max(self.values(name, figure))

    def faults(self, name: str) -> list[str]:
        """Over all runs: a median must not hide a lost call."""
        runs = self.runs(name)
        counts = {fault: sum(run.get(fault, 0) for run in runs) for fault in FAULTS}
        errors = [run["error"] for run in runs if "error" in run]
        return [f"{count:,} {fault}" for fault, count in counts.items() if count] + errors[:1]
