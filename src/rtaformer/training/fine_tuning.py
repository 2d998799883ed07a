"""Fine-tuning: start from another model, keeping the rows of the classes whose names match."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import torch

from rtaformer.core.errors import InputError, listed
from rtaformer.core.graph import SceneGraph
from rtaformer.io.progress import track
from rtaformer.modeling.classifier import Rows
from rtaformer.modeling.network import Network
from rtaformer.modeling.pairs.proposed import ProposedSource
from rtaformer.modeling.transfer import ADVICE, copy_weights
from rtaformer.training.corpus import occurring
from rtaformer.training.frames import Frames
from rtaformer.training.views import View

FIXED = (
    *(f"backbone.{key}" for key in ("kind", "id", "width", "depth", "layers")),
    *(f"spatial.{key}" for key in ("width", "heads", "queries", "pre_norm", "learned_queries", "add_positions")),
    "spatial.plugin",
    "text_encoder",
)
"""The settings that give every weight its meaning."""
MOST_SCENES = 1000


@torch.no_grad()
def inherit(network: Network, source: Network) -> str:
    """Copy what fits, and say what was kept."""
    for key in FIXED:
        given, needed = (attrgetter(key)(one.config) for one in (network, source))
        if given != needed:
            raise InputError(f"its weights are for model.{key} {needed}, not {given}; {ADVICE}")
    if _temporal_layout(network) != _temporal_layout(source):
        source.temporal = None
    elif source.temporal:
        source.start_temporal(sign=-1)
    afresh = {name.split(".")[0].replace("_", " ") for name in copy_weights(network, source) if ".adapter." not in name}

    new, old = network.config.vocabulary, source.config.vocabulary
    accounts = [_account(rows, rows.shared_with(old)) for rows in (Rows(new, "objects"), Rows(new, "predicates"))]
    if afresh:
        accounts.append(f"Its layout differs, so these have new weights: {', '.join(sorted(afresh))}.")
    return " ".join(accounts)


@torch.no_grad()
def open_adapter(frames: Frames, lines: Sequence[SceneGraph]) -> None:
    """To the objects and the scenes that these lines show."""
    source, crops = frames.network.eval().pairs, []
    assert isinstance(source, ProposedSource) and source.adapter
    for line in track(some := lines[:: 1 + len(lines) // MOST_SCENES], "Reading the scenes", len(some)):
        features = frames.features([(line, View())])
        assert features.boxes is not None
        crops.append(source.embeddings(features)[features.boxes[0].flatten(1).any(1), 0])
    source.adapter.open(torch.from_numpy(occurring(lines).objects).to(frames.network.device), torch.cat(crops))


def _temporal_layout(network: Network) -> tuple[str, dict[str, Any]] | None:
    """The settings that the temporal weights depend on."""
    task, temporal = network.config.task, network.config.temporal
    return (task, temporal.model_dump(exclude={"past", "future", "saliency", "shuffle", "align"})) if temporal else None


def _account(rows: Rows, shared: dict[int, int]) -> str:
    kept, fresh = ([name for row, name in enumerate(rows.names) if (row in shared) == same] for same in (True, False))
    if not fresh:
        return f"Kept all {len(kept)} {rows.kind}."
    some = listed(kept, most=10) or "none"
    return f"Kept {len(kept)} of {len(rows.names)} {rows.kind} ({some}); new: {', '.join(fresh)}."
