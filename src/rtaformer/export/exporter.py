"""Exports a network to ONNX, as `parse.onnx` and `refine.onnx`."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from rtaformer.core.preprocess import no_pairs
from rtaformer.io.model_store import PARSE, REFINE, write_config
from rtaformer.io.outputs.claims import new_folder
from rtaformer.modeling.engine import parse_packed, refine_packed
from rtaformer.modeling.network import Network
from rtaformer.modeling.tensors import best_objects, predicate_probabilities

OPSET = 18


class _Parse(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor, aspect: Tensor, *given: Tensor) -> Tensor:
        # The exporter drops an input that a model does not use; every model should be called the same way.
        return parse_packed(self.network, pixels, aspect, *given) + 0 * aspect[:, None, None]


class _Refine(_Parse):
    def outputs(self, current: Tensor, before: Tensor) -> dict[str, Tensor]:
        """With probabilities too, for those who run an export without this package."""
        refined = refine_packed(self.network, current, before)
        scores, objects = best_objects(refined.object_logits)
        predicates = predicate_probabilities(refined.predicate_logits, self.network.config.vocabulary)
        return {"scores": scores, "objects": objects, "predicates": predicates, **refined.items()}

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        return tuple(self.outputs(*inputs).values())


@torch.no_grad()
def export(network: Network, out: Path) -> None:
    """Write a new folder that `Predictor.load` reads, and ONNX Runtime alone can run."""
    parse, refine = _Parse(network).eval(), _Refine(network).eval()
    frames = {"pixels": torch.zeros(2, 3, 112, 140, dtype=torch.uint8), "aspect": torch.ones(2)}
    frames |= {name: torch.from_numpy(value) for name, value in no_pairs(network.config, 2).items()}
    queries = parse(*frames.values())[:, None].expand(-1, 3, -1, -1)
    window = {"current": queries.clone(), "before": queries.clone()}
    with new_folder(out) as folder:
        _write(parse, frames, ["queries"], folder / PARSE)
        _write(refine, window, list(refine.outputs(*window.values())), folder / REFINE)
        write_config(folder, network.config)


def _write(module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], path: Path) -> None:
    axes = {
        name: {0: "batch"} | ({2: "height", 3: "width"} if name == "pixels" else {}) for name in (*inputs, *outputs)
    }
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
