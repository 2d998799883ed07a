"""`starter-fast`, whose student stands in for SigLIP."""

from pathlib import Path

import torch
from helpers import line, true_pair, write
from test_proposed import CUP, PERSON, SIZE, scene, sees_colours

from rtaformer.io.model_store import find_model
from rtaformer.modeling.checkpoint import load_trained_parts
from rtaformer.modeling.engine import TorchEngine


def test_fine_tuning_starter_fast_keeps_its_student_and_labels_cannot_train_one(cli, monkeypatch):
    monkeypatch.setattr(TorchEngine, "detect", lambda _, inputs: sees_colours(inputs))
    write(Path("data/train.jsonl"), [line(true_pair(box=CUP, person=PERSON), source="one.png", size=SIZE)])
    scene().save("data/one.png")
    assert cli("train", "starter", "--from", "starter-fast", "--data", "data", "--out", "run", "--steps", 2).status == 0
    before, after = (load_trained_parts(find_model(name)).pairs for name in ("starter-fast", "run"))
    torch.testing.assert_close(after.student.state_dict(), before.student.state_dict(), atol=0, rtol=0)
    assert after.adapter.objects.weight.any() and after.adapter.scenes.any()
    result = cli("train", "starter", "--data", "data", "--out", "other", "--set", "model.backbone.kind=dinov2")
    assert result.status == 1 and "give --from starter-fast" in result.err
