"""`train` and `ablate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rtaformer.cli.common import Device, show
from rtaformer.core.protocols import Task

if TYPE_CHECKING:
    from rtaformer.core.config import Recipe

RecipeName = Annotated[
    str, typer.Argument(metavar="PRESET|CONFIG.yaml", help="A preset, or a YAML file that may extend one.")
]
Steps = Annotated[int | None, typer.Option(min=0, help="Steps in each phase.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as train.seed=1.")
]
Cache = Annotated[
    Path | None, typer.Option(help="Keep decoded frames and cached features here, for other runs to share.")
]


def train(
    recipe: RecipeName,
    data: Annotated[list[Path], typer.Option(help="A data set's folder. Give it again to add another.")],
    out: Annotated[Path, typer.Option(help="The run's folder. The same command again resumes it.")],
    task: Annotated[
        Task | None, typer.Option(help="What to train it for. By default, the recipe's task: sgdet in every preset.")
    ] = None,
    steps: Steps = None,
    save_every: Annotated[int, typer.Option(min=1, help="Steps between checkpoints.")] = 500,
    overrides: Overrides = None,
    start: Annotated[
        str | None, typer.Option("--from", help="Fine-tune this model: take its layout and its weights.")
    ] = None,
    cache: Cache = None,
    device: Device = None,
) -> None:
    """Train both phases, and leave the finished model in RUN/model."""
    resolved = _recipe(recipe, steps, overrides, start, task, out)

    from rtaformer.training.trainer import train
    from rtaformer.viz.tables import changes_table

    def report(changes: dict[str, Any]) -> None:
        show(changes_table(changes))

    model = train(resolved, data, out, save_every=save_every, cache=cache, device=device, on_changes=report)
    typer.echo(f"The model is in {model}")


def ablate(
    recipe: RecipeName,
    data: Annotated[Path, typer.Option(help="A data set with train, val and test.")],
    out: Annotated[Path, typer.Option(help="The folder for the runs and results. The same command again resumes.")],
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds to train each row with.")] = 3,
    rows: Annotated[
        list[str] | None, typer.Option("--row", help="Run only this row. Give it again to add another.")
    ] = None,
    steps: Steps = None,
    overrides: Overrides = None,
    cache: Cache = None,
    device: Device = None,
) -> None:
    """Train and score the paper's ablations, two controls and our own designs; write a table and a plot."""
    base = _recipe(recipe, steps, overrides)

    from rtaformer.experiments.ablation import ablate, origin
    from rtaformer.experiments.ablation_tables import ablation_tables, write_ablation
    from rtaformer.io.outputs.claims import claim_numbered

    results = ablate(base, data, out, rows or [], range(seeds), cache, device)
    name, claimed = claim_numbered(origin(data), out, "ablations", [".md", ".svg"])
    with claimed.writing() as drafts:
        write_ablation(results, *drafts.values())
    show(*ablation_tables(results))
    typer.echo(f"Wrote {out / name}.md and {out / name}.svg")


def _recipe(
    name: str,
    steps: int | None,
    overrides: list[str] | None,
    start: str | None = None,
    task: Task | None = None,
    run: Path | None = None,
) -> "Recipe":
    from rtaformer.io.migrations import former_presets
    from rtaformer.io.recipes import load_recipe, merge

    changes: dict[str, Any] = (
        {} if steps is None else {"train": {"spatial": {"steps": steps}, "temporal": {"steps": steps}}}
    )
    if task:
        changes["model"] = {"task": task}
    layout, former = None, former_presets(run) if run else {}
    if start:
        from rtaformer.io.model_store import find_model, read_config

        model = read_config(find_model(former[start].preset if start in former else start))
        # Labels' times say how far apart a temporal module's frames were. Smoothing has no use for them.
        layout = model.model_dump(
            exclude={"vocabulary", "names_subjects", "adapter", *["interval"] * (not model.smoothing)}
        )
        changes = merge(changes, {"train": {"start": start}})
    return load_recipe(name, overrides or [], changes, layout, former)
