"""A network to and from a model folder: `config.json`, `model.safetensors` with what training made, and a card."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from rtaformer.core.errors import InputError, located
from rtaformer.io import hub
from rtaformer.io.files import check_format, write_bytes
from rtaformer.io.migrations import FORMAT, upgrade_weight_name
from rtaformer.io.model_store import find_model, is_export, read_config, write_config
from rtaformer.io.outputs.claims import new_folder
from rtaformer.modeling.network import Network
from rtaformer.modeling.pretrained import load_pretrained, mismatch
from rtaformer.modeling.transfer import with_vocabulary


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A file's tensors, under today's names, and its metadata."""
    with located(path):
        try:
            with safe_open(path, "pt") as file:
                tensors, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
        except SafetensorError as error:
            raise InputError(f"damaged, or not a safetensors file ({error})") from None
        stated = metadata.get("rtaformer_format", "1")
        version = check_format(int(stated) if stated.isdecimal() else stated, FORMAT)
    return {upgrade_weight_name(name, version): value for name, value in tensors.items()}, metadata


def write_tensors(path: Path, tensors: Mapping[str, Tensor], **metadata: str) -> None:
    stored = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    write_bytes(path, save(stored, {"rtaformer_format": str(FORMAT), **metadata}))


def load_trained_parts(folder: Path) -> Network:
    """A model without its pretrained weights. Refused unless its files agree with each other exactly."""
    if is_export(folder):
        raise InputError(f"{folder} is an export, which can only predict; name the model that it was made from")
    config, (weights, _) = read_config(folder), read_tensors(folder / hub.WEIGHTS)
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


def load_model(name: str | Path, objects: Sequence[str] = ()) -> Network:
    network = load_trained_parts(find_model(name))
    if objects:
        network = with_vocabulary(network, network.config.with_objects(objects))
    return load_pretrained(network).eval()


def save_model(network: Network, folder: Path, card: str, half: bool = False) -> None:
    """Write a new model folder, whole or not at all."""
    dtype = torch.float16 if half else torch.float32
    with new_folder(folder) as draft:
        write_config(draft, network.config)
        write_tensors(draft / hub.WEIGHTS, {name: value.to(dtype) for name, value in network.own_parameters().items()})
        write_bytes(draft / "README.md", card.encode())
