"""Model folders: `config.json`, `model.safetensors` with the trained weights alone, and a card."""

import re
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from rtaformer import hub
from rtaformer.config import ModelConfig
from rtaformer.errors import InputError, located
from rtaformer.files import atomic, read_versioned, write_bytes, write_json
from rtaformer.model.network import Network
from rtaformer.model.pretrained import borrow, mismatch

FORMAT = 1
BUNDLED = {path.parent.name: path.parent for path in Path(__file__).with_name("models").glob(f"*/{hub.CONFIG}")}


def find_model(name: str | Path) -> Path:
    """The folder of a bundled model, a model or run folder, or a Hugging Face id."""
    if isinstance(name, str) and name in BUNDLED:
        return BUNDLED[name]
    path = Path(name)
    if (path / "model").is_dir() and not (path / hub.CONFIG).exists():
        path /= "model"
    elif (path / "run.json").exists():
        raise InputError(f"the run {name} has not finished; give its train command again to resume it")
    if path.is_dir():
        return hub.fetch(str(path))
    if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not path.parent.is_dir():
        return hub.fetch(name)
    raise InputError(
        f"no model {name}: expected {', '.join(BUNDLED)}, a model or run folder, or a Hugging Face id. "
        "A preset has no weights until it is trained"
    )


def read_config(folder: Path) -> ModelConfig:
    with located(folder / hub.CONFIG):
        return ModelConfig.from_data(read_versioned(folder / hub.CONFIG, FORMAT, "model"))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path}: damaged, or not a safetensors file ({error})") from None


def load_own_parts(folder: Path) -> Network:
    """A model without its borrowed weights. Refused unless its files agree with each other exactly."""
    config, weights = read_config(folder), read_tensors(folder / hub.WEIGHTS)
    with torch.device("meta"):
        wanted: dict[str, Tensor] = dict(Network(config).own_parameters())
    if fault := mismatch(wanted, weights):
        raise InputError(f"{folder}: {hub.WEIGHTS} does not match {hub.CONFIG}: {fault}")
    for name, value in weights.items():
        if not value.isfinite().all():
            raise InputError(f"{folder / hub.WEIGHTS}: {name} is not finite")
    network = Network(config)
    network.load_state_dict(weights, strict=False)
    return network


def load_model(name: str | Path) -> Network:
    return borrow(load_own_parts(find_model(name))).eval()


def save_model(network: Network, folder: Path, card: str, half: bool = False) -> None:
    """Write a new model folder, whole or not at all."""
    dtype = torch.float16 if half else torch.float32
    weights = {name: value.detach().to("cpu", dtype) for name, value in network.own_parameters().items()}
    with atomic(folder) as draft:
        write_json(draft / hub.CONFIG, {"format": FORMAT, **network.config.model_dump(mode="json")})
        write_bytes(draft / hub.WEIGHTS, save(weights))
        write_bytes(draft / "README.md", card.encode())
