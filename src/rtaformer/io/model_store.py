"""Finds a model folder, and reads and writes its `config.json`."""

import re
from pathlib import Path

from rtaformer.core.config import ModelConfig
from rtaformer.core.errors import InputError, located
from rtaformer.io import hub
from rtaformer.io.files import read_versioned, write_json
from rtaformer.io.migrations import FORMAT, upgrade_model
from rtaformer.io.plugins import check_plugins

DETECT, PARSE, REFINE = "detect.onnx", "parse.onnx", "refine.onnx"
BUNDLED = {path.parent.name: path.parent for path in Path(__file__).parents[1].glob(f"weights/*/{hub.CONFIG}")}


def find_model(name: str | Path) -> Path:
    """The folder of a bundled model, a model, run or export folder, or a Hugging Face id."""
    if isinstance(name, str) and name in BUNDLED:
        return BUNDLED[name]
    path = Path(name)
    if (path / "model").is_dir() and not (path / hub.CONFIG).exists():
        path /= "model"
    elif (path / "run.json").exists():
        raise InputError(f"the run {name} has not finished; give its train command again to resume it")
    if path.is_dir():
        return path if is_export(path) else hub.fetch(str(path))
    if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not path.parent.is_dir():
        return hub.fetch(name)
    raise InputError(
        f"no model {name}: expected {', '.join(BUNDLED)}, a model, run or export folder, or a Hugging Face id. "
        "A preset has no weights until it is trained"
    )


def is_export(folder: Path) -> bool:
    return (folder / PARSE).exists()


def model_files(name: str | Path) -> list[Path]:
    """Every name that has a meaning in its folder, be it there or not."""
    folder = find_model(name)
    return [folder / file for file in (hub.CONFIG, hub.WEIGHTS, DETECT, PARSE, REFINE)]


def read_config(folder: Path) -> ModelConfig:
    with located(folder / hub.CONFIG):
        version, model = read_versioned(folder / hub.CONFIG, FORMAT, "model")
        upgrade_model(model, version)
        config = ModelConfig.from_data(model)
        if not is_export(folder):
            check_plugins(config)
    return config


def write_config(folder: Path, config: ModelConfig) -> None:
    write_json(folder / hub.CONFIG, {"format": FORMAT, **config.model_dump(mode="json")})
