"""Write an experiment as one archive, which replays anywhere with no key."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory

from fsra.batch.bundle_archive import (
    REPLIES,
    TABLES,
    Index,
    check_name,
    check_replaceable,
    checksum,
    is_bundle,
    pack,
)
from fsra.batch.bundle_contents import Contents
from fsra.batch.bundle_privacy import check_shareable
from fsra.batch.bundle_replay import tables_of
from fsra.errors import InputError, NotRecorded
from fsra.files import write_bytes
from fsra.lab import Lab, StudyLike, listed
from fsra.lab.rival import line_up
from fsra.llm import records
from fsra.llm.kept import Watched, portable
from fsra.llm.records import Record
from fsra.run import manifest
from fsra.run.results import Results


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
    if not is_bundle(path):
        raise InputError(f"A bundle's name ends in .zip, and {path} does not. Rename it.")
    check_replaceable(Path(path))
    lab = study if isinstance(study, Lab) else Lab(study)
    chosen, against = line_up(lab, listed(strategies), against)
    results, used = _replayed(lab, chosen)
    contents = Contents(lab, chosen, against)
    files = {**contents.files, REPLIES: records.dump(used).encode()}
    shared = {**files, **(contents.data if with_data else {})}
    for name in (*files, *contents.data):
        check_name(name, "The study")
    check_shareable(shared, contents.models, [Path(lab.study.source), *contents.folders])
    shared |= _expected_tables({**files, **contents.data}, results)
    index = Index(
        study=lab.study.name,
        versions=manifest.versions(),
        files={name: checksum(content) for name, content in sorted(shared.items())},
        data={name: checksum(content) for name, content in contents.data.items()},
        replies=sum(record["kind"] == "reply" for record in used),
    )
    pack(Path(path), index, shared)
    return index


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
        again, tables = tables_of(folder)
        _check_same(results, again)
        for table in tables:
            table.save(folder / TABLES)
        return {f"{TABLES}/{file.name}": file.read_bytes() for file in (folder / TABLES).iterdir()}


def _check_same(first: Results, again: Results) -> None:
    for run, other in zip(first.runs, again.runs, strict=True):
        if run.entries != other.entries:
            raise InputError(
                f"{run.labels} decides differently when it is run again, so no bundle could replay "
                "it. Seed anything random in it."
            )
