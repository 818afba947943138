"""Keep the import paths of earlier releases. An old path gives the very module of the new one."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "fsra.data.cells": "fsra.data.sniff.cells",
    "fsra.data.controls": "fsra.market.controls",
    "fsra.data.coverage": "fsra.market.coverage",
    "fsra.data.headings": "fsra.data.sniff.headings",
    "fsra.data.records": "fsra.data.sniff.records",
    "fsra.data.sheet": "fsra.data.sniff.sheet",
    "fsra.data.sources": "fsra.data.sniff.sources",
    "fsra.evidence.calibration": "fsra.evidence.exhibits.calibration",
    "fsra.evidence.comparisons": "fsra.evidence.exhibits.constants",
    "fsra.evidence.display": "fsra.evidence.exhibits.verdict",
    "fsra.evidence.frictions": "fsra.evidence.exhibits.frictions",
    "fsra.evidence.judging": "fsra.evidence.exhibits.judging",
    "fsra.evidence.paths": "fsra.simulator.paths",
    "fsra.evidence.recall": "fsra.evidence.exhibits.recall",
    "fsra.evidence.rolling": "fsra.evidence.exhibits.rolling",
    "fsra.evidence.walk": "fsra.evidence.exhibits.walk",
    "fsra.experiment": "fsra.lab.experiment",
    "fsra.forecasting": "fsra.lab.forecasting",
    "fsra.indicators": "fsra.market.indicators",
    "fsra.jobs": "fsra.lab.jobs",
    "fsra.kernels": "fsra.batch.kernels",
    "fsra.manifest": "fsra.run.manifest",
    "fsra.metrics": "fsra.run.metrics",
    "fsra.notebooks": "fsra.batch.notebooks",
    "fsra.report.site": "fsra.batch.site",
    "fsra.results": "fsra.run.results",
    "fsra.setting": "fsra.lab.setting",
    "fsra.study_file": "fsra.study.file",
    "fsra.trace": "fsra.run.trace",
    "fsra.workspace": "fsra.batch.workspace",
}


class _OldPaths(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


def install() -> None:
    sys.meta_path.insert(0, _OldPaths())
    for old, new in MOVED.items():
        if new in sys.modules:  # `import fsra` alone gave these, as in `fsra.metrics`
            import_module(old)
