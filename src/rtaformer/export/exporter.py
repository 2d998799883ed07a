"""Exports a network to ONNX, as `parse.onnx` and `refine.onnx`."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from rtaformer.core.frontend import example_inputs
from rtaformer.core.preprocess import batched
from rtaformer.io.model_store import DETECT, PARSE, REFINE, write_config
from rtaformer.io.outputs.claims import new_folder
from rtaformer.modeling.detector import WholeDetr
from rtaformer.modeling.engine import parse_packed, refine_packed
from rtaformer.modeling.network import Network
from rtaformer.modeling.pretrained import load_detr
from rtaformer.modeling.tensors import best_objects, predicate_probabilities

Axes = dict[str, dict[int, str]]

OPSET = 18
ANY_SIZE: Axes = {"pixels": {2: "height", 3: "width"}}


class _Parse(nn.Module):
    def __init__(self, network: Network, names: Sequence[str] = ()) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *inputs: Tensor) -> Tensor:
        named = dict(zip(self.names, inputs, strict=True))
        # The exporter drops an input that a model does not use; every model should be called the same way.
        return parse_packed(self.network, **named) + 0 * named["aspect"][:, None, None]


class _Refine(_Parse):
    def outputs(self, current: Tensor, before: Tensor) -> dict[str, Tensor]:
        """With probabilities too, for those who run an export without this package."""
        refined = refine_packed(self.network, current, before)
        scores, objects = best_objects(refined.object_logits)
        predicates = predicate_probabilities(refined.predicate_logits, self.network.config.vocabulary)
        return {"scores": scores, "objects": objects, "predicates": predicates, **refined.items()}

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        return tuple(self.outputs(*inputs).values())


def export(network: Network, out: Path) -> None:
    """Write a new folder that `Predictor.load` reads, and ONNX Runtime alone can run."""
    with new_folder(out) as folder:
        write_network(network, folder)
        if network.config.detector:
            write_detector(load_detr(network.config.detector), folder)


@torch.no_grad()
def write_network(network: Network, folder: Path) -> None:
    frames = {name: torch.from_numpy(value) for name, value in batched([example_inputs(network.config)] * 2).items()}
    parse, refine = _Parse(network, list(frames)).eval(), _Refine(network).eval()
    queries = parse(*frames.values())[:, None].expand(-1, 3, -1, -1)
    window = {"current": queries.clone(), "before": queries.clone()}
    people = {name: {1: "people"} for name in frames if name != "aspect"}
    _write(parse, frames, ["queries"], folder / PARSE, people if network.config.detector else ANY_SIZE)
    _write(refine, window, list(refine.outputs(*window.values())), folder / REFINE)
    write_config(folder, network.config)


@torch.no_grad()
def write_detector(detr: WholeDetr, folder: Path) -> None:
    pixels = {"pixels": torch.zeros(2, 3, 112, 140, dtype=torch.uint8)}
    _write(detr, pixels, ["probabilities", "boxes"], folder / DETECT, ANY_SIZE)


def _write(
    module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], path: Path, free: Axes | None = None
) -> None:
    """The batch may have any size, and so may the `free` axes."""
    axes = {name: {0: "batch"} | (free or {}).get(name, {}) for name in (*inputs, *outputs)}
    # The tracing exporter takes a tenth of the time of the dynamo one, and a first `predict` waits for this.
    # Its warnings are about itself and about sizes that the configuration fixes.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
