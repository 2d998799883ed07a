"""`info`, `export` and `benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

from rtaformer.cli.common import Device, Eager, Json, Objects, names, show, write_results


def info(
    model: Annotated[str, typer.Argument(metavar="M|PRESET", help="A model, a preset or a YAML recipe.")],
    json: Json = None,
) -> None:
    """Say what a model or a preset is made of."""
    from rtaformer.io.model_store import BUNDLED, find_model, is_export, model_files, read_config
    from rtaformer.io.outputs.claims import Origin, claim
    from rtaformer.io.recipes import PRESETS, load_recipe

    is_recipe = (model in PRESETS and model not in BUNDLED) or Path(model).is_file()
    recipe, folder = (load_recipe(model), Path()) if is_recipe else (None, find_model(model))
    # A preset is known by its name alone, wherever the package is installed.
    files = [] if recipe else model_files(folder)
    origin = Origin("info", [Path(model)], files) if Path(model).exists() else Origin(f"info {model}")
    claimed = claim(origin, json)

    import torch

    from rtaformer.modeling.checkpoint import load_trained_parts
    from rtaformer.modeling.network import Network
    from rtaformer.viz.tables import Table

    config = recipe.model if recipe else read_config(folder)
    if not recipe and not is_export(folder):
        load_trained_parts(folder)  # to refuse one whose weights do not match
    with torch.device("meta"):
        network = Network(config)
    parts = {name: sum(value.numel() for value in part.parameters()) for name, part in network.named_children()}
    parts = {name: count for name, count in parts.items() if count}
    total, own = sum(parts.values()), sum(value.numel() for value in network.own_parameters().values())
    rows = [
        [name.replace("_", " "), f"{count:,}"]
        for name, count in (parts | {"all": total, "of which trained": own}).items()
    ]
    note = (
        f"For {config.task}. {config.backbone.id} at {' × '.join(map(str, config.picture.size))}, "
        f"a frame every {config.interval:g} s. "
        f"{len(config.vocabulary.objects)} objects and {len(config.vocabulary.predicates)} predicates."
    )
    show(Table(f"{model}: {total / 1e6:.1f} M parameters", ["Part", "Parameters"], rows, note))
    write_results(
        claimed,
        {"parameters": total, "trained_parameters": own, "parts": parts, "config": config.model_dump(mode="json")},
    )


def export(
    model: Annotated[str, typer.Argument(metavar="M", help="A model.")],
    out: Annotated[Path, typer.Option(help="A new folder.")],
    objects: Objects = None,
) -> None:
    """Export a model to ONNX, as parse.onnx, refine.onnx and, if it has a detector, detect.onnx."""
    from rtaformer.export.exporter import export
    from rtaformer.modeling.checkpoint import load_model

    export(load_model(model, names(objects)), out)
    typer.echo(f"Wrote {out}. Use it with --model {out}, or with ONNX Runtime alone.")


def benchmark(
    model: Annotated[
        str, typer.Option(help="A model, or a preset, which is timed with untrained weights.")
    ] = "starter",
    json: Json = None,
    video: Annotated[
        Path | None, typer.Option(help="Time this video, or a folder's one after another, not a simulated clip.")
    ] = None,
    frames: Annotated[int, typer.Option(min=12, help="How many key frames to simulate.")] = 40,
    device: Device = None,
    eager: Eager = False,
    compile: Annotated[bool, typer.Option("--compile", help="Time PyTorch with torch.compile.")] = False,
) -> None:
    """Time a model, stage by stage, beside two baselines."""
    from rtaformer.experiments.benchmark import benchmark, benchmark_tables
    from rtaformer.io.outputs.claims import Origin, claim

    claimed = claim(Origin(f"benchmark {model}", [video] if video else []), json)
    results = benchmark(model, video, frames, device, eager, compile)
    show(*benchmark_tables(results))
    write_results(claimed, results)
