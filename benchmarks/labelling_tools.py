"""Round trips through the real tools, each of which is installed in an environment of its own.

python benchmarks/labelling_tools.py datumaro ENVIRONMENT DATA
python benchmarks/labelling_tools.py label-studio ENVIRONMENT DATA [SCREENSHOT.png]

Datumaro reads the CVAT export and writes it anew. Label Studio runs on loopback, and Chromium follows the export's
README, moves the first frame's last box and adds a predicate to its first relation.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measure import run
from playwright.sync_api import sync_playwright

from rtaformer.io.jsonl import read_splits

REWRITE = """
import sys, datumaro
datumaro.Dataset.import_from(sys.argv[1], "cvat").export(sys.argv[2], "cvat", save_media=True)
"""


def rows(folder):
    """Each frame's pairs, with their classes, ids, boxes and predicates."""
    return {
        label.key: np.array(
            sorted(
                np.hstack([label.classes, label.entity_ids, label.pair_boxes.reshape(-1, 8), label.predicates]).tolist()
            )
        )
        for labels in read_splits(folder).values()
        for label in labels
    }


def datumaro(work, environment, data):
    run("data", "export", "cvat", data, "--out", work / "ours")
    subprocess.run(
        [environment / "bin/python", "-c", REWRITE, work / "ours/annotations.xml", work / "theirs"], check=True
    )
    run("data", "import", "cvat", work / "theirs", "--data", data, "--out", work / "back")
    before, after = rows(data), rows(work / "back")
    same = sum(
        before[key].shape == pairs.shape and np.allclose(before[key], pairs, atol=0.01) for key, pairs in after.items()
    )
    print(f"{same} of {len(before)} frames came back the same")


@contextmanager
def server(environment, folder, state):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"LOCAL_FILES_SERVING_ENABLED": "true", "LOCAL_FILES_DOCUMENT_ROOT": folder, "BASE_DATA_DIR": state}
    settings |= {
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
    }
    user, password = "someone@example.com", secrets.token_hex(8)
    command = [environment / "bin/label-studio", "start", "--no-browser", "--internal-host", "127.0.0.1"]
    command += ["--port", str(port), "--username", user, "--password", password]
    variables = os.environ | {f"LABEL_STUDIO_{name}": str(value) for name, value in settings.items()}
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(1)
            yield f"http://127.0.0.1:{port}", user, password
        finally:
            process.terminate()


def label_studio(work, environment, data, screenshot=None):
    run("data", "export", "label-studio", data, "--out", folder := work / "ours")
    with server(environment, folder, work / "state") as (address, user, password), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(base_url=address, viewport={"width": 1260, "height": 900}).new_page()
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.goto("/user/login/")
        page.fill("#email", user)
        page.fill("#password", password)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: "login" not in url)

        def post(path, data):
            reply = page.request.post(f"/api/{path}", data=data, headers={"Content-Type": "application/json"})
            assert reply.ok, reply.text()
            return reply.json()

        project = post("projects/", {"title": "Draft", "label_config": (folder / "config.xml").read_text()})["id"]
        post(f"projects/{project}/import", (folder / "tasks.json").read_text())
        post("storages/localfiles/", {"project": project, "title": "images", "path": str(folder / "images")})
        page.goto(f"/projects/{project}/data?task=1")
        correct(page, screenshot)
        (folder / "corrected.json").write_bytes(
            page.request.get(f"/api/projects/{project}/export?exportType=JSON").body()
        )
    run("data", "import", "label-studio", folder / "corrected.json", "--out", work / "back")
    ((key, after),) = rows(work / "back").items()
    changed = ~np.isclose(rows(data)[key], after, atol=0.01)
    names, corners, predicates = (part.sum() for part in np.split(changed, [4, 12], 1))
    print(f"{key}: {names} names or ids, {corners} corners and {predicates} predicates changed")


def correct(page, screenshot):
    page.locator(".lsf-outliner-item").last.click(timeout=120_000)
    page.get_by_label("Y", exact=True).fill("50")
    page.keyboard.press("Enter")
    page.locator("#Relations-draggable").click()
    page.locator(".lsf-relations__item").first.hover()
    page.get_by_label("Show Relation Labels").first.click()
    page.locator(".lsf-relation-meta button").click()
    page.get_by_role("option", name="above").click()
    if screenshot:
        page.screenshot(path=screenshot)
    page.keyboard.press("Escape")
    with page.expect_response(lambda reply: "/annotations" in reply.url and reply.request.method == "POST"):
        page.get_by_role("button", name="Submit").first.click()


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        tool = {"datumaro": datumaro, "label-studio": label_studio}[sys.argv[1]]
        tool(Path(scratch), *(Path(argument).resolve() for argument in sys.argv[2:]))
