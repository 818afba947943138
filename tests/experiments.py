"""A user's folder: the sample's data, the debate agent, a model and a study."""

import shutil

from helpers import ROOT

EXPERIMENT = """
strategies = ["debate.toml", "sma"]
against = "sma"
models = ["model.toml"]
repeats = 2
temperature = 0.7
"""
ASSET = """
[assets.SYN]
prices = "data/prices.csv"
news = "data/news.jsonl"
statistics = "data/statistics.csv"
windows.test = [2025-04-09, 2025-04-12]
"""


def write_experiment(folder, experiment=EXPERIMENT):
    shutil.copytree(ROOT / "data/sample", folder / "data", dirs_exist_ok=True)
    shutil.copy(ROOT / "data/workspace/debate.toml", folder)
    (folder / "model.toml").write_text('name = "fake"')
    (folder / "study.toml").write_text(f"synthetic = true\n{ASSET}\n[experiment]\n{experiment}")
    return folder / "study.toml"
