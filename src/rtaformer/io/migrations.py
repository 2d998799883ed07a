"""Reads what earlier releases stored. A migration changes what is in memory, and never a file."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from rtaformer.core.errors import located
from rtaformer.io.files import read_versioned
from rtaformer.io.hub import REVISIONS

FORMAT = 2
"""Of `config.json` and `run.json`, and of a tensor file, which states it in its metadata unless it is 1."""

_START = r"(?<![^/])"
_WEIGHTS_OF_FORMAT_1 = [
    (rf"{_START}pair_decoder\.", "pairs.decoder."),
    (rf"{_START}pair_heads\.ground\.", "pairs.prior.ground."),
    (rf"{_START}pair_heads\.", "pairs.heads."),
    (rf"{_START}context\.own\.", "pairs.context.prior."),
    (rf"{_START}(prior|context)\.", r"pairs.\1."),
    (r"temporal\.pair_heads\.", "temporal.heads."),
    (r"temporal\.injection\.", "temporal.tadi."),
    (r"temporal\.track\.", "temporal.blending."),
    (r"\.heads\.object\.", ".heads.classifier."),
    (r"predicate_head\.", "predicate_classifier."),
    (r"\.own(_norm)?\.", r".self_attn\1."),
    (r"\.cross(_norm)?\.", r".cross_attn\1."),
]


def upgrade_model(model: Any, version: int) -> None:
    """A model's settings, in place. What is malformed is left for the schema to name."""
    if version == 1 and isinstance(model, dict):
        spatial, backbone = model.get("spatial"), model.get("backbone")
        if isinstance(spatial, dict) and "quick" in spatial:
            spatial |= dict.fromkeys(("pre_norm", "learned_queries", "add_positions"), spatial.pop("quick"))
        if isinstance(backbone, dict):
            backbone.setdefault("revision", REVISIONS.get(str(backbone.get("id"))))


def upgrade_weight_name(name: str, version: int) -> str:
    """In a run's checkpoint, a group comes before the name, as in `best/encoder.projection.bias`."""
    for pattern, replacement in _WEIGHTS_OF_FORMAT_1 if version == 1 else ():
        name = re.sub(pattern, replacement, name)
    return name


class Former(NamedTuple):
    """What a preset's name once meant."""

    preset: str
    changes: dict[str, Any]


_PRESETS_OF_FORMAT_1 = {
    "starter": Former("starter-detr", {}),
    "sim": Former("sim", {"model": {"spatial": {"learned_queries": True}, "temporal": {"align": True}}}),
    **{
        name: Former(name, {"model": {"temporal": {"align": True}}})
        for name in ("rtaformer-plus-s", "rtaformer-plus-b", "rtaformer-plus-l")
    },
    "ablation-no-delta": Former("ablation-no-delta", {"model": {"temporal": {"saliency": 0}}}),
}


def former_presets(run: Path) -> dict[str, Former]:
    """For the command that began this run."""
    record = run / "run.json"
    with located(record):
        return _PRESETS_OF_FORMAT_1 if record.exists() and read_versioned(record, FORMAT, "run")[0] == 1 else {}
