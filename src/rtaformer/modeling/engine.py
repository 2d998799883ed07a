"""A network's two steps on plain tensors, as an export has them, and the engine that runs those in PyTorch."""

from functools import cached_property

import torch
from torch import Tensor

from rtaformer.core.postprocess import Packed
from rtaformer.core.preprocess import Arrays
from rtaformer.modeling.detector import WholeDetr
from rtaformer.modeling.devices import has_bfloat16
from rtaformer.modeling.network import Network
from rtaformer.modeling.pretrained import load_detr
from rtaformer.modeling.tensors import GivenPairs, Queries, Refined

GPU_BATCH, GPU_STREAMS = 32, 4


def parse_packed(network: Network, pixels: Tensor, aspect: Tensor, **given: Tensor) -> Tensor:
    return network.parse(pixels, aspect, GivenPairs(**given) if given else None).pack(network.config)


def refine_packed(network: Network, current: Tensor, before: Tensor) -> Refined:
    return network.refine(Queries.unpack(current, network.config), Queries.unpack(before, network.config))


class TorchEngine:
    """On CUDA it takes frames in batches and parses them in bfloat16. Refining is always in float32."""

    def __init__(
        self, network: Network, *, batch: int | None = None, bfloat16: bool | None = None, compile: bool = False
    ) -> None:
        self.network, self.config, self._device = network, network.config, network.device
        network.eval()
        self.device, kind = str(network.device), network.device.type
        self.batch = batch or (GPU_BATCH if kind == "cuda" else 1)
        self.streams = GPU_STREAMS if kind == "cuda" and not compile else 1
        self.bfloat16 = has_bfloat16(self._device) if bfloat16 is None else bfloat16
        self.name = f"PyTorch, {kind}, {'bfloat16' if self.bfloat16 else 'float32'}" + ", compiled" * compile
        if compile:
            network.compile_parts()

    @torch.inference_mode()
    def detect(self, inputs: Arrays) -> Arrays:
        probabilities, boxes = self._detr(self._send(inputs["pixels"]))
        return {"probabilities": probabilities.cpu().numpy(), "boxes": boxes.cpu().numpy()}

    @cached_property
    def _detr(self) -> WholeDetr:
        assert self.config.detector
        return load_detr(self.config.detector).to(self._device)

    @torch.inference_mode()
    def parse(self, inputs: Arrays) -> Packed:
        tensors = {name: self._send(value) for name, value in inputs.items()}
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self.bfloat16):
            return parse_packed(self.network, **tensors).cpu().numpy()

    @torch.inference_mode()
    def refine(self, current: Packed, before: Packed) -> Arrays:
        return refine_packed(self.network, self._send(current), self._send(before)).arrays()

    def _send(self, array: Packed) -> Tensor:
        tensor, pinned = torch.from_numpy(array), self._device.type == "cuda"
        return (tensor.pin_memory() if pinned else tensor).to(self._device, non_blocking=pinned)
