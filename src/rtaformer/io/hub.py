"""Finds a model's files in a folder or on the Hugging Face Hub. Only JSON and safetensors are fetched."""

import re
from collections.abc import Sequence
from pathlib import Path

from rtaformer.core.errors import InputError

CONFIG, WEIGHTS = "config.json", "model.safetensors"

REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-large": "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
}
"""The commits that the presets use. Models of format 1 name no revision and were trained on these, so keep them."""


def fetch(name: str, revision: str | None = None, files: Sequence[str] = (CONFIG, WEIGHTS)) -> Path:
    """The folder that holds these files of `name`, downloaded if need be."""
    if Path(name).is_dir():
        for file in files:
            if not Path(name, file).is_file():
                raise InputError(f"the folder {name} has no {file}")
        return Path(name)
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(name, file, revision=revision or REVISIONS.get(name)) for file in files]
    except Exception as error:  # The client raises its HTTP library's errors as well as its own.
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise InputError(
            f"{name} is not a folder here, and could not be downloaded from Hugging Face: {cause}"
        ) from None
    return Path(paths[0]).parent


def is_commit(revision: str | None) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40}", revision or ""))


def pin(name: str, revision: str | None) -> tuple[str, str | None]:
    """A name and a revision that will mean these weights from anywhere, and for good."""
    if Path(name).is_dir():
        return str(Path(name).resolve()), None
    revision = revision or REVISIONS.get(name)
    if is_commit(revision):
        return name, revision
    return name, fetch(name, revision, [CONFIG]).name  # The cache keeps a snapshot under its commit's hash.
