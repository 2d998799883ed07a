"""Which split a video goes to, where its data set does not say."""

import zlib


def with_val(split: str, video: str) -> str:
    """One training video in twenty, chosen by its name alone, is `val`."""
    return "val" if split == "train" and zlib.crc32(video.encode()) % 20 == 0 else split


def split_of(number: int, videos: int) -> str:
    """The second of every five is `val`, and the third is `test`, so that three give one of each."""
    return {1: "val", 2: "test"}.get(number % 5, "train") if videos > 2 else "train"
