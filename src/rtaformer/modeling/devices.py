"""Where a network runs, and in what precision."""

import torch

from rtaformer.core.errors import InputError


def choose_device(name: str | None = None) -> torch.device:
    """The named device or, with no name, CUDA if it is there and else the CPU. MPS has never been tested."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {name!r} cannot be used: {str(error).splitlines()[0]:.120}") from None


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    return has_bfloat16(device) if precision == "auto" else precision == "bfloat16"
