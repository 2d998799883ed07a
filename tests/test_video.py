"""Videos as people really have them, and broken ones."""

import re
import shutil

import av
import numpy as np
import pytest
from helpers import ffmpeg, needs_ffmpeg, read
from PIL import Image

from rtaformer.errors import InputError, PartlyRead
from rtaformer.inference.sampler import Sampler
from rtaformer.media import video
from rtaformer.media.inputs import read_frames

pytestmark = needs_ffmpeg
H264 = "-c:v libx264 -preset ultrafast -crf 14"
VP9 = "-c:v libvpx-vp9 -crf 20 -b:v 0 -deadline realtime -cpu-used 8"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """Three seconds at 20 fps. No corner is like another, and every frame is brighter than the last."""
    path = tmp_path_factory.mktemp("video") / "plain.mp4"
    scene = "nullsrc=s=160x120:r=20:d=3,format=rgb24,geq=r='X*1.5':g='Y*2':b='N*4'"
    ffmpeg("-f", "lavfi", "-i", scene, "-pix_fmt", "yuv420p", *H264.split(), "-g", 20, path)
    return path


def sampled(path, **options):
    sampler = Sampler(0.5)
    return [(frame.time, frame.picture()) for frame in read_frames(path, **options) if sampler.takes(frame.time)]


def resave(options):
    return lambda plain, path: ffmpeg("-i", plain, *options.split(), path)


def turned(transform, degrees, mirror=False):
    """Store the pixels turned, with a display matrix that turns them back."""

    def make(plain, path):
        with av.open(plain) as source, av.open(path, "w") as file:
            stream = file.add_stream("libx264", rate=20, options={"crf": "14"})
            pictures = [frame.to_image().transpose(transform) for frame in source.decode(video=0)]
            stream.width, stream.height = pictures[0].size
            stream.set_display_rotation(degrees, hflip=mirror)
            for picture in [*map(av.VideoFrame.from_image, pictures), None]:
                file.mux(stream.encode(picture))

    return make


def edit_list(plain, path):
    ffmpeg("-i", plain, "-vf", "tpad=start=10:color=magenta", *H264.split(), "-sc_threshold", 0, "lead.mp4")
    ffmpeg("-ss", 0.5, "-i", "lead.mp4", "-c", "copy", path)


def size_change(plain, path):
    ffmpeg("-i", plain, "-t", 1.5, *H264.split(), "a.ts")
    ffmpeg("-ss", 1.5, "-i", plain, "-vf", "scale=80:60:flags=area+accurate_rnd", *H264.split(), "b.ts")
    path.write_bytes(path.with_name("a.ts").read_bytes() + path.with_name("b.ts").read_bytes())


def with_cover(plain, path, kept="0"):
    Image.new("RGB", (400, 400), "magenta").save("cover.jpg")
    ffmpeg(
        "-i",
        plain,
        "-i",
        "cover.jpg",
        "-map",
        "1",
        "-map",
        kept,
        "-c",
        "copy",
        "-disposition:v:0",
        "attached_pic",
        path,
    )


def unpadded(plain, path):
    path.mkdir()
    ffmpeg("-i", plain, path / "frame%d.png")
    (path / "._frame1.png").write_text("not a picture")


def sideways(plain, path):
    path.mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    for frame in read_frames(plain):
        frame.picture().transpose(Image.Transpose.ROTATE_90).save(
            path / f"IMG_{frame.index:04d}.JPG", exif=exif, quality=95
        )


SAME = {
    "café 视频 10:30 (take 2).MP4": shutil.copy,
    "old.avi": resave("-c:v mpeg4 -q:v 2 -bf 2 -metadata title=caf\udce9"),
    "animated.gif": resave("-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"),
    "live.webm": resave(f"{VP9} -live 1"),
    "odd.webm": resave(f"-vf scale=159:119,setsar=1 {VP9}"),
    "deep.mov": resave("-pix_fmt yuv420p10le -c:v libx265 -preset ultrafast -crf 14 -x265-params log-level=error"),
    "variable.mp4": resave(f"-vf select=gte(n\\,30)+not(mod(n\\,5)) -fps_mode vfr {H264}"),
    "late.ts": resave("-c copy -output_ts_offset 600"),
    "anamorphic.mp4": resave(f"-vf scale=80:120,setsar=2 {H264}"),
    "interlaced.mpg": resave("-vf setfield=tff -r 60 -c:v mpeg2video -q:v 2 -flags +ildct+ilme"),
    "longer-sound.mkv": resave("-f lavfi -i anullsrc=d=6 -map 1:a -map 0:v -c:v copy -c:a aac"),
    "raw.h264": resave("-c copy"),
    "90.mp4": turned(Image.Transpose.ROTATE_270, 90),
    "180.mp4": turned(Image.Transpose.ROTATE_180, 180),
    "270.mov": turned(Image.Transpose.ROTATE_90, 270),
    "selfie.mp4": turned(Image.Transpose.FLIP_LEFT_RIGHT, 0, mirror=True),
    "trimmed.mp4": edit_list,
    "joined.ts": size_change,
    "cover.mp4": with_cover,
    "unpadded": unpadded,
    "sideways": sideways,
}


@pytest.mark.parametrize("name", SAME)
def test_an_ordinary_file_gives_the_same_upright_pictures_at_the_same_times(plain, tmp_path, name):
    SAME[name](plain, tmp_path / name)
    found = sampled((tmp_path / name).relative_to(tmp_path), folder_fps=20)
    for (time, picture), (true_time, true_picture) in zip(found, sampled(plain), strict=True):
        assert time == pytest.approx(true_time, abs=0.002)
        assert picture.size == pytest.approx(true_picture.size, abs=1)
        difference = np.asarray(picture.resize(true_picture.size), float) - np.asarray(true_picture)
        assert np.abs(difference).mean() < 4
        assert abs(difference[..., 2].mean()) < 3  # the next frame is 4 brighter


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])


def sound(plain, path):
    ffmpeg("-f", "lavfi", "-i", "anullsrc=d=1", path)


BROKEN = {
    "missing.mp4": (lambda *_: None, "no such file"),
    "empty.mp4": (lambda _, path: path.touch(), "the file is empty"),
    "text.mp4": (lambda _, path: path.write_text("This link has expired."), "not a readable video"),
    "notes.txt": (lambda _, path: path.write_text("words\n" * 999), "holds no video"),
    "no-index.mp4": (lambda plain, path: cut(shutil.copy(plain, path)), "an incomplete one"),
    "sound.mp4": (sound, "holds no video"),
    "song.m4a": (lambda plain, path: (sound(plain, "s.m4a"), with_cover("s.m4a", path)), "holds no video"),
    "nothing": (lambda _, path: path.mkdir(), "holds no pictures"),
    "text.png": (lambda _, path: path.write_text("no"), "not a readable picture"),
    "huge.mp4": (resave(f"-t 0.1 -vf scale=8200:16,setsar=1 {H264}"), "past the limit"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_gets_one_line_and_leaves_nothing(cli, plain, tiny_model, tmp_path, name):
    make, cause = BROKEN[name]
    make(plain, tmp_path / name)
    result = cli("predict", name, "--out", "out", "--model", tiny_model)
    assert result.status == 1
    assert re.fullmatch(rf"Error: {name}: .*{cause}.*\n", result.err)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi"])
def test_a_cut_video_keeps_what_was_read_and_does_not_stop_the_batch(cli, plain, tiny_model, tmp_path, name):
    resave(f"{H264} -g 1" + " -movflags +faststart" * name.endswith("mp4"))(plain, tmp_path / name)
    cut(tmp_path / name)
    with pytest.raises(PartlyRead, match=r"read up to 1\.\d s"):
        list(read_frames(tmp_path / name))
    result = cli("predict", name, "gone.mp4", plain, "--out", "out", "--model", tiny_model, "--render")
    assert (result.status, result.err.count("\n")) == (1, 2)
    assert [line["time"] for line in read(tmp_path / "out/cut.jsonl")] == [0, 1]
    assert [line["time"] for line in read(tmp_path / "out/plain.jsonl")] == [0, 1, 2]


def test_a_path_is_never_a_protocol(plain, tmp_path):
    shutil.copy(plain, "a.mp4")
    with pytest.raises(InputError, match="no such file"):
        list(read_frames(type(tmp_path)("concat:a.mp4|a.mp4")))


def test_only_sampled_frames_are_converted(plain, tiny_model, monkeypatch):
    from rtaformer import Predictor

    converted, upright = [], video.upright
    monkeypatch.setattr(video, "upright", lambda *arguments: converted.append(1) or upright(*arguments))
    assert len(list(Predictor.load(tiny_model).predict(plain))) == len(converted) == 3
