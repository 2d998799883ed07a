"""Finds a model's files in a folder or on the Hugging Face Hub. Only JSON and safetensors are fetched."""

from pathlib import Path

from huggingface_hub import hf_hub_download

from rtaformer.errors import InputError

CONFIG, WEIGHTS = "config.json", "model.safetensors"

# Trained weights fit one backbone exactly, so the presets' backbones never follow their branch.
_REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-large": "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
}


def fetch(name: str) -> Path:
    """The folder that holds the configuration and weights of `name`, downloaded if need be."""
    if Path(name).is_dir():
        for file in (CONFIG, WEIGHTS):
            if not Path(name, file).is_file():
                raise InputError(f"the folder {name} has no {file}")
        return Path(name)
    try:
        paths = [hf_hub_download(name, file, revision=_REVISIONS.get(name)) for file in (CONFIG, WEIGHTS)]
    except Exception as error:  # The client raises its HTTP library's errors as well as its own.
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise InputError(
            f"{name} is not a folder here, and could not be downloaded from Hugging Face: {cause}"
        ) from None
    return Path(paths[0]).parent
