"""The starters' backbones in 8-bit integers."""

import numpy as np
import onnx
import pytest
import torch
from helpers import stirred
from test_proposed import SIZE, scene, sees_colours

from rtaformer.core.frontend import model_inputs
from rtaformer.core.postprocess import softmax, unpack
from rtaformer.export.quantise import calibration_pixels, even_channels, export_for_cpu
from rtaformer.io.model_store import PARSE
from rtaformer.io.recipes import load_recipe
from rtaformer.modeling.checkpoint import load_model, save_model
from rtaformer.modeling.engine import TorchEngine
from rtaformer.modeling.network import Network
from rtaformer.modeling.pretrained import load_pretrained
from rtaformer.modeling.transfer import embed_names
from rtaformer.runtime.engines import OnnxEngine


@pytest.fixture(params=["siglip", "dinov2"])
def network(request, tiny_siglip, tiny_recipe):
    source, side = (tiny_siglip, 224) if request.param == "siglip" else (load_recipe(tiny_recipe).model.backbone.id, 56)
    settings = [
        f"model.backbone={{kind: {request.param}, id: {source}, width: 64, depth: 1}}",
        f"model.text_encoder={{id: {tiny_siglip}, width: 64}}",
        f"model={{picture: {{size: [{side}, {side}]}}, spatial: {{width: 32, queries: 48}}, detector: {{people: 3}}}}",
    ]
    embed_names(made := load_pretrained(Network(load_recipe("starter", settings).model)))
    return stirred(made).eval()


def test_evening_channels_changes_weights_and_no_token(network):
    pixels = torch.from_numpy(calibration_pixels(network.config.picture.size))
    before, weights = network.backbone.grid(pixels), torch.nn.utils.parameters_to_vector(network.backbone.parameters())
    even_channels(network.backbone, pixels)
    torch.testing.assert_close(network.backbone.grid(pixels), before, atol=1e-4, rtol=0)
    assert not torch.allclose(weights, torch.nn.utils.parameters_to_vector(network.backbone.parameters()))


def test_all_six_layers_go_to_integers_and_stay_near_float_even_with_an_empty_box(network, tmp_path):
    save_model(network, tmp_path / "model", "")
    export_for_cpu(tmp_path / "model", (), tmp_path / "int8")
    nodes = onnx.load(tmp_path / "int8" / PARSE).graph.node
    assert sum(node.op_type == "MatMulInteger" and ".encoder." in node.name for node in nodes) == 6
    inputs = model_inputs(scene(), SIZE, network.config, sees_colours)[0]
    inputs["boxes"][0, 0, 5, 2:] = 0
    engines = OnnxEngine(tmp_path / "int8"), TorchEngine(load_model(tmp_path / "model"))
    rounded, exact = (unpack(engine.parse(inputs)[0], network.config) for engine in engines)
    np.testing.assert_allclose(rounded["relation"], exact["relation"], atol=0.2)
    np.testing.assert_allclose(*(softmax(side["object_logits"]).sum(0) for side in (rounded, exact)), atol=0.1)
