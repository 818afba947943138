"""Chromium, and a JupyterLab on loopback for it to open."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, "Install Chromium, and put it on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def jupyterlab(folder):
    """Gives a function from the name of a file in `folder` to its address."""
    settings = folder / "lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)
    # Otherwise cells that are out of sight are not drawn.
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    flags = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
    ]
    flags += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    flags += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    folders = dict.fromkeys(("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR"), str(folder))
    words = [sys.executable, "-m", "jupyterlab", *flags]
    with subprocess.Popen(words, cwd=folder, env=os.environ | folders) as process:
        try:
            while not list(folder.glob("jpserver-*-open.html")):
                assert process.poll() is None
                time.sleep(0.2)
            about = json.loads(next(folder.glob("jpserver-*.json")).read_text())
            # Without `reset`, each page would open all the earlier notebooks again.
            yield lambda name: f"{about['url']}lab/tree/{name}?reset&token={about['token']}"
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
