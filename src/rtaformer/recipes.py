"""Turns a preset's name or a YAML file, and `key=value` overrides, into a `Recipe`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from rtaformer.config import Recipe, TrainConfig
from rtaformer.errors import InputError, located, suggest
from rtaformer.files import read_settings

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}

Tree = dict[str, Any]


def load_recipe(name: str, overrides: Sequence[str] = (), changes: Tree | None = None) -> Recipe:
    """Later wins: the defaults, the preset or file, `changes`, the overrides."""
    # A phase that sets one key keeps that phase's defaults for the others.
    tree = merge({"train": TrainConfig().model_dump()}, _read(name, Path(), ()))
    tree = merge(tree, changes or {})
    for override in overrides:
        with located(f"--set {override}"):
            tree = merge(tree, _parse_override(override))
    with located(f"{name} with --set" if overrides else name):
        return Recipe.from_data(tree)


def _read(name: str, folder: Path, seen: tuple[Path, ...]) -> Tree:
    path = PRESETS.get(name, folder / name)
    if not path.is_file():
        raise InputError(f"{name} is neither a preset nor a file; {suggest(name, PRESETS)}")
    with located(path):
        if path.resolve() in seen:
            raise InputError("extends itself")
        tree = _parse_yaml(read_settings(path))
        if not isinstance(tree, dict):
            raise InputError("expected keys such as extends, model and train")
        parent = tree.pop("extends", None)
        return merge(_read(str(parent), path.parent, (*seen, path.resolve())), tree) if parent else tree


def _parse_override(text: str) -> Tree:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError("expected key=value")
    tree = _parse_yaml(value)
    for part in reversed(key.strip().split(".")):
        tree = {part: tree}
    return tree


class _Loader(yaml.SafeLoader):
    """PyYAML lets a repeated key silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise InputError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{line}not valid YAML ({error.problem})") from None
    except yaml.YAMLError:
        raise InputError("not valid YAML (it holds control characters)") from None


def merge(base: Tree, change: Tree) -> Tree:
    merged = dict(base)
    for key, value in change.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both else value
    return merged
