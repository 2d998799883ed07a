"""STTran's and OED's outputs as prediction lines. Call one in that model's test loop, and write the lines to a file."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import torch
from torch import Tensor

from rtaformer import prediction_line
from rtaformer.core.vocabulary import ACTION_GENOME

CLASSES = ("background", "person", *ACTION_GENOME.objects)


def frame_of(key: str) -> tuple[str, int]:
    """From `001YG.mp4/000089.png`. Action Genome counts frames from 1, and label files from 0."""
    path = PurePosixPath(key)
    return path.parent.stem, int(path.stem) - 1


def sttran_lines(pred: dict[str, Tensor], keys: Sequence[str]) -> Iterator[str]:
    """A whole video's `pred` for SGDET, before STTran's evaluator has had it, and the key of each of its frames."""
    attention = pred["attention_distribution"].softmax(1)
    predicates = torch.cat([attention, pred["spatial_distribution"], pred["contacting_distribution"]], 1)
    for index, key in enumerate(keys):
        here = pred["im_idx"] == index
        people, things = pred["pair_idx"][here].T
        yield prediction_line(
            *frame_of(key),
            subject_boxes=pred["boxes"][people, 1:],
            object_boxes=pred["boxes"][things, 1:],
            objects=pred["pred_labels"][things],
            scores=pred["pred_scores"][people] * pred["pred_scores"][things],
            predicates=predicates[here],
            classes=CLASSES,
        )


def oed_line(outputs: dict[str, Tensor], row: int, key: str, size: tuple[int, int]) -> str:
    """One row of a batch's `outputs`, and the width and height of its picture before it was resized."""
    own = {name: outputs[name][row] for name in outputs if name.startswith("pred_")}
    scores, objects = own["pred_obj_logits"].softmax(-1)[:, 1:-1].max(-1)  # neither background nor "no object"
    families = own["pred_spatial_logits"].sigmoid(), own["pred_contacting_logits"].sigmoid()
    return prediction_line(
        *frame_of(key),
        subject_boxes=own["pred_sub_boxes"],
        object_boxes=own["pred_obj_boxes"],
        objects=objects,
        scores=scores,
        predicates=torch.cat([own["pred_attn_logits"][:, :3].softmax(-1), *families], -1),
        classes=CLASSES[1:],
        boxes="cxcywh",
        size=size,
    )
