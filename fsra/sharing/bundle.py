"""Write an experiment as one archive, which replays anywhere with no key.

Its own files are replayed before it is written, so a strategy that decides differently the second
time is refused. So is a file that holds a key, or a path of this machine.
"""

import io
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import fields
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from fsra import paths
from fsra.agents.agent_file import template_files
from fsra.data.tables import daily_files
from fsra.errors import InputError, NotRecorded
from fsra.files import (
    checksum,
    is_bundle,
    is_settings_file,
    read_bytes,
    read_settings,
    settings_text,
    write_bytes,
)
from fsra.lab import Lab, StudyLike, line_up, listed
from fsra.lab.imports import imported
from fsra.llm import records
from fsra.llm.client import Watched, portable
from fsra.llm.credentials import SHORTEST_KEY, variable
from fsra.llm.model import Model, is_default, load_model
from fsra.llm.providers import PROVIDERS, without_folders
from fsra.llm.records import Record
from fsra.market import DEFAULTS
from fsra.protocol import PROTOCOLS
from fsra.report import Several
from fsra.run import manifest
from fsra.run.results import Results
from fsra.sharing import replay
from fsra.sharing.replay import Index
from fsra.study.study import DATA_KEYS, PINNED, NamedFile

_DATA = "data/"
# Where a model was served, and how it was paid for, is no part of any reply's key.
_PRIVATE = {
    *("base_url", "api_key_env", "provider", "timeout", "profile", "service_tier"),
    *("requests_per_minute", "tokens_per_minute"),
}
_KEY_LIKE = re.compile(r"\b(sk-[\w-]{20,}|AIza[\w-]{30,}|(ghp|hf|gsk)_[A-Za-z0-9]{20,})")
_PATH_LIKE = re.compile(r"""["'](/(home|Users|root|mnt|tmp|var|opt|srv)/|[A-Z]:(\\\\|/|\\[A-Z]))""")


def bundle(
    study: StudyLike | Lab,
    path: str | Path,
    strategies: str | Sequence[str] = (),
    *,
    against: str | None = None,
    with_data: bool = False,
) -> Index:
    """Pack a finished experiment into a zip file. Nothing is sent, and nothing is bought.

    It holds the study, your agents and prompts, the replies used, the tables and the versions.

    Args:
        study: A study file with an `[experiment]`, or a `Lab`, whose arguments override that.
        path: The .zip file to write. It may replace an earlier bundle, and nothing else.
        strategies: Names or files, in place of the study's.
        against: The strategy or model to compare with, in place of the study's.
        with_data: Whether to include the data files. Otherwise it holds only their checksums.

    Returns:
        The bundle's index: its `files`, `data`, `versions` and number of `replies`.
    """
    path = Path(path)
    _check_replaceable(path)
    lab = study if isinstance(study, Lab) else Lab(study)
    if lab.study.path is None or lab.protocol not in PROTOCOLS.values():
        raise InputError("Only a study file, under one of the kit's protocols, can be bundled.")
    chosen, against = line_up(lab, listed(strategies), against)
    results, used = _replayed(lab, chosen)
    contents = _Contents(lab, lab.study.path, chosen, against)
    files = {**contents.files, replay.REPLIES: records.dump(used).encode()}
    replay.check_names(files, "The study")
    shared = {name: own for name, own in files.items() if with_data or not name.startswith(_DATA)}
    _check_shareable(shared, contents.models, [Path(lab.study.source), *contents.folders])
    shared |= _expected_tables(files, results)
    index = Index(
        format=replay.FORMAT,
        study=lab.study.name,
        versions=manifest.versions(),
        files={name: checksum(content) for name, content in sorted(shared.items())},
        data={name: checksum(own) for name, own in files.items() if name.startswith(_DATA)},
        replies=sum(record["kind"] == "reply" for record in used),
    )
    shared[replay.INDEX] = (json.dumps(index.model_dump(), indent=1) + "\n").encode()
    with ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in sorted(shared.items()):
            member = ZipInfo(name)  # with no time, so that equal contents give equal bytes
            member.create_system, member.external_attr = 3, 0o100644 << 16  # a plain Unix file
            archive.writestr(member, content, ZIP_DEFLATED)
        replay.check_limits(archive, path)
    write_bytes(path, packed.getvalue())
    return index


def _check_replaceable(path: Path) -> None:
    """The name may be that of the study's zipped prices, or of a bundle that someone has edited."""
    if not is_bundle(path):
        raise InputError(f"A bundle's name ends in .zip, and {path} does not. Rename it.")
    with suppress(InputError):
        if not (path.exists() and replay.unpack(path).unlisted):
            return
    raise InputError(
        f"{path} is no bundle as fsra wrote it, so it is not replaced. Choose another name."
    )


def _replayed(lab: Lab, strategies: Sequence[str]) -> tuple[Results, list[Record]]:
    """The experiment's results, and just the records that they are made of."""
    watched = Watched(lab.client.store)
    idle = copy(lab)
    idle.train = False
    idle.client = lab.client.replaying()
    idle.client.store = watched
    results = idle.results([(own, setting) for setting in lab.settings() for own in strategies])
    if results.missing:
        lacking = map(str, results.missing)
        raise NotRecorded("\n".join(["A bundle needs every run of its experiment.", *lacking]))
    needed = {call.request.key for run in results.runs for call in run.calls}
    needed |= {key for record in watched.found.values() for key in records.needs(record)}
    used = (own for key, own in watched.found.items() if own["kind"] != "reply" or key in needed)
    return results, [portable(record) for record in used]


def _expected_tables(files: dict[str, bytes], results: Results) -> dict[str, bytes]:
    """They come from a replay of the bundle's own files, which proves that those are enough."""
    with TemporaryDirectory(prefix="fsra-") as name:
        folder = Path(name)
        for own, content in files.items():
            write_bytes(folder / own, content)
        again, tables = replay.tables_of(folder)
        for run, other in zip(results.runs, again.runs, strict=True):
            if run.entries != other.entries:
                raise InputError(
                    f"{run.labels} decides differently when it is run again, so no bundle could "
                    "replay it. Seed anything random in it."
                )
        Several(tables).save(saved := folder / replay.TABLES)
        return {f"{saved.name}/{file.name}": file.read_bytes() for file in saved.iterdir()}


def _check_shareable(
    files: Mapping[str, bytes], models: Iterable[Model], folders: Iterable[Path]
) -> None:
    """No file may hold one of the user's keys, and only their data may name one of `folders`.

    What the user wrote is also searched for text that only looks like a key or a path.
    """
    variables = {own.key_variable for own in PROVIDERS.values()}
    variables |= {model.api_key_env for model in models}
    keys = [key for key in map(variable, variables) if len(key) >= SHORTEST_KEY]
    local = (own for own in (Path.home(), *folders) if own.is_absolute() and own.name)
    here = [re.compile(rf"(?<![\w.]){re.escape(str(own))}(?!\w)") for own in local]
    for name, content in files.items():
        text = content.decode(errors="ignore").replace("\0", "")  # UTF-16 too
        is_data = name.startswith(_DATA)
        is_written = not is_data and name != replay.REPLIES
        if any(key in text for key in keys) or (is_written and _KEY_LIKE.search(text)):
            raise InputError(f"{name} seems to hold an API key. Remove it, and bundle again.")
        is_local = not is_data and any(folder.search(text) for folder in here)
        if is_local or (is_written and _PATH_LIKE.search(text)):
            raise InputError(
                f"{name} holds an absolute path, which would mean nothing on another machine. Make "
                "it relative, and bundle again."
            )


class _Contents:
    """A study with all that it names, as the `files` of a bundle. Each method adds one kind."""

    def __init__(self, lab: Lab, path: Path, strategies: Sequence[str], against: str) -> None:
        self.files: dict[str, bytes] = {}
        self.folders: list[Path] = []  # those that strategies come from
        self.models: list[Model] = []
        self._data_names: dict[Path, str] = {}
        study, settings = lab.study, read_settings(path, newest=DEFAULTS)
        if not study.source.startswith(PINNED):
            settings.pop("source", None)
        for asset, key in product(settings["assets"].values(), DATA_KEYS):
            if (name := asset.get(key)) and not study.pinned(name):
                asset[key] = self._data(study.file(name), Path(name))
        names = {name: self._strategy(name) for name in strategies}
        labels = {model.profile: model.label for model in lab.models}
        experiment: dict[str, Any] = {
            "strategies": list(names.values()),
            "against": against and (names.get(against) or labels.get(against) or against),
            "assets": list(study.experiment.assets),
            "models": [self._profile(model) for model in lab.models],
            "protocol": lab.protocol.name,
            "repeats": lab.repeats,
        }
        experiment = {key: own for key, own in experiment.items() if own}
        for prompt in Path(lab.prompts).glob("*.txt") if lab.prompts else ():
            self.files[f"prompts/{prompt.name}"] = read_bytes(prompt)
            experiment["prompts"] = "prompts"
        if lab.fee is not None:
            experiment["fee"] = float(lab.fee)
        if lab.measure.risk_free:
            experiment["risk_free"] = f"{100 * lab.measure.risk_free:.12g}%"
        if isinstance(lab.measure.benchmark, Path):
            file = paths.locate(lab.measure.benchmark).resolve()
            written = os.path.relpath(file, path.resolve().parent)
            experiment["benchmark"] = self._data(file, Path(written))
        elif lab.measure.benchmark is not None:
            raise InputError("A bundle needs its benchmark as a file. Save it, and give its path.")
        settings |= {"name": study.name, "title": study.title, "experiment": experiment}
        self.files[replay.STUDY] = settings_text({**settings, "format": study.format}).encode()

    def _data(self, path: Path, written: Path) -> str:
        """A file keeps its name as `written`, less any folders that lead out of the study's."""
        if (path := path.resolve()) not in self._data_names:
            inside = not written.is_absolute() and ".." not in written.parts
            name = Path(_DATA, written.as_posix().removeprefix(_DATA) if inside else path.name)
            if name.as_posix() in self._data_names.values():
                name = Path(_DATA, str(len(self._data_names)), path.name)
            self._data_names[path] = name.as_posix()
            for _, file in daily_files(path) if path.is_dir() else [(None, path)]:
                self.files[(name / file.relative_to(path)).as_posix()] = read_bytes(file)
        return self._data_names[path]

    def _strategy(self, name: str) -> str:
        if not isinstance(name, str):
            raise InputError(f'A bundle cannot hold {name!r}. Name it, as in "strategy.py:name".')
        named = NamedFile.of(name)
        if named is None:
            return name
        path = paths.locate(named.path).resolve()
        if path.parent not in self.folders:
            self.folders.append(path.parent)
        number = self.folders.index(path.parent)
        folder = Path(f"strategies_{number + 1}" if number else "strategies")
        for file in [path, *(template_files(path) if is_settings_file(path) else imported(path))]:
            if ".." in file.parts or not file.is_relative_to(path.parent):
                raise InputError(f"{path} uses {file}, outside its folder. Move that beside it.")
            self.files[(folder / file.relative_to(path.parent)).as_posix()] = read_bytes(file)
        return named.at(folder / path.name)

    def _profile(self, model: Model) -> str:
        """Written out in full, so that neither flags nor a later fsra's profiles are needed."""
        self.models.append(model)
        name = f"model_{len(self.models)}.toml"
        values = {field.name: getattr(model, field.name) for field in fields(Model)}
        kept = {
            key: own for key, own in values.items() if key not in _PRIVATE and own not in (None, "")
        }
        if is_default(model.label):
            del kept["label"]
        if model.served_as:
            kept["served_as"] = without_folders(model.served_as)
        if is_settings_file(model.embedder):
            kept["embedder"] = self._profile(load_model(model.embedder))
        kept["roles"] = {role: self._profile(member) for role, member in model.roles.items()}
        self.files[name] = settings_text({"format": 1, **kept}).encode()
        return name
