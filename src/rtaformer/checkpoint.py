"""Model folders: `config.json`, `model.safetensors` with the trained weights alone, and a card."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from rtaformer import hub
from rtaformer.errors import InputError
from rtaformer.files import write_bytes
from rtaformer.folders import PARSE, find_model, read_config, write_config
from rtaformer.model.network import Network
from rtaformer.model.pretrained import borrow, mismatch
from rtaformer.outputs.claims import new_folder


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path}: damaged, or not a safetensors file ({error})") from None


def load_own_parts(folder: Path) -> Network:
    """A model without its borrowed weights. Refused unless its files agree with each other exactly."""
    if (folder / PARSE).exists():
        raise InputError(f"{folder} is an export, which can only predict; name the model that it was made from")
    config, weights = read_config(folder), read_tensors(folder / hub.WEIGHTS)
    with torch.device("meta"):
        wanted: dict[str, Tensor] = dict(Network(config).own_parameters())
    if fault := mismatch(wanted, weights):
        raise InputError(f"{folder}: {hub.WEIGHTS} does not match {hub.CONFIG}: {fault}")
    for name, value in weights.items():
        if not value.isfinite().all():
            raise InputError(f"{folder / hub.WEIGHTS}: {name} is not finite")
    network = Network(config)
    network.load_own(weights)
    return network


def load_model(name: str | Path) -> Network:
    return borrow(load_own_parts(find_model(name))).eval()


def save_model(network: Network, folder: Path, card: str, half: bool = False) -> None:
    """Write a new model folder, whole or not at all."""
    dtype = torch.float16 if half else torch.float32
    weights = {name: value.detach().to("cpu", dtype) for name, value in network.own_parameters().items()}
    with new_folder(folder) as draft:
        write_config(draft, network.config)
        write_bytes(draft / hub.WEIGHTS, save(weights))
        write_bytes(draft / "README.md", card.encode())
