"""The papers' notebooks need neither `fsra/judging/` nor `fsra/sharing/`."""

import json
import re
import subprocess
import sys

from helpers import ROOT

WITHOUT_THEM = """
import importlib, pkgutil, sys

gone = ("fsra.judging", "fsra.sharing")
sys.modules.update(dict.fromkeys(gone))  # so that importing them fails
import fsra

for module in pkgutil.walk_packages(fsra.__path__, "fsra.", onerror=lambda name: None):
    if not module.name.startswith((*gone, "fsra.__main__")):
        importlib.import_module(module.name)
sys.exit(fsra.cli.main(["run", "sma", "--study", "sample", "--regime", "bull"]))
"""
# The names under which the package offers what is in the two folders.
THEIRS = re.compile(
    r"fsra\.(judge|judging|sharing|bundle|replay_bundle|forward|Journal)\b|review_journal"
)


def test_every_other_module_loads_and_a_command_runs_without_them():
    done = subprocess.run([sys.executable, "-c", WITHOUT_THEM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_only_the_notebook_of_published_logs_uses_them():
    def code(path):
        cells = json.loads(path.read_text("utf-8"))["cells"]
        return "".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")

    notebooks = (ROOT / "notebooks").glob("*.ipynb")
    assert [path.stem for path in notebooks if THEIRS.search(code(path))] == ["17_published_logs"]
