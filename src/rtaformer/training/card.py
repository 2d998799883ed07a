"""The card that goes with a finished model."""

from collections.abc import Sequence
from typing import Any

from rtaformer.core.config import Recipe
from rtaformer.training.corpus import Corpus


def model_card(recipe: Recipe, corpus: Corpus, history: Sequence[dict[str, Any]]) -> str:
    model, vocabulary = recipe.model, recipe.model.vocabulary
    inputs = f"--frames LABELS.jsonl --task {model.task}" if model.task.gives_boxes else "VIDEO"
    lines = [
        "# An rtaformer model",
        "",
        f"It reads a frame every {model.interval:g} s through `{model.backbone.id}`, which is fetched on first use.",
        f"Run it with `rtaformer predict {inputs} --out DIR --model THIS_FOLDER`.",
        "",
        "## Vocabulary",
        "",
        f"- Objects: {', '.join(vocabulary.objects)}",
        *(f"- {family.name}: {', '.join(family.predicates)}" for family in vocabulary.families),
        "",
        "## Training data",
        "",
        *(f"- `{name}`: {len(data.train)} frames" for name, data in corpus.named().items()),
    ]
    if history:
        best = max(
            reversed([row for row in history if row["phase"] == history[-1]["phase"]]), key=lambda row: row["score"]
        )
        lines += [
            "",
            "## Validation",
            "",
            "With Constraint, `oed` protocol. The weights were chosen on these frames.",
            "",
        ]
        lines += [f"- `{name}`: R@10 {r['R@10']:.1f}, R@20 {r['R@20']:.1f}" for name, r in best["val"].items()]
    return "\n".join(lines) + "\n"
