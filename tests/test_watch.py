"""`watch`, against servers that these tests start on loopback."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from threading import Thread

import pytest
from helpers import ffmpeg, needs_ffmpeg
from hypothesis import given
from hypothesis import strategies as st

from rtaformer import Predictor
from rtaformer.io import live
from rtaformer.io.live import Live, public_name

pytestmark = needs_ffmpeg
SECRET = "hunter2"


@pytest.fixture(scope="module")
def stream(clip, tmp_path_factory):
    ffmpeg("-i", clip, "-c", "copy", path := tmp_path_factory.mktemp("live") / "clip.ts")
    return path


@pytest.fixture(scope="module")
def expected(stream):
    return [list(event) for event in Predictor.load("sim").timeline(stream).events]


def events(text):
    return sorted((list(json.loads(line).values()) for line in text.splitlines()), key=lambda row: row[:2])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(*bodies, hang=False):
    """An HTTP stream of no stated length for each connection in turn, and then no server."""
    server, held = socket.create_server(("127.0.0.1", 0)), []

    def serve():
        with server:
            for body in bodies:
                held.append(connection := server.accept()[0])
                connection.recv(4096)
                connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + body)
                if not hang:
                    connection.close()

    Thread(target=serve, daemon=True).start()
    yield f"http://me:{SECRET}@127.0.0.1:{server.getsockname()[1]}/cam?key={SECRET}"
    for connection in held:
        connection.close()


def start(*arguments, **pipes):
    command = [sys.executable, "-m", "rtaformer", "watch", *arguments, "--model", "sim"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **pipes)


def all_closed(rows):
    return sorted((row[1], row[4]) for row in rows if row[4] != "absent") == sorted(
        (row[1], row[5]) for row in rows if row[5] != "absent"
    )


def test_a_pipe_that_runs_ahead_of_the_clock_gives_what_the_file_does(stream, expected):
    with stream.open("rb") as file:
        out, _ = (process := start("-", stdin=file)).communicate(timeout=120)
    assert process.returncode == 0 and events(out) == expected


def test_ctrl_c_on_ffmpegs_live_stream_closes_what_is_open(stream, expected):
    url = f"http://127.0.0.1:{free_port()}/live"
    source = ["-re", "-stream_loop", "-1", "-i", stream, "-c", "copy", "-f", "mpegts", "-listen", "1", url]
    with subprocess.Popen(["ffmpeg", "-nostdin", "-v", "quiet", *source]) as server:
        try:
            for _ in range(10):  # Until the server listens.
                if first := (process := start(url)).stdout.readline():
                    break
            process.send_signal(signal.SIGINT)
            rows = events(first + process.stdout.read())
        finally:
            server.kill()
    assert process.wait(30) == 0 and "Traceback" not in process.stderr.read()
    assert rows[0] == expected[0] and all_closed(rows)


def test_it_reconnects_after_a_break_gives_up_in_the_end_and_never_prints_the_password(cli, stream, expected):
    with serving(stream.read_bytes(), stream.read_bytes()) as url:
        result = cli("watch", url, "--model", "sim", "--retry", 2)
    rows = events(result.out)
    assert result.status == 1 and "/cam: gave up" in result.err and SECRET not in result.out + result.err
    assert rows[0] == expected[0] and rows[-1][0] > 1.9 * expected[-1][0] and all_closed(rows)


def test_a_source_that_stalls_or_sends_nothing_is_named(cli, stream, monkeypatch):
    monkeypatch.setattr(live, "SILENCE", 2.0)
    with serving(stream.read_bytes(), hang=True) as url:
        result = cli("watch", url, "--model", "sim", "--retry", 0)
    assert result.status == 1 and "/cam: stalled: no frame for 2 seconds" in result.err
    assert result.out and all_closed(events(result.out))
    with serving(b"", hang=True) as url:
        result = cli("watch", url)
    assert result.status == 1 and "/cam: cannot be opened" in result.err and SECRET not in result.err


@pytest.mark.parametrize("command", [["watch"], ["predict", "--out", "out"], ["query"]])
def test_a_source_that_cannot_be_opened_is_named_without_its_password(cli, command):
    result = cli(*command, f"rtsp://me:{SECRET}@127.0.0.1:{(port := free_port())}/door")
    assert result.status == 1 and f"127.0.0.1:{port}/door" in result.err and SECRET not in result.err


@given(st.text("@:/?#=&x1", max_size=4), st.text("@:/?#=&x1 ", max_size=4), st.integers(0, 2))
def test_no_spelling_of_a_password_is_shown(start, end, place):
    forms = "rtsp://me:{}@cam:554/a", "http://cam/a?user=me&password={}", "rtsp://cam/user=me_password={}_channel=1"
    assert SECRET not in public_name(forms[place].format(start + SECRET + end))


def test_a_slow_user_loses_frames_and_does_not_fall_behind(stream):
    source, lags, begun = Live(str(stream), 0, print), [], time.monotonic()
    for frame in source.frames(0.1):
        lags.append(time.monotonic() - begun - frame.time)
        time.sleep(0.3)
        if len(lags) == 15:
            break
    assert source.dropped > 10 and frame.time > 2 * 15 * 0.1
