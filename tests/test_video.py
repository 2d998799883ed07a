"""Videos as people really have them, and broken ones."""

import re
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import ffmpeg, needs_ffmpeg, read
from PIL import Image

from rtaformer.core.errors import InputError, PartlyRead
from rtaformer.io import video_reader
from rtaformer.io.inputs import read_frames
from rtaformer.io.sampler import Sampler
from rtaformer.io.video_writer import video_writer

pytestmark = needs_ffmpeg
H264 = "-c:v libx264 -preset ultrafast -crf 14"
VP9 = "-c:v libvpx-vp9 -crf 20 -b:v 0 -deadline realtime -cpu-used 8"
SMALL_FIRST = f"-filter_complex split[a][b];[a]scale=40:30[other] -map [other] -map [b] {H264}"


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
    "clock-wraps.ts": resave("-c copy -output_ts_offset 95441.3"),
    "clock-wraps.mpg": resave("-r 60 -c:v mpeg2video -q:v 2 -output_ts_offset 95442"),
    "main-second.mp4": resave(f"{SMALL_FIRST} -disposition:v:0 0 -disposition:v:1 default"),
    "main-second.ts": resave(SMALL_FIRST),
    "main-smaller.mkv": resave(
        f"{SMALL_FIRST.replace('40:30', '320:240')} -disposition:v:0 0 -disposition:v:1 default"
    ),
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


def test_a_path_is_never_a_protocol(plain):
    ffmpeg("-i", plain, "-t", 1, "a.mp4")
    shutil.copy(plain, "file:a.mp4")
    assert len(list(read_frames(Path("file:a.mp4")))) == 60


def test_a_playlist_may_name_only_local_files(plain):
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    def playlist(segment):
        Path("a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{segment}\n#EXT-X-ENDLIST\n")
        return list(read_frames(Path("a.m3u8")))

    resave("-c copy")(plain, "a.ts")
    assert len(playlist("a.ts")) == 60
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with pytest.raises(InputError):
                playlist(f"http://127.0.0.1:{server.server_port}/a.ts")
        finally:
            server.shutdown()
    assert not asked


@pytest.mark.parametrize(("matrix", "levels"), [("bt601", "tv"), ("bt709", "tv"), ("bt709", "pc"), ("bt2020", "tv")])
def test_colours_follow_the_videos_own_matrix_and_range(matrix, levels):
    tag = {"bt601": "smpte170m", "bt2020": "bt2020nc"}.get(matrix, matrix)
    Image.new("RGB", (64, 48), (30, 200, 60)).save("green.png")
    scale = f"scale=out_color_matrix={matrix}:out_range={levels}:flags=accurate_rnd,format=yuv420p"
    ffmpeg("-i", "green.png", "-vf", scale, "-colorspace", tag, "-color_range", levels, *H264.split(), "green.mp4")
    assert next(read_frames(Path("green.mp4"))).picture().getpixel((9, 9)) == pytest.approx((30, 200, 60), abs=3)


def test_a_written_video_has_the_colours_that_it_was_given():
    with video_writer(Path("green.mp4")) as write:
        write(0, Image.new("RGB", (1280, 720), (30, 200, 60)))
    with av.open("green.mp4") as file:
        assert file.streams.video[0].codec_context.colorspace == 6  # or players take this size for BT.709
    ffmpeg("-i", "green.mp4", "green.png")
    assert Image.open("green.png").getpixel((9, 9)) == pytest.approx((30, 200, 60), abs=3)


def test_transparency_and_unused_bits_are_read_as_in_a_picture():
    pixels = np.full((48, 64, 4), 100, np.uint8)
    pixels[..., 3] = np.where(np.arange(64) < 32, 0, 255)
    Image.fromarray(pixels).save("clear.png")
    Image.fromarray(np.full((48, 64), 200 << 4, np.uint16)).save("deep.png")
    for name, shades in (("clear", (255, 100)), ("deep", (200, 200))):
        ffmpeg("-i", f"{name}.png", "-c:v", "ffv1", f"{name}.mkv")
        picture = next(read_frames(Path(f"{name}.mkv"))).picture()
        assert (picture.getpixel((0, 0))[0], picture.getpixel((63, 0))[0]) == shades


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.h265", "-c:v libx265 -preset ultrafast -x265-params log-level=error:vui-timing-info=0"), ("a.mjpeg", "")],
)
def test_a_bare_stream_with_no_timing_needs_its_rate(cli, plain, tiny_model, tmp_path, name, options):
    resave(options)(plain, name)
    command = "predict", name, "--out", "out", "--model", tiny_model
    result = cli(*command)
    assert result.status == 1 and "stores no frame rate" in result.err and "--folder-fps" in result.err
    assert cli(*command, "--folder-fps", 20).status == 0
    assert [(one["frame"], one["time"]) for one in read(tmp_path / "out/a.jsonl")] == [(0, 0), (20, 1), (40, 2)]
    assert len(list(read_frames(tmp_path / name))) == 60  # A label's source is only counted.


def test_a_gap_of_hours_is_read(cli, plain, tiny_model, tmp_path):
    resave(f"-vf setpts=PTS+gte(N\\,20)*30000/TB -fps_mode passthrough {H264}")(plain, "gap.ts")
    assert cli("predict", "gap.ts", "--out", "out", "--model", tiny_model, "--render").status == 0
    assert [one["time"] for one in read(tmp_path / "out/gap.jsonl")] == [0, 30001, 30002]
    assert [frame.time for frame in read_frames(tmp_path / "out/gap.render.mp4")][19:22] == [0.95, 1.95, 2]


@pytest.mark.parametrize("rate", ["1e-320", "1e300", "nan", "-1"])
@pytest.mark.parametrize("option", ["--fps", "--folder-fps"])
def test_a_rate_that_no_camera_has_is_bad_usage(cli, plain, option, rate):
    assert cli("predict", plain, "--out", "out", option, rate).status == 2


def test_only_sampled_frames_are_converted(plain, tiny_model, monkeypatch):
    from rtaformer import Predictor

    converted, upright = [], video_reader.upright
    monkeypatch.setattr(video_reader, "upright", lambda *arguments: converted.append(1) or upright(*arguments))
    assert len(list(Predictor.load(tiny_model).predict(plain))) == len(converted) == 3
