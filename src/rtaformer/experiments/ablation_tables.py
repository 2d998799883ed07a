"""The ablations' results as tables and a plot, with intervals over the seeds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from rtaformer.experiments.ablation import Outcome, Results
from rtaformer.io.files import write_bytes
from rtaformer.viz.plots import Bar, bar_chart
from rtaformer.viz.tables import Table

Column = Callable[[dict[str, Any]], float | None]


def _recall(group: str, name: str, split: str = "test") -> Column:
    return lambda scores: scores[split][group]["with"].get(name)


def _gap(scores: dict[str, Any]) -> float | None:
    steady, transition = (_recall(group, "R@10")(scores) for group in ("steady", "transition"))
    return None if steady is None or transition is None else steady - transition


def _change_auroc(scores: dict[str, Any]) -> float | None:
    """The change head's where there is one, and otherwise that of `rho`; times 100, like the rest."""
    known = scores["test"].get("signals", {}).get("scores", {})
    value = known.get("change_head", known.get("rho", {})).get("auroc")
    return None if value is None else 100 * value


RECALLS: dict[str, Column] = {
    f"{name}{label}": _recall(group, name)
    for name in ("R@10", "mR@10")
    for group, label in (("all", ""), ("transition", " transition"), ("steady", " steady"))
} | {"Steady − transition": _gap}
INERTIA: dict[str, Column] = {
    "Stale": lambda scores: scores["test"]["inertia"]["stale_rate"],
    "Flicker": lambda scores: scores["test"]["inertia"]["flicker_rate"],
    "Retention": lambda scores: scores["test"].get("signals", {}).get("index_retention"),
    "Change AUROC": _change_auroc,
    "TADI strength": lambda scores: scores["test"].get("tadi", {}).get("strength"),
    "Injection": lambda scores: 100 * scores["test"].get("tadi", {}).get("injection", np.nan),
}
GAINS = {
    "val R@10": _recall("all", "R@10", "val"),
    **dict(list(RECALLS.items())[:3]),
    **dict(list(INERTIA.items())[:2]),
}


def mean_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% Student interval. One value has no interval: NaN."""
    many = len(values) > 1
    return float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if many else np.nan


def _values(results: Results, name: str, column: Column, against: str | None = None) -> Any:
    """One value a seed; with `against`, the difference within each seed."""
    own = np.array([column(scores) for scores in results[name].seeds], float)
    return own - _values(results, against, column) if against else own


def _staler(first: Outcome, second: Outcome) -> list[float]:
    """For each seed, on the changes that both rows found. Their own stale rates are over different ones."""
    differences = []
    for seeds in zip(first.seeds, second.seeds, strict=True):
        both = [
            (a == "s") - (b == "s")
            for a, b in zip(*(s["test"].get("stale", "") for s in seeds), strict=False)
            if "-" not in a + b
        ]
        differences.append(100 * sum(both) / len(both) if both else np.nan)
    return differences


def _cell(values: Any, sign: str = "") -> str:
    mean, margin = mean_and_margin(values)
    return "–" if np.isnan(mean) else f"{mean:{sign}.1f}" + ("" if np.isnan(margin) else f" ± {margin:.1f}")


def ablation_tables(results: Results) -> list[Table]:
    seeds = len(next(iter(results.values())).seeds)
    note = f"With Constraint, on test, in percent. Means of {seeds} seeds ± half their 95% Student interval."
    tables = [
        Table(
            title,
            ["Row", *columns],
            [[results[n].row.title, *(_cell(_values(results, n, c)) for c in columns.values())] for n in results],
            note,
        )
        for title, columns in (("Recall", RECALLS), ("Inertia", INERTIA))
    ]
    gains = [
        [
            results[name].row.title,
            results[other].row.title,
            *(_cell(_values(results, name, column, other), "+") for column in GAINS.values()),
            _cell(_staler(results[name], results[other]), "+"),
        ]
        for name in results
        for other in results[name].row.against
        if other in results
    ]
    return [
        *tables,
        Table(
            "Gains",
            ["Row", "Against", *GAINS, "Stale, same changes"],
            gains,
            "Paired by seed. A gain inside its own interval is no gain.",
        ),
    ]


def write_ablation(results: Results, tables: Path, plot: Path) -> None:
    text = "\n".join(f"## {table.title}\n\n{table.markdown()}\n{table.note}\n" for table in ablation_tables(results))
    write_bytes(tables, text.encode())
    first, *others = results
    gains = {name: np.nan_to_num(mean_and_margin(_values(results, name, RECALLS["R@10"], first))) for name in others}
    bars = [Bar(results[name].row.title, *gain) for name, gain in gains.items()]
    write_bytes(plot, bar_chart(f"R@10 gained over “{results[first].row.title}”, with 95% intervals", bars).encode())
