"""Pictures as people really have them. A file, a folder's frame, a label's source and a pushed frame are read alike."""

import re
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import av
import numpy as np
import pillow_heif
import pytest
from helpers import line, read, true_pair, write
from PIL import Image

from rtaformer import InputError, PartlyRead, Predictor
from rtaformer.datasets.sources import read_pictures
from rtaformer.io.frame import full_size
from rtaformer.io.inputs import read_frames
from rtaformer.io.jsonl import read_labels
from rtaformer.io.pictures import as_picture, read_picture
from rtaformer.training.cache import Pictures

X, Y = np.meshgrid(np.linspace(0, 255, 192), np.linspace(0, 255, 128))
RGB = np.dstack([X, Y, X * Y / 255]).astype(np.uint8)
"""No corner is like another."""
PLAIN = Image.fromarray(RGB)
GREY = np.asarray(PLAIN.convert("L"))
ALPHA = np.where(X < 128, 0, 255).astype(np.uint8)
ERASED = np.where(ALPHA[..., None], RGB, 255)
Turn = Image.Transpose


def assert_shows(picture, pixels):
    assert (picture.mode, picture.size) == ("RGB", pixels.shape[1::-1])
    assert np.abs(np.asarray(picture, float) - np.atleast_3d(pixels)).mean() < 3


def saved(picture=PLAIN, kind=None, **options):
    return lambda path: picture.save(path, kind, **options)


def deep(pixels, bits):
    return pixels.astype(np.uint16) << (bits - 8)


def by_ffmpeg(pixels, codec, layout):
    """Pillow cannot write 16-bit colour."""

    def make(path):
        frame = av.VideoFrame.from_ndarray(pixels, "rgba64le" if pixels.shape[2] == 4 else "rgb48le")
        encoder = av.CodecContext.create(codec, "w")
        encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, layout
        path.write_bytes(b"".join(map(bytes, (*encoder.encode(frame), *encoder.encode()))))

    return make


def exif(*entries):
    """Entries are a tag, a type, a count and four bytes."""
    body = b"".join(struct.pack("<HHI", *entry[:3]) + entry[3] for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + body + bytes(4)


def orientation(value):
    return 274, 3, 1, struct.pack("<HH", value, 0)


def cut(make, end):
    return lambda path: (make(path), path.write_bytes(path.read_bytes()[:end]))


def heic(picture=PLAIN, **options):
    return lambda path: pillow_heif.from_pillow(picture).save(path, quality=95, **options)


def paletted(path):
    picture = PLAIN.quantize(255, dither=Image.Dither.NONE)
    picture.putpalette([*picture.getpalette(), 0, 0, 0])
    picture.paste(255, (0, 0, 96, 128))
    picture.save(path, transparency=255)


SIDEWAYS, CLEAR = PLAIN.transpose(Turn.ROTATE_90), Image.fromarray(np.dstack([RGB, ALPHA]))
STORED = {2: Turn.FLIP_LEFT_RIGHT, 3: Turn.ROTATE_180, 4: Turn.FLIP_TOP_BOTTOM, 5: Turn.TRANSPOSE}
STORED |= {6: Turn.ROTATE_90, 7: Turn.TRANSVERSE, 8: Turn.ROTATE_270}
SAME = {
    **{f"plain.{suffix}": (saved(quality=95), RGB) for suffix in ("jfif", "webp", "avif", "bmp", "jp2", "tga")},
    "tiled.HEIC": (heic(tile_size=64), RGB),
    "turned.heic": (heic(SIDEWAYS, exif=exif(orientation(6))), RGB),
    "heic-inside.jpg": (heic(tile_size=64), RGB),
    "no-suffix": (saved(SIDEWAYS, "JPEG", exif=exif(orientation(6))), RGB),
    "cmyk.jpg": (saved(PLAIN.convert("CMYK")), RGB),
    "gain-map.jpg": (saved(PLAIN, "MPO", save_all=True, append_images=[Image.new("L", (48, 32))]), RGB),
    **{f"{n}.jpg": (saved(PLAIN.transpose(turn), exif=exif(orientation(n))), RGB) for n, turn in STORED.items()},
    **{f"turned.{kind}": (saved(SIDEWAYS, exif=exif(orientation(6))), RGB) for kind in ("png", "webp", "avif", "tif")},
    "text-resolution.jpg": (saved(SIDEWAYS, exif=exif(orientation(6), (282, 2, 3, b"72\0\0"))), RGB),
    "lost-gps.jpg": (saved(SIDEWAYS, exif=exif(orientation(6), (34853, 4, 1, b"\xff\xff\0\0"))), RGB),
    "orientation-0.jpg": (saved(exif=exif(orientation(0))), RGB),
    "garbled-exif.png": (saved(exif=b"Exif\0\0garbled"), RGB),
    "no-end-marker.jpg": (cut(saved(SIDEWAYS, exif=exif(orientation(6))), -2), RGB),
    "progressive-no-end-marker.jpg": (cut(saved(progressive=True), -2), RGB),
    "no-end-chunk.png": (cut(saved(), -12), RGB),
    **{f"{bits}-bits.png": (saved(Image.fromarray(deep(GREY, bits))), GREY) for bits in (8, 10, 12, 14, 16)},
    "12-bits.pgm": (saved(Image.fromarray(deep(GREY, 12))), GREY),
    "big-endian.tif": (saved(Image.fromarray(deep(GREY, 12).astype(">u2"))), GREY),
    "32-bits.tif": (saved(Image.fromarray(deep(GREY, 16).astype(np.int32))), GREY),
    "floats.tif": (saved(Image.fromarray(GREY / np.float32(255))), GREY),
    "12-bit-colour.png": (by_ffmpeg(deep(RGB, 12), "png", "rgb48be"), RGB),
    "16-bit-colour.png": (by_ffmpeg(deep(RGB, 16), "png", "rgb48be"), RGB),
    "10-bit-colour.tif": (by_ffmpeg(deep(RGB, 10), "tiff", "rgb48le"), RGB),
    "12-bit-colour.ppm": (by_ffmpeg(deep(RGB, 12), "ppm", "rgb48be"), RGB),
    "deep-clear.png": (by_ffmpeg(np.dstack([deep(RGB, 12), deep(ALPHA, 16)]), "png", "rgba64be"), ERASED),
    **{f"clear.{kind}": (saved(CLEAR, lossless=True, exact=True), ERASED) for kind in ("png", "webp", "tif")},
    "clear-grey.png": (saved(CLEAR.convert("LA")), np.where(ALPHA, GREY, 255)),
    "clear-palette.png": (paletted, ERASED),
    "clear.gif": (paletted, ERASED),
}


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("name", SAME)
def test_a_picture_is_what_a_viewer_shows_by_every_way_in(tmp_path, name):
    (make, pixels), path = SAME[name], tmp_path / "folder" / name
    path.parent.mkdir()
    make(path)
    lines = [line(video=source, source=source, size=[192, 128]) for source in ("folder", f"folder/{name}")]
    labels = read_labels(write(tmp_path / "labels.jsonl", lines))
    cache = Pictures(tmp_path / "cache")
    pictures = [
        *(frame.picture() for source in (path, path.parent) for frame in read_frames(source)),
        *(picture for _, picture in read_pictures(labels)),
        *map(cache.read, cache.prepare(labels)),
    ]
    assert len(pictures) == 6
    if not re.search("colour|deep|no-end-marker", name):  # Pillow alone cannot load these whole.
        pictures.append(as_picture(Image.open(path)))
    for picture in pictures:
        assert_shows(picture, pixels)


@pytest.mark.parametrize(
    ("pushed", "pixels"),
    [
        (deep(RGB, 12), RGB),
        (deep(GREY, 16), GREY),
        (GREY[..., None], GREY),
        (np.asarray(CLEAR), ERASED),
        (RGB[::-1], RGB[::-1]),
    ],
)
def test_a_pushed_array(pushed, pixels):
    assert_shows(as_picture(pushed), pixels)


def test_a_sixteen_bit_picture_keeps_its_greys(tmp_path):
    Image.fromarray(np.full((8, 8), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    assert read_picture(tmp_path / "deep.png").getpixel((0, 0)) == (128, 128, 128)


def test_a_sixteen_bit_frame_gives_the_graph_of_an_eight_bit_one(tiny_model):
    predictor, scores = Predictor.load(tiny_model), []
    for frame in (GREY, deep(GREY, 12), Image.fromarray(deep(GREY, 16)), GREY * 0):
        stream = predictor.stream(threshold=0)
        scores += [graph.scores.tolist() for graph in stream.push(frame) + stream.close()]
    assert scores[0] == scores[1] == scores[2] != scores[3]


def test_a_pushed_frame_is_copied_as_cameras_reuse_their_buffers():
    buffer, image = RGB.copy(), PLAIN.copy()
    taken = as_picture(buffer), as_picture(image)
    buffer[:] = 0
    image.paste("black", (0, 0, 192, 128))
    for picture in taken:
        assert_shows(picture, RGB)


def test_a_200_megapixel_photo_is_read_small_and_its_boxes_are_in_its_own_pixels(cli, tiny_model, tmp_path):
    SIDEWAYS.convert("L").resize((12240, 16320), Image.Resampling.NEAREST).save("a.jpg", exif=exif(orientation(6)))
    picture = read_picture(tmp_path / "a.jpg")
    assert full_size(picture) == (16320, 12240) and max(picture.size) <= 4096
    assert_shows(picture.resize(PLAIN.size), GREY)
    result = cli("predict", "a.jpg", "--out", "out", "--model", tiny_model, "--threshold", 0)
    assert (result.status, result.err) == (0, "")
    (graph,) = read(tmp_path / "out/a.jsonl")
    assert graph["size"] == [16320, 12240] and max(pair["object_box"][2] for pair in graph["pairs"]) > 8192


def test_a_panorama_keeps_its_size_through_labels_and_the_training_cache(cli, tmp_path):
    Path("frames").mkdir()
    PLAIN.resize((9000, 300)).save("frames/1.png")
    lines = [line(true_pair(), source="frames", size=[9000, 300]), line(video="b", source="frames", size=None)]
    labels, cache = read_labels(write(tmp_path / "train.jsonl", lines)), Pictures(tmp_path / "cache")
    assert [(one.size, cache.read(one).width) for one in cache.prepare(labels)] == [((9000, 300), 3000)] * 2
    assert cli("data", "check", ".").status == 0


def claims_to_be(width, height):
    def make(path):
        PLAIN.save(path)
        data = bytearray(path.read_bytes())
        data[16:24] = struct.pack(">II", width, height)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
        path.write_bytes(data)

    return make


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("half.jpg", cut(saved(quality=95), 2500), "truncated"),
        ("half.png", cut(saved(), 900), "truncated"),
        ("half.heic", cut(heic(tile_size=64), -900), "truncated"),
        ("empty.jpg", Path.touch, "the file is empty"),
        ("program.png", saved(PLAIN, "EPS"), "no known format"),
        ("huge.png", claims_to_be(16000, 16000), "past the limit of 250 megapixels"),
        ("vast.png", claims_to_be(90000, 90000), "past the limit of 250 megapixels"),
    ],
)
def test_a_broken_picture_gets_one_line(cli, tiny_model, tmp_path, name, make, cause):
    make(tmp_path / name)
    result = cli("predict", name, "--out", "out", "--model", tiny_model)
    assert result.status == 1 and re.fullmatch(rf"Error: {name}: .*{cause}.*\n", result.err)


def test_pillows_warnings_do_not_reach_the_terminal(tmp_path):
    SAME["lost-gps.jpg"][0](tmp_path / "a.jpg")
    claims_to_be(16000, 16000)(tmp_path / "b.png")
    write(tmp_path / "train.jsonl", [line(video=name, source=name, size=None) for name in ("a.jpg", "b.png")])
    run = subprocess.run([sys.executable, "-m", "rtaformer", "data", "check", "."], capture_output=True, text=True)
    assert re.fullmatch(r"Error: .*past the limit.*\n", run.stderr)


SHADES = [Image.new("RGB", (64, 48), (40 * n, 90, 0)) for n in range(5)]


@pytest.mark.parametrize("name", ["a.webp", "a.gif", "a.png", "a.apng", "a.avif", "default-image.png"])
def test_an_animation_is_a_video(tmp_path, name):
    pictures = [Image.new("RGB", (64, 48), "magenta")] * (name == "default-image.png") + SHADES
    options = {"duration": [100, 100, 500, 40, 100], "quality": 95, "default_image": len(pictures) > 5}
    pictures[0].save(name, save_all=True, append_images=pictures[1:], **options)
    frames = list(read_frames(tmp_path / name))
    assert [(frame.index, frame.time) for frame in frames] == list(enumerate([0, 0.1, 0.2, 0.7, 0.74]))
    for frame, shade in zip(frames, SHADES, strict=True):
        assert_shows(frame.picture(), np.asarray(shade))
    ((_, picture),) = read_pictures(read_labels(write(tmp_path / "l.jsonl", [line(frame=3, source=name, size=None)])))
    assert_shows(picture, np.asarray(SHADES[3]))


def test_a_tiffs_pages_are_frames_with_no_clock(tmp_path):
    SHADES[0].save("stack.tif", save_all=True, append_images=SHADES[1:])
    assert [frame.time for frame in read_frames(tmp_path / "stack.tif")] == [None] * 5
    for frame, shade in zip(read_frames(tmp_path / "stack.tif", 2), SHADES, strict=True):
        assert frame.time == frame.index / 2
        assert_shows(frame.picture(), np.asarray(shade))


def test_a_cut_animation_keeps_what_was_read(tmp_path):
    noise = [Image.effect_noise((64, 48), 80) for _ in range(5)]
    cut(saved(noise[0], save_all=True, append_images=noise[1:]), -2000)(tmp_path / "a.gif")
    frames = []
    with pytest.raises(PartlyRead, match="its first 4 frames"):
        frames += read_frames(tmp_path / "a.gif")
    assert len(frames) == 4


def test_a_pushed_frame_past_the_limit_is_refused():
    with pytest.raises(InputError, match="past the limit"):
        as_picture(np.broadcast_to(np.uint8(0), (20000, 20000, 3)))
