"""The pages, in a real browser, opened from disk with the network off."""

import json
import shutil

import pytest
from helpers import ffmpeg, guessed_pair, line, needs_ffmpeg, read, true_pair, write
from PIL import Image
from playwright.sync_api import sync_playwright

from rtaformer.io.model_store import BUNDLED
from rtaformer.viz import viewer

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
HOSTILE = "<script>window.ran=1</script><img src=x onerror=ran=1>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    context, faults = browser.new_context(offline=True, viewport={"width": 1300, "height": 800}), []

    def go(path):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield go
    context.close()
    assert not faults


def time(page):
    return page.evaluate("document.querySelector('video').currentTime")


def nodes(page):
    return sorted(page.locator("#graph .node").all_text_contents())


def test_seeking_stepping_and_filtering(cli, visit, clip, tmp_path):
    cli("predict", clip, "--out", "out", "--model", "sim")
    frames, page = read(tmp_path / f"out/{clip.stem}.jsonl"), visit(tmp_path / f"out/{clip.stem}.html")
    for key in ("ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    assert time(page) == pytest.approx(2, abs=0.01)
    names = [pair["object"] for pair in frames[2]["pairs"]]
    assert nodes(page) == sorted(["person", *names])

    page.fill("#filter", names[0].upper())
    assert nodes(page) == sorted(["person", names[0]])
    assert set(page.locator("#events b").all_text_contents()) == {names[0]}
    page.fill("#filter", "")
    page.fill("#confidence", "1")
    assert not page.locator("#events button").count() and len(nodes(page)) < len(names) + 1
    page.fill("#confidence", "0.5")

    last = page.locator("#events button").last
    last.click()
    assert (
        time(page) == pytest.approx(float(last.locator("time").text_content().split(":")[1]), abs=0.06)
        and time(page) > 0.5
    )
    width = page.locator("#timeline").bounding_box()["width"]
    page.locator("#timeline").click(position={"x": 200 + (width - 214) / 2, "y": 30})
    assert time(page) == pytest.approx(6, abs=0.1)

    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


@needs_ffmpeg
@pytest.mark.parametrize("limit", [viewer.EMBED_BYTES, 0], ids=["embedded", "beside"])
def test_a_codec_that_no_browser_knows_plays(cli, visit, tiny_model, clip, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(viewer, "EMBED_BYTES", limit)
    ffmpeg("-i", clip, "-vf", "scale=223:167,setsar=1", "-c:v", "ffv1", "take #1?.mkv")
    cli("predict", "take #1?.mkv", "--out", "out", "--model", tiny_model, "--render")
    assert (tmp_path / "out/take #1?.preview.mp4").exists() == (limit == 0)
    page = visit(tmp_path / "out/take #1?.html")
    page.click("#play")
    page.wait_for_function("() => document.querySelector('#seek').value > 0.3")
    page = visit(tmp_path / "out/take #1?.render.mp4")
    page.wait_for_function("() => document.querySelector('video').videoWidth == 224")


def test_names_stay_text(cli, visit, clip, tmp_path):
    model, name = shutil.copytree(BUNDLED["sim"], tmp_path / "model"), "<img src=x onerror=ran=1>\"'"
    config = json.loads((model / "config.json").read_text())
    config["vocabulary"]["objects"] = [f"{HOSTILE}{index}" for index in range(35)]
    (model / "config.json").write_text(json.dumps(config))
    assert cli("predict", shutil.copy(clip, f"{name}.mp4"), "--out", "out", "--model", model).status == 0
    page = visit(tmp_path / f"out/{name}.html")
    assert page.text_content("h1") == name
    assert nodes(page)[0].startswith(HOSTILE) and page.locator("#events b").first.text_content().startswith(HOSTILE)
    assert page.evaluate("window.ran") is None

    config["vocabulary"]["families"][2]["predicates"][5] = HOSTILE
    (tmp_path / "vocabulary.json").write_text(json.dumps(config["vocabulary"]))
    write(tmp_path / "labels.jsonl", [line(true_pair(f"{HOSTILE}0", contacting=[HOSTILE]), video=HOSTILE)])
    write(tmp_path / "guesses.jsonl", [line(guessed_pair(f"{HOSTILE}0", contacting={HOSTILE: 1}), video=HOSTILE)])
    assert cli("evaluate", "labels.jsonl", "--predictions", "guesses.jsonl", "--report", "report.html").status == 0
    page = visit(tmp_path / "report.html")
    assert page.text_content("figcaption").startswith(HOSTILE) and HOSTILE in page.locator("svg").last.text_content()
    assert page.evaluate("window.ran") is None


def test_a_daily_time_lapse_shows_each_picture_at_its_own_time(cli, visit, tiny_model, tmp_path):
    (tmp_path / "days").mkdir()
    for day in range(4):
        Image.new("RGB", (64, 48), (60 * day, 0, 0)).save(tmp_path / f"days/{day}.png")
    assert cli("predict", "days", "--folder-fps", 1 / 86400, "--out", "out", "--model", tiny_model).status == 0
    assert [one["time"] for one in read(tmp_path / "out/days.jsonl")] == [0, 86400, 172800, 259200]
    page = visit(tmp_path / "out/days.html")
    for _ in range(2):
        page.keyboard.press("ArrowRight")
    assert page.text_content("#clock").startswith("2880:00.0") and time(page) == pytest.approx(2, abs=0.01)
    page.click("#play")
    page.wait_for_function("() => document.querySelector('#seek').value >= 259200")
