"""`info`, `export` and `benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

from rtaformer.cli.common import Json, show


def info(model: Annotated[str, typer.Argument(metavar="M|PRESET", help="A model, a preset or a YAML recipe.")], json: Json = None) -> None:
    """Say what a model or a preset is made of."""
    from rtaformer.files import write_json
    from rtaformer.folders import BUNDLED, find_model
    from rtaformer.recipes import PRESETS, load_recipe

    is_recipe = (model in PRESETS and model not in BUNDLED) or Path(model).is_file()
    recipe, folder = (load_recipe(model), None) if is_recipe else (None, find_model(model))

    import torch

    from rtaformer.checkpoint import load_own_parts
    from rtaformer.model.network import Network
    from rtaformer.report.tables import Table

    if recipe:
        with torch.device("meta"):
            network = Network(recipe.model)
    elif folder:
        network = load_own_parts(folder)
    config = network.config
    parts = {name: sum(value.numel() for value in part.parameters()) for name, part in network.named_children()}
    total, own = sum(parts.values()), sum(value.numel() for value in network.own_parameters().values())
    rows = [[name.replace("_", " "), f"{count:,}"] for name, count in (parts | {"all": total, "of which trained": own}).items()]
    note = (
        f"{config.backbone.id} at {' × '.join(map(str, config.picture.size))}, a frame every {config.interval:g} s. "
        f"{len(config.vocabulary.objects)} objects and {len(config.vocabulary.predicates)} predicates."
    )
    show(Table(f"{model}: {total / 1e6:.1f} M parameters", ["Part", "Parameters"], rows, note))
    if json:
        write_json(json, {"parameters": total, "trained_parameters": own, "parts": parts, "config": config.model_dump(mode="json")})
