import errno
import json
import os
import runpy
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import random_frames, stirred, window
from test_stream import assert_same, noise

from rtaformer import InputError, Predictor
from rtaformer.core.postprocess import unpack
from rtaformer.core.preprocess import to_pixels
from rtaformer.core.window import Window, stacked
from rtaformer.export import exporter
from rtaformer.export.exporter import export
from rtaformer.io.inputs import read_frames
from rtaformer.io.model_store import BUNDLED, PARSE
from rtaformer.io.recipes import PRESETS, load_recipe
from rtaformer.modeling.checkpoint import save_model
from rtaformer.modeling.engine import TorchEngine
from rtaformer.modeling.network import Network
from rtaformer.modeling.pairs.detected import DetectedSource
from rtaformer.modeling.tensors import Queries
from rtaformer.runtime import loading, onnx_cache
from rtaformer.runtime.engines import OnnxEngine

EXAMPLE = Path(__file__).parents[1] / "examples" / "onnx_runtime.py"
TEMPORAL = {
    "null"
    if temporal is None
    else temporal.model_copy(update={"feedforward": 32, "keep": (0.5,)}).model_dump_json(): name
    for name in PRESETS
    for temporal in [load_recipe(name).model.temporal]
}


def assert_close(exported, eager):
    """Logits are compared as probabilities: one that is far below zero has only four good digits."""
    sides = [{name: torch.from_numpy(side[name]) for name in eager} for side in (exported, eager)]
    for side in sides:
        side["object_logits"] = side["object_logits"].log_softmax(-1)
        side |= {name: value.sigmoid() for name, value in side.items() if name.endswith("logits")}
    torch.testing.assert_close(*sides, atol=1e-3, rtol=0)


def assert_engines_agree(exported, eager, batches):
    for pixels in batches:
        inputs = {"pixels": pixels.numpy(), "aspect": np.full(len(pixels), 1.5, np.float32)}
        queries, last = eager.parse(inputs), len(pixels) - 1
        assert_close(unpack(exported.parse(inputs), eager.config), unpack(queries, eager.config))
        windows = stacked([Window.gather([key, 0, last], queries.__getitem__) for key in range(last + 1)], np.stack)
        assert_close(exported.refine(*windows), eager.refine(*windows))


@pytest.fixture(scope="module")
def tiny_export(tiny_network, tmp_path_factory):
    network, folder = stirred(tiny_network("model.temporal=null")), tmp_path_factory.mktemp("exports") / "tiny"
    export(network, folder)
    return network, folder


def test_an_export_names_no_file_of_this_machine(tiny_export):
    assert b".py" not in (tiny_export[1] / PARSE).read_bytes()


def test_a_tiny_guard_against_dividing_by_zero_is_exported_too(tmp_path):
    class Share(torch.nn.Module):
        def forward(self, x):
            return x / (x.sum() + 1e-9)

    exporter._write(Share().eval(), {"x": torch.ones(1, 3)}, ["y"], tmp_path / "share.onnx", {}, False)
    (shares,) = onnxruntime.InferenceSession(tmp_path / "share.onnx").run(None, {"x": np.zeros((1, 3), np.float32)})
    assert shares.tolist() == [[0, 0, 0]]


def test_a_model_that_branches_on_a_value_is_refused_and_leaves_nothing(tiny_network, tmp_path, monkeypatch):
    network = tiny_network()
    grid = network.backbone.grid
    monkeypatch.setattr(network.backbone, "grid", lambda pixels: grid(pixels if pixels.any() else pixels + 1))
    with pytest.raises(InputError, match="PyTorch cannot export this model"):
        export(network, tmp_path / "onnx")
    assert not (tmp_path / "onnx").exists()


@pytest.mark.parametrize("temporal", TEMPORAL, ids=TEMPORAL.values())
def test_every_presets_design_exports_equal_to_eager_on_two_shapes(
    tiny_network, tiny_export, tmp_path, temporal, monkeypatch
):
    """They differ only in `refine`, so they share one `parse`."""
    source, folder = tiny_export
    network, write = stirred(tiny_network(f"model.temporal={temporal}")), exporter._write
    network.load_own({name: value for name, value in source.own_parameters().items() if "temporal." not in name})

    def write_refine(module, inputs, outputs, path, *more):
        return shutil.copy(folder / PARSE, path) if path.name == PARSE else write(module, inputs, outputs, path, *more)

    monkeypatch.setattr(exporter, "_write", write_refine)
    export(network, tmp_path / "onnx")
    batches = [torch.randint(256, shape, dtype=torch.uint8) for shape in ((3, 3, 42, 56), (1, 3, 84, 28))]
    assert_engines_agree(OnnxEngine(tmp_path / "onnx"), TorchEngine(network), batches)


def test_detected_pairs_export_equal_to_eager_on_two_shapes(cli, clip, tmp_path):
    save_model(stirred(Network(load_recipe("starter-detr").model)), tmp_path / "model", "")
    assert cli("export", "model", "--out", "onnx").status == 0
    picture = next(read_frames(clip)).picture()
    batches = [torch.tensor(np.array([picture.resize(size)])).permute(0, 3, 1, 2) for size in ((320, 240), (200, 330))]
    assert_engines_agree(OnnxEngine(tmp_path / "onnx"), Predictor.load("model", "cpu", eager=True).engine, batches)


def test_an_export_serves_predict_and_the_documented_example(cli, clip, sim_export, tmp_path):
    shutil.copytree(sim_export, "onnx")
    eager = Predictor.load("sim", "cpu", eager=True)
    expected = list(eager.predict(clip, threshold=0))
    for model in ("onnx", "sim"):
        for exported, graph in zip(Predictor.load(model, "cpu").predict(clip, threshold=0), expected, strict=True):
            assert_same(exported, graph, 1e-3)

    frames = np.array(
        [
            to_pixels(frame.picture(), eager.config)["pixels"][0].transpose(1, 2, 0)
            for frame in list(read_frames(clip))[::10]
        ]
    )
    for result, graph in zip(
        runpy.run_path(EXAMPLE)["predict"](tmp_path / "onnx", frames, 4 / 3), expected, strict=True
    ):
        np.testing.assert_allclose(result["predicates"], graph.predicates, atol=1e-3)
    frames.tofile("frames.rgb")
    run = subprocess.run(
        [sys.executable, "-X", "importtime", EXAMPLE, "onnx", "frames.rgb", "224", "168"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(run.stdout.splitlines()) == sum((graph.scores >= 0.5).sum() for graph in expected)
    assert not {row.split("|")[-1].strip() for row in run.stderr.splitlines()} & {"torch", "rtaformer", "PIL"}

    assert "is not an empty folder" in cli("export", "sim", "--out", "onnx").err
    (tmp_path / "onnx/refine.onnx").write_text("spoilt")
    with pytest.raises(InputError, match=r"refine\.onnx: missing, damaged"):
        Predictor.load("onnx")


@pytest.fixture
def prepared(sim_export, tmp_path, monkeypatch):
    """A model whose every preparation is counted, and is a copy of one small export."""
    made, model = [], shutil.copytree(BUNDLED["sim"], tmp_path / "model")
    monkeypatch.setenv("RTAFORMER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loading, "_export", lambda _, __, out: made.append(shutil.copytree(sim_export, out)))

    def load():
        assert Predictor.load(model, "cpu").engine.name == "ONNX Runtime, float32"
        return len(made)

    return load


def test_a_model_is_prepared_once_and_again_when_it_changes(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_cache, "KEPT", 1)
    assert [prepared(), prepared()] == [1, 1]
    config = tmp_path / "model/config.json"
    config.write_text(config.read_text().replace('"interval": 1.0', '"interval": 2.0'))
    assert prepared() == 2
    assert len(list((tmp_path / "cache/prepared").glob("[!.]*"))) == 1


def test_a_damaged_entry_is_made_anew_and_a_killed_preparation_is_cleared(prepared, tmp_path):
    prepared()
    for count, name in enumerate(("parse.onnx", "refine.onnx", "parse.data", "config.json"), 2):
        (path,) = tmp_path.glob(f"cache/prepared/*/{name}")
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        assert prepared() == count
    (left := tmp_path / "cache/prepared/.rtaformer-0.part/new").mkdir(parents=True)
    assert prepared() == 5 and not left.parent.exists()


def test_a_good_entry_in_a_read_only_cache_is_used(prepared, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    prepared()
    for name in ("open", "mkdir", "utime"):  # Modes do not stop root.
        monkeypatch.setattr(os, name, refuse)
    assert prepared() == 1


def test_a_cache_that_cannot_be_written_only_costs_speed(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RTAFORMER_CACHE", str(tmp_path / "file"))
    assert isinstance(Predictor.load("sim", "cpu").engine, TorchEngine)


def test_frames_in_batches_equal_frames_one_by_one(tiny_network, clip):
    network = stirred(tiny_network())
    one, five = (list(Predictor(TorchEngine(network, batch=batch)).predict(clip, threshold=0)) for batch in (1, 5))
    for first, second in zip(one, five, strict=True):
        assert_same(first, second)


def test_bfloat16_keeps_queries_and_scores_in_float32(tiny_network):
    network = stirred(tiny_network())
    inputs = {"pixels": noise(2)[:, :28, :42].transpose(0, 3, 1, 2), "aspect": np.ones(2, np.float32)}
    packed = (TorchEngine(network, bfloat16=bfloat16).parse(inputs) for bfloat16 in (False, True))
    full, halved = (Queries.unpack(torch.from_numpy(one), network.config).items() for one in packed)
    torch.testing.assert_close(halved, full, atol=0.1, rtol=0)
    for name in ("relation", "object_logits", "predicate_logits", "object_boxes"):
        assert not torch.equal(halved[name], full[name]) and not torch.equal(
            halved[name], halved[name].bfloat16().float()
        )


def test_parse_and_refine_never_wait_for_the_device(tiny_network, monkeypatch):
    """A meta tensor has no values, so whatever would read one on the host raises."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It knows no meta device.
    network = tiny_network("model.temporal={align: true, change_head: true, track: true}").to("meta")
    queries = network.parse(*(tensor.to("meta") for tensor in random_frames(3, 3, 42, 56)))
    assert network.refine(*window([1, 0, 2], queries)).predicate_logits.shape == (1, 8, 26)


def test_parse_and_refine_compile_without_a_break(tiny_network):
    network = stirred(tiny_network("model.temporal={align: true, change_head: true, track: true}"))
    frames = random_frames(3, 3, 42, 56)
    with torch.no_grad():
        for step, given in ((network.parse, frames), (network.refine, window([1, 0, 2], network.parse(*frames)))):
            eager = step(*given).items()
            torch.testing.assert_close(torch.compile(step, backend="eager", fullgraph=True)(*given).items(), eager)


def test_the_exported_pointer_ranks_people_however_unlikely_they_all_are(tmp_path):
    """The log of a sigmoid that rounds to 0 would tie them all, and give the quantiser an infinite range."""

    class Pointer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.source = DetectedSource(load_recipe("starter-detr").model)
            self.source.prior.out[1].bias.data[-1] = -40
            self.source.prior.out[1].weight.data[-1] *= 20
            self.source.detector.box[-1].weight.data *= 30  # so that the people differ

        def forward(self, pair):
            return self.source.pair_up(pair, torch.ones(len(pair)))[1]

    pointer, pair = Pointer().eval(), torch.randn(1, 30, 256)
    exporter._write(pointer, {"pair": pair}, ["subjects"], tmp_path / "pointer.onnx", {}, False)
    (subjects,) = onnxruntime.InferenceSession(tmp_path / "pointer.onnx").run(None, {"pair": pair.numpy()})
    assert subjects.tolist() == pointer(pair).tolist()


def test_the_benchmark_reports_every_stage_and_equal_outputs(cli, tiny_model, clip, tmp_path, monkeypatch):
    monkeypatch.setattr("rtaformer.experiments.benchmark.RESNET_INPUT", (1, 3, 32, 32))
    assert cli("benchmark", "--model", tiny_model, "--video", clip, "--json", "speed.json").status == 0
    results = json.loads((tmp_path / "speed.json").read_text())
    assert set(*results["stages_ms"].values()) == {
        "decode",
        "resize",
        "parse",
        "backbone",
        "encoder",
        "decoders",
        "temporal",
        "output",
    }
    assert results["recomputing_difference"] < 1e-5 and 0 < results["gflops"] < 0.1
