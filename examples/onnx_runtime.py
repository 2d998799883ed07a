"""Scene graphs from an exported model, with ONNX Runtime and NumPy alone.

rtaformer export starter-detr --out exported
ffmpeg -i clip.mp4 -vf fps=2,scale=640:480 -pix_fmt rgb24 -f rawvideo frames.rgb
python examples/onnx_runtime.py exported frames.rgb 640 480
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime


def predict(folder: Path, frames: np.ndarray, aspect: float) -> Iterator[dict[str, np.ndarray]]:
    """`frames` [T, H, W, 3] are RGB bytes at the model's rate and size; `aspect` is the source's width over height."""
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    parse, refine = (onnxruntime.InferenceSession(folder / f"{step}.onnx") for step in ("parse", "refine"))
    shape = np.array([aspect], np.float32)
    queries = np.concatenate(
        [parse.run(None, {"pixels": frame.transpose(2, 0, 1)[None], "aspect": shape})[0] for frame in frames]
    )

    reach = config["temporal"] or {"past": 0, "future": 0}
    for key in range(len(frames)):
        near = [
            t for t in range(max(0, key - reach["past"]), min(len(frames), key + reach["future"] + 1)) if t != key
        ] or [key]
        window = np.array([key, near[0], near[-1]])
        before = np.maximum(window - 1, 0)
        values = refine.run(None, {"current": queries[window][None], "before": queries[before][None]})
        yield {output.name: value[0] for output, value in zip(refine.get_outputs(), values, strict=True)}


def main(folder: str, raw: str, width: str, height: str) -> None:
    frames = np.fromfile(raw, np.uint8).reshape(-1, int(height), int(width), 3)
    vocabulary = json.loads(Path(folder, "config.json").read_text(encoding="utf-8"))["vocabulary"]
    for index, result in enumerate(predict(Path(folder), frames, int(width) / int(height))):
        for query in np.flatnonzero(result["scores"] >= 0.5):
            said, start = [], 0
            for family in vocabulary["families"]:
                names = family["predicates"]
                said.append(names[result["predicates"][query, start : start + len(names)].argmax()])
                start += len(names)
            print(index, vocabulary["objects"][result["objects"][query]], *said)


if __name__ == "__main__":
    main(*sys.argv[1:])
