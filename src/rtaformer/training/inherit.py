"""Fine-tuning: start from another model, keeping the rows of the classes whose names match."""

from operator import attrgetter
from typing import Any

import torch

from rtaformer.errors import InputError
from rtaformer.model.network import Network
from rtaformer.vocabulary import Vocabulary

Rows = dict[int, int]
"""From a position of ours to the other model's."""


FIXED = (
    *(f"backbone.{key}" for key in ("kind", "id", "width", "depth", "layers")),
    *(f"spatial.{key}" for key in ("width", "heads", "queries", "quick")),
)
"""The settings that give every weight its meaning."""
ADVICE = "use --from to take its layout, and leave that setting out of the recipe"


def _temporal_layout(network: Network) -> dict[str, Any] | None:
    """The settings that the temporal weights depend on."""
    temporal = network.config.temporal
    return temporal.model_dump(exclude={"past", "future", "saliency", "shuffle", "align"}) if temporal else None


def _object_rows(new: Vocabulary, old: Vocabulary) -> Rows:
    found = enumerate(map(old.object_names.find, new.objects))
    return {row: theirs for row, theirs in found if theirs is not None}


def _predicate_rows(new: Vocabulary, old: Vocabulary) -> Rows:
    """A predicate is looked for in the family of the same name, and then in the others."""
    rows = {}
    for row, name in enumerate(new.predicates):
        twin = old.family_names.find(new.families[new.family_of[row]].name)
        for family in sorted(range(len(old.families)), key=lambda family: family != twin):
            if (theirs := old.families[family].names.find(name)) is not None:
                rows[row] = old.spans[family].start + theirs
                break
    return rows


@torch.no_grad()
def inherit(network: Network, source: Network) -> str:
    """Copy what fits, and say what was kept."""
    new, old = network.config.vocabulary, source.config.vocabulary
    for key in FIXED:
        given, needed = (attrgetter(key)(one.config) for one in (network, source))
        if given != needed:
            raise InputError(f"its weights are for model.{key} {needed}, not {given}; {ADVICE}")
    objects, predicates = _object_rows(new, old), _predicate_rows(new, old)
    # The layers with an axis that runs over names: which axis, and its rows. A last row that is no name stays last.
    named = {
        "pair_heads.object.": (0, objects | {-1: -1}),
        "prior.objects.": (0, objects),
        "predicate_head.": (0, predicates),
        "prior.out.": (0, predicates | {-1: -1}),
        "context.others.weight": (1, predicates),
    }
    same_temporal = _temporal_layout(network) == _temporal_layout(source)
    if source.temporal:
        source.start_temporal(sign=-1)
    theirs, afresh = source.own_parameters(), set()
    for name, parameter in network.own_parameters().items():
        if name not in theirs or (name.startswith("temporal.") and not same_temporal):
            afresh.add(name.split(".")[0].replace("_", " "))
            continue
        axis, rows = next((rule for part, rule in named.items() if part in name), (0, None))
        ours, value = parameter.transpose(0, axis) if axis else parameter, theirs[name].to(parameter.device)
        value = value.transpose(0, axis) if axis else value
        if rows is not None and ours.shape[1:] == value.shape[1:]:
            ours[list(rows)] = value[list(rows.values())]
        elif name.startswith(("temporal.change_head.", "temporal.track.")) and new.families != old.families:
            continue  # These read every predicate at once, so they start afresh.
        elif ours.shape == value.shape:
            ours.copy_(value)
        else:
            raise InputError(f"its {name} is {list(value.shape)}, not {list(ours.shape)}; {ADVICE}")

    def account(kind: str, names: tuple[str, ...], rows: Rows) -> str:
        kept, fresh = (
            [name for row, name in enumerate(names) if (row in rows) == is_kept] for is_kept in (True, False)
        )
        if not fresh:
            return f"Kept all {len(names)} {kind}."
        return f"Kept {len(kept)} of {len(names)} {kind} ({', '.join(kept) or 'none'}); new: {', '.join(fresh)}."

    note = f" Its layout differs, so these have new weights: {', '.join(sorted(afresh))}." if afresh else ""
    return f"{account('objects', new.objects, objects)} {account('predicates', new.predicates, predicates)}{note}"
