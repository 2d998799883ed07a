"""Exports a network to ONNX, as `parse.onnx` and `refine.onnx`."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript.optimizer import fold_constants, remove_unused_nodes
from torch import Tensor, nn

from rtaformer.core.errors import InputError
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

OPSET = 20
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
        try:
            write_network(network, folder)
        except torch.onnx.OnnxExporterError as error:  # As for a plug-in that branches on a tensor's value.
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise InputError(f"PyTorch cannot export this model: {cause}") from None
        if network.config.detector:
            write_detector(load_detr(network.config.detector), folder)


@torch.no_grad()
def write_network(network: Network, folder: Path, batches: bool = True) -> None:
    """Without `batches` it takes one frame at a time, and is quicker to make and to run."""
    example = batched([example_inputs(network.config)] * (1 + batches))
    frames = {name: torch.from_numpy(value) for name, value in example.items()}
    parse, refine = _Parse(network, list(frames)).eval(), _Refine(network).eval()
    queries = parse(*frames.values())[:, None].expand(-1, 3, -1, -1)
    window = {"current": queries.clone(), "before": queries.clone()}
    people = {name: {1: "people"} for name in frames if name != "aspect"}
    _write(parse, frames, ["queries"], folder / PARSE, people if network.config.detector else ANY_SIZE, batches)
    _write(refine, window, list(refine.outputs(*window.values())), folder / REFINE, {}, batches)
    write_config(folder, network.config)


@torch.no_grad()
def write_detector(detr: WholeDetr, folder: Path, batches: bool = True) -> None:
    pixels = {"pixels": torch.zeros(1 + batches, 3, 112, 140, dtype=torch.uint8)}
    _write(detr, pixels, ["probabilities", "boxes"], folder / DETECT, ANY_SIZE, batches)


def _write(
    module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], path: Path, free: Axes, batches: bool
) -> None:
    """The `free` axes may have any size."""
    axes = tuple(({0: "batch"} if batches else {}) | free.get(name, {}) for name in inputs)
    with quietly():
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=(axes,) if isinstance(module, _Parse) else axes,
            opset_version=OPSET,
            optimize=False,  # It takes a guard such as `+ 1e-9` for `+ 0` and drops it, and an empty box gives NaN.
            verbose=False,
        )
        assert program
        fold_constants(program.model)
    remove_unused_nodes(program.model)
    for node in program.model.graph:  # Each is named after the module that it came from.
        scope = node.metadata_props.get("namespace", "").split("/")[-2:][0].partition(":")[0]
        node.name = f"{scope}/{node.name}"
    ClearMetadataAndDocStringPass()(program.model)  # It holds stack traces, with this machine's paths.
    program.save(path)


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter and the quantiser advise on their own workings, which no user can act on."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
