"""Results as tables of text, which the terminal, the HTML report and Markdown all show."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rtaformer.core.graph import by_video
from rtaformer.datasets.action_genome.importer import PUBLISHED, Imported
from rtaformer.datasets.check import Checked
from rtaformer.evaluation.inertia import FOUND, percent
from rtaformer.evaluation.protocols import KS
from rtaformer.evaluation.transitions import persistent_pairs

MODES = {"with": "With", "semi": "Semi", "no": "No"}


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def markdown(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *self.rows]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def figure(value: float | None, digits: int = 1) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


def _at_each_k(recalls: dict[str, float], name: str) -> str:
    return " / ".join(figure(recalls.get(f"{name}@{k}")) for k in KS)


def evaluation_tables(results: dict[str, Any]) -> list[Table]:
    counts, pairs, inertia = results["counts"], results["pairs"], results["inertia"]
    sizes = {"all": results["frames"], "transition": counts["transition_frames"], "steady": counts["steady_frames"]}
    recall = Table(
        f"Recall at {' / '.join(map(str, KS))}, percent, {results['task']}, {results['protocol']} protocol",
        ["Frames", "Constraint", "R", "mR, pooled", "mR, frame-wise"],
        [
            [f"{group} ({size})", MODES[mode], *(_at_each_k(recalls, name) for name in ("R", "mR", "mR_framewise"))]
            for group, size in sizes.items()
            for mode, recalls in results[group].items()
            if size
        ],
        f"{counts['changed_pairs']} of {counts['persistent_pairs']} persistent pairs change.",
    )
    detection = Table(
        "Pair detection, percent",
        ["Object", "True pairs", "At any score", f"At {FOUND} or more"],
        [
            [name, str(row["count"]), figure(row["detected"]), figure(row["found"])]
            for name, row in [("all", pairs), *pairs["objects"].items()]
        ],
    )
    families = Table(
        "Predicates of the pairs that were found, percent (cases)",
        ["Family", "Accuracy", "Stale rate", "Flicker rate"],
        [
            [
                name,
                f"{figure(pairs['accuracy'][name]['accuracy'])} ({pairs['accuracy'][name]['cases']})",
                f"{figure(rates['stale_rate'])} ({rates['changes']})",
                f"{figure(rates['flicker_rate'])} ({rates['non_changes']})",
            ]
            for name, rates in inertia["families"].items()
        ],
    )
    predicates = Table(
        "Recall by predicate, percent",
        ["Predicate", "True", *(f"{MODES[mode]} Constraint" for mode in results["all"])],
        [
            [row["predicate"], str(row["count"]), *(_at_each_k(row[mode], "R") for mode in results["all"])]
            for row in results["predicates"]
            if row["count"]
        ],
    )
    extras = [make(results[key]) for key, make in (("signals", _signals), ("events", _events)) if key in results]
    return [recall, detection, families, predicates, *extras]


def _signals(signals: dict[str, Any]) -> Table:
    families = signals["scores"]["rho"]["families"]
    return Table(
        "Change scores: AUROC, and means on changed / unchanged pairs",
        ["Score", "Any", *families, "Means"],
        [
            [
                name,
                *(figure(value, 3) for value in (row["auroc"], *row["families"].values())),
                f"{figure(row['mean_changed'], 3)} / {figure(row['mean_unchanged'], 3)}",
            ]
            for name, row in signals["scores"].items()
        ],
        f"Over {signals['pairs']} pairs found in both frames, {signals['changed_pairs']} of them changed. "
        f"{figure(signals['index_retention'])}% were compared with their own query of the frame before.",
    )


def _events(events: dict[str, Any]) -> Table:
    titles = {
        "events": "the tracker",
        "differencing": "plain differencing",
        "differencing_followed": "differencing, with faint sightings",
    }
    return Table(
        f"Events against {events['changes']} true changes",
        ["From", "Events", "Precision", "Recall", "F1", "Delay, s"],
        [
            [
                title,
                str(events[name]["count"]),
                *(figure(events[name][key]) for key in ("precision", "recall", "f1")),
                figure(events[name]["delay"], 2),
            ]
            for name, title in titles.items()
        ],
    )


def relations_table(results: dict[str, Any]) -> Table:
    figures, title = (
        results["relations"],
        f"Relations in {results['counts']['videos']} videos, percent, vidvrd protocol",
    )
    return Table(title, list(figures), [[figure(value, 2) for value in figures.values()]])


def evaluation_notes(results: dict[str, Any]) -> list[str]:
    notes = {
        "frames_without_prediction": "{} labelled frames have no prediction. They score 0.",
        "frames_without_triplets": "{} labelled frames have no true triplet. They are left out.",
        "predictions_without_label": "{} predicted frames have no label. They are ignored.",
        "videos_without_prediction": "{} labelled videos have no prediction. They score 0.",
        "videos_without_label": "{} predicted videos have no label. They are ignored.",
    }
    counted = [note.format(results["counts"][key]) for key, note in notes.items() if results["counts"].get(key)]
    return counted + results.get("doubts", [])


def comparison_table(comparison: dict[str, Any]) -> Table:
    def verdict(interval: list[float] | None) -> list[str]:
        if interval is None:
            return ["one video", ""]
        return [f"{interval[0]:+.1f} to {interval[1]:+.1f}", "B" if interval[0] > 0 else "A" if interval[1] < 0 else ""]

    by_frame = "task" in comparison
    return Table(
        f"A against B, percent, {comparison['task'] + ', ' if by_frame else ''}{comparison['protocol']} protocol",
        [*("Frames", "Constraint") * by_frame, "Metric", "A", "B", "B − A", "95% interval", "Better"],
        [
            [
                *((r["frames"], MODES[r["mode"]]) if by_frame else ()),
                r["metric"],
                figure(r["a"]),
                figure(r["b"]),
                f"{r['difference']:+.1f}",
                *verdict(r["interval"]),
            ]
            for r in comparison["rows"]
        ],
        f"Paired bootstrap over {comparison['videos']} videos, {comparison['draws']} draws. "
        "It measures the choice of test videos, not the spread between training seeds.",
    )


def changes_table(changes: dict[str, Any]) -> Table:
    """What a fine-tune did to each name, from the greatest gain to the greatest loss."""
    before, after, unsaid = changes["before"], changes["after"], {"right": 0, "wrong": 0, "missed": 0}
    rows = []
    for name in before | after:
        old, new = before.get(name, unsaid), after.get(name, unsaid)
        errors = old["wrong"] + old["missed"] - new["wrong"] - new["missed"]
        verdict = "better" if errors > 0 else "worse" if errors < 0 else ""
        rows.append((-errors, [name, *(f"{old[key]} → {new[key]}" for key in unsaid), verdict]))
    flatters = " These are the frames that it learned from, which flatter it: add a val.jsonl."
    return Table(
        f"What got better and what got worse, on single frames of {changes['split']}",
        ["Name", "Right", "Wrong", "Missed", ""],
        [row for _, row in sorted(rows)],
        f"An object is said from a score of {FOUND}. A predicate is judged on the true pairs that it has a box for."
        + flatters * (changes["split"] == "train"),
    )


def check_tables(checked: Checked) -> list[Table]:
    vocabulary, splits = checked.vocabulary, checked.splits
    counts = []
    for name, graphs in splits.items():
        videos = by_video(graphs).values()
        changed = [row.any() for video in videos for both in pairwise(video) for row in persistent_pairs(*both).changed]
        numbers = (len(videos), len(graphs), sum(g.source is None for g in graphs), sum(map(len, graphs)), len(changed))
        counts.append([name, *map(str, numbers), figure(percent(sum(changed), len(changed)))])
    objects = [Counter(name for graph in graphs for name in graph.object_names) for graphs in splits.values()]
    totals = [
        sum(((g.predicates > 0).sum(0) for g in graphs), np.zeros(len(vocabulary.predicates), int))
        for graphs in splits.values()
    ]

    def balance(title: str, rows: list[tuple[str, list[int]]]) -> Table:
        unused = [name for name, numbers in rows if not any(numbers)]
        used = [[name, *map(str, numbers)] for name, numbers in rows if any(numbers)]
        return Table(f"{title}s", [title, *splits], used, f"Never used: {', '.join(unused)}." if unused else "")

    return [
        Table("Counts", ["Split", "Videos", "Frames", "Boxes only", "Pairs", "Persistent", "Changed, %"], counts),
        balance("Object", [(name, [count[name] for count in objects]) for name in vocabulary.objects]),
        balance("Predicate", [(name, [total[i] for total in totals]) for i, name in enumerate(vocabulary.predicates)]),
    ]


def import_table(imported: Imported) -> Table:
    return Table(
        "Action Genome, by official split",
        ["", "train", "published", "test", "published"],
        [
            [
                name,
                *(
                    cell
                    for split in ("train", "test")
                    for cell in (f"{counts[split]:,}", f"{PUBLISHED[name][split]:,}" if name in PUBLISHED else "")
                ),
            ]
            for name, counts in imported.counts.items()
        ],
        "The published counts are STTran's, with no small boxes removed.",
    )
