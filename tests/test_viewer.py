"""The pages, in real browsers, opened from disk with the network off."""

import json
import shutil

import pytest
from helpers import ffmpeg, guessed_pair, line, needs_ffmpeg, read, room, tracked, true_pair, write
from PIL import Image
from playwright.sync_api import sync_playwright

from rtaformer import Timeline
from rtaformer.io.model_store import BUNDLED
from rtaformer.io.video_writer import video_writer
from rtaformer.viz import viewer

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
HOSTILE = "<script>window.ran=1</script><img src=x onerror=ran=1>"


@pytest.fixture(scope="module", params=["Chromium", "Firefox"])
def browser(request):
    if not (CHROMIUM if request.param == "Chromium" else FIREFOX):
        pytest.skip(f"{request.param} is not installed")
    with sync_playwright() as playwright:
        if request.param == "Chromium":
            yield playwright.chromium.launch(executable_path=CHROMIUM)
        else:
            reloads = {"browser.sessionhistory.max_total_viewers": 0}  # on going back, as it does when short of memory
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX, firefox_user_prefs=reloads)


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
    timeline = Timeline.load(f"out/{clip.stem}")
    names = {f"{one.object} #{one.object_id}" for one in timeline.intervals if one.start <= 2 < one.end}
    assert names and nodes(page) == sorted(["person #0", *names])
    page.check("#idle")
    assert nodes(page) == sorted(["person #0", *(f"{one['object']} #{one['object_id']}" for one in frames[2]["pairs"])])

    last = page.locator("#events button").nth(-20)
    when = float(last.locator("time").text_content().split(":")[1])
    last.click()
    assert time(page) == pytest.approx(when, abs=0.06) and when > 0.5
    page.keyboard.press(" ")
    page.wait_for_function(f"() => document.querySelector('video').currentTime > {when + 0.2}")
    page.keyboard.press(" ")
    width = page.locator("#timeline").bounding_box()["width"]
    page.locator("#timeline").click(position={"x": 200 + (width - 214) / 2, "y": 30})
    assert time(page) == pytest.approx(6, abs=0.1)

    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.locator("#events button").first.click()
    assert page.locator("#stage").bounding_box()["y"] >= 0


def made(path, frames, seconds=0.5):
    """A page of these frames' pairs."""
    graphs = tracked(frames, seconds=seconds)
    with video_writer(preview := path / "preview.mp4") as write:
        for moment in (0, len(frames) * seconds):
            write(moment, room())
    shown = (one.select(one.ids >= 0) for one in graphs)
    viewer.write_viewer(path / "page.html", shown, Timeline.of(graphs), seconds, preview, write.jumps)
    return path / "page.html"


def edges(page):
    return sorted(page.locator("#graph .edge").all_text_contents())


def test_every_panel_reads_one_filtered_timeline(visit, tmp_path):
    both = {"contacting": {"holding": 0.9, "drinking_from": 0.6}, "spatial": {"behind": 0.05}}
    idle = {"attention": {"not_looking_at": 0.9}, "contacting": {"not_contacting": 0.9}}
    pairs = [guessed_pair(score=1, **both), guessed_pair("bed", [0, 0, 90, 90], [380, 20, 470, 260], 1, **idle)]
    page = visit(made(tmp_path, [pairs] * 3 + [pairs[1:]] + [pairs] * 3))
    active = ["drinking from 0.60", "holding 0.90", "looking at 0.70"]
    page.fill("#seek", "1.5")  # This frame missed the cup.
    for text, expected in {
        "": active,
        "looking at": active[2:],
        "not looking": ["not looking at 0.90"],
        "Person": active,
        "#0": active,
        "#1": [],
        "person 0 holding cup, drink": active[:2],
        "behind": [],
    }.items():
        page.fill("#filter", text)
        assert edges(page) == expected and page.locator("#events button").count() <= 2 * len(expected)
        assert page.evaluate("[view.spans.length, view.tags.length]") == [len(expected), 2 * bool(expected)]
    page.fill("#filter", "")
    page.fill("#confidence", "0.8")
    assert edges(page) == active[1:2] and page.locator("#events button").count() == 2

    page.goto("about:blank")
    page.go_back()
    page.wait_for_function("() => view.spans.length == (document.querySelector('#confidence').value > 0.6 ? 1 : 3)")


def test_an_hour_can_be_panned_and_listed_to_its_end(visit, tmp_path):
    frames = [[guessed_pair(contacting={("holding", "touching")[n // 2 % 2]: 0.9})] for n in range(1800)]
    page = visit(made(tmp_path, frames, seconds=2))
    page.fill("#pan", "3000")
    assert page.evaluate("[view.from, view.time]") == [3000, 0]
    page.evaluate("document.querySelector('#events').parentNode.scrollTop = 1e9")
    page.wait_for_function("() => document.querySelector('#events li:last-child time').textContent == '60:00.0'")
    assert page.locator("#events li").count() < 100 < 900 < page.evaluate("view.events.length")


def test_a_crowd_in_a_photo(visit, tmp_path):
    people = [[x, 150, x + 50, 270] for x in range(0, 480, 60)]
    pairs = [
        guessed_pair(name, [p[0], y, p[0] + 30, y + 15], p) for p in people for name, y in (("bag", 230), ("box", 250))
    ]
    page = visit(made(tmp_path, [pairs]))
    assert len(set(page.evaluate("[...people.values()].map((person) => person.colour)"))) == 8
    stage, tags = page.locator("#stage").bounding_box(), page.evaluate("view.tags")
    assert len(tags) == 24 and all(0 <= tag["x"] <= stage["width"] + 1 - tag["wide"] for tag in tags)
    assert all(0 <= tag["y"] <= stage["height"] - 18 for tag in tags)
    assert stage["height"] > 600 and not page.is_visible("#play") and "frame" not in page.text_content("#totals")


def test_the_report_marks_hits_and_misses_and_explains_itself(cli, visit, tmp_path):
    write(tmp_path / "labels.jsonl", [line(true_pair(contacting=["wiping"]), true_pair("bed"), source="gone.mp4")])
    write(tmp_path / "guesses.jsonl", [line(guessed_pair())])
    assert cli("evaluate", "labels.jsonl", "--predictions", "guesses.jsonl", "--report", "report.html").status == 0
    page = visit(tmp_path / "report.html")
    assert (page.locator(".hit").count(), page.locator(".miss").count()) == (2, 4)
    assert "gone.mp4: no such file" in page.text_content("figcaption")
    assert "R@20 100.0 and mR@20 15.4" in page.text_content("#ceiling")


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
