"""`data export`: a data set's pictures and labels, as a labelling tool takes them."""

from dataclasses import replace
from pathlib import Path

from rtaformer.core.errors import InputError
from rtaformer.datasets.labelling import cvat, label_studio
from rtaformer.datasets.labelling.footage import picture_name
from rtaformer.datasets.labelling.markup import Markup
from rtaformer.datasets.sources import check_sources, read_pictures
from rtaformer.io.files import relative_path, write_bytes
from rtaformer.io.frame import full_size
from rtaformer.io.jsonl import read_splits, write_lines, write_names
from rtaformer.io.lines import format_line
from rtaformer.io.outputs.claims import new_folder
from rtaformer.io.progress import track

WRITERS = {"cvat": cvat, "label-studio": label_studio}
ORIGINAL = "original"
"""The folder with the labels as they were, from which an import takes what a tool does not keep."""


def export_labels(tool: str, data: Path, out: Path) -> tuple[int, str]:
    """Returns the number of frames, and what to do with them."""
    splits, frames = read_splits(data), []
    if not splits:
        raise InputError(f"{data}: not a folder with frames in train.jsonl, val.jsonl or test.jsonl")
    check_sources(label for labels in splits.values() for label in labels)
    with new_folder(out) as folder:
        for name in ("images", ORIGINAL):
            (folder / name).mkdir()
        for split, labels in splits.items():
            lines = []
            for label, picture in track(read_pictures(labels), f"Writing the pictures of {split}", len(labels)):
                assert label.source
                name, size = picture_name(label, split), full_size(picture)
                with (folder / "images" / name).open("xb") as file:
                    picture.resize(size).save(file, "JPEG", quality=95)
                frames.append(Markup.of(label, name, size))
                source = relative_path(label.source, out / ORIGINAL)
                lines.append(format_line(replace(label, size=size), labels=True, source=source))
            write_lines(folder / ORIGINAL / f"{split}.jsonl", lines)
        write_names(folder / ORIGINAL, label.vocabulary, label.coverage)
        WRITERS[tool].write(folder, frames, label.vocabulary)
        last = f"\nSave what it gives you in this folder, and run `rtaformer data import {tool} THAT_FILE --out DIR`.\n"
        guide = WRITERS[tool].GUIDE + last
        write_bytes(folder / "README.md", f"# Correcting these frames\n\n{guide}".encode())
    return len(frames), guide
