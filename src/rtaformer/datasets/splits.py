"""For published data sets that have no `val`."""

import zlib


def with_val(split: str, video: str) -> str:
    """One training video in twenty, chosen by its name alone, is `val`."""
    return "val" if split == "train" and zlib.crc32(video.encode()) % 20 == 0 else split
