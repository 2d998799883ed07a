"""Works out why no prediction met a label."""

from collections.abc import Collection
from pathlib import PurePath

from rtaformer.core.graph import SceneGraph


class Strays:
    """The predictions for frames that have no label."""

    def __init__(self) -> None:
        self.count = 0
        self.first_frames: dict[str, int] = {}

    def add(self, prediction: SceneGraph) -> None:
        self.count += 1
        self.first_frames[prediction.video] = min(
            prediction.frame, self.first_frames.get(prediction.video, prediction.frame)
        )

    def likely_cause(self, labelled: Collection[tuple[str, int]]) -> str:
        if not self.count:
            return "the prediction file is empty"
        for video, frame in labelled:
            if video in self.first_frames:
                return (
                    f"the frame numbers differ ({video!r} is labelled from frame {frame}, and predicted from frame "
                    f"{self.first_frames[video]}). Frames count from 0; `predict --frames` predicts the labelled ones"
                )
        stems = {PurePath(video).stem.casefold(): video for video in self.first_frames}
        for video, _ in labelled:
            if twin := stems.get(PurePath(video).stem.casefold()):
                return f"the video names are spelt differently ({video!r} in the labels, {twin!r} in the predictions)"
        return (
            f"they are for other videos ({next(iter(self.first_frames))!r}, where the labels have "
            f"{next(iter(labelled))[0]!r}). Is it another split?"
        )
