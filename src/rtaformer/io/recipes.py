"""Turns a preset's name or a YAML file, and `key=value` overrides, into a `Recipe`."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from rtaformer.core.config import Recipe, TrainConfig
from rtaformer.core.errors import InputError, located, suggest
from rtaformer.io.files import read_settings
from rtaformer.io.migrations import Former
from rtaformer.io.plugins import check_plugins
from rtaformer.io.settings_yaml import parse_yaml

PRESETS = {path.stem: path for path in sorted(Path(__file__).parents[1].glob("presets/*.yaml"))}


Tree = dict[str, Any]


def load_recipe(
    name: str,
    overrides: Sequence[str] = (),
    changes: Tree | None = None,
    layout: Tree | None = None,
    former: Mapping[str, Former] | None = None,
) -> Recipe:
    """Later wins: the defaults, the presets, a model's `layout`, the user's files, `changes`, the overrides."""
    # A phase that sets one key keeps that phase's defaults for the others.
    tree, files = {"train": TrainConfig().model_dump()}, _read(name, Path(), (), former or {})
    presets, own = ([part for path, part in files if (path in PRESETS.values()) == ours] for ours in (True, False))
    if layout and layout["detector"]:
        presets = [part for _, part in _read("starter-tuning", Path(), (), {})]
    tree = reduce(merge, [*presets, {"model": layout} if layout else {}, *own, changes or {}], tree)
    for override in overrides:
        with located(f"--set {override}"):
            tree = merge(tree, _parse_override(override))
    with located(f"{name} with --set" if overrides else name):
        recipe = Recipe.from_data(tree)
        check_plugins(recipe.model)
    return recipe


def _read(name: str, folder: Path, seen: tuple[Path, ...], former: Mapping[str, Former]) -> list[tuple[Path, Tree]]:
    """The files that it extends, and then itself."""
    meant = former.get(name, Former(name, {}))
    path = PRESETS.get(meant.preset, folder / name)
    if not path.is_file():
        raise InputError(f"{name} is neither a preset nor a file; {suggest(name, PRESETS)}")
    with located(path):
        if path.resolve() in seen:
            raise InputError("extends itself")
        tree = parse_yaml(read_settings(path), Recipe.sections())
        if not isinstance(tree, dict):
            raise InputError("expected keys such as extends, model and train")
        parent, tree = tree.pop("extends", None), merge(tree, meant.changes)
        return [*(_read(str(parent), path.parent, (*seen, path.resolve()), former) if parent else ()), (path, tree)]


def _parse_override(text: str) -> Tree:
    key, equals, value = text.partition("=")
    if not equals or not value.strip():
        raise InputError("expected key=value; the value null removes a part")
    tree = parse_yaml(value, Recipe.sections())
    for part in reversed(key.strip().split(".")):
        tree = {part: tree}
    return tree


def merge(base: Tree, change: Tree) -> Tree:
    merged = dict(base)
    for key, value in change.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both else value
    return merged
