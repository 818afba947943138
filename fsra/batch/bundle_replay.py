"""Replay a bundle from its own replies, and compare the tables with those that it expects."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from fsra import evidence, paths, report
from fsra.agents import templates
from fsra.batch.bundle_archive import REPLIES, STUDY, Index, checksum, unpack
from fsra.batch.bundle_check import compared
from fsra.errors import InputError, NotRecorded, option
from fsra.files import read_bytes, write_bytes
from fsra.lab import Lab
from fsra.lab.rival import line_up, rival_name
from fsra.llm import records
from fsra.llm.kept import replaying
from fsra.report import Table
from fsra.run.results import Results
from fsra.study.file import load_study
from fsra.study.trust import file_outside

MOST_RUNS = 50_000


@dataclass(frozen=True, repr=False)
class Replay:
    """A bundle's experiment, run again.

    Args:
        index: What the bundle holds, and the versions that made it.
        results: Every run.
        tables: Each asset's results, any comparison, and the summary.
        differences: How their values differ from the bundle's. It is empty if they are equal.
        notes: What was not compared, such as a statistic that has been corrected since.
    """

    index: Index
    results: Results
    tables: Sequence[Table]
    differences: Sequence[str]
    notes: Sequence[str] = ()

    def save(self, folder: Path) -> None:
        """Write the tables, as CSV and LaTeX."""
        for table in self.tables:
            table.save(folder)

    def __repr__(self) -> str:
        equal = f"The values of all {len(self.tables)} tables equal those in the bundle."
        found = "\n".join([*(self.differences or [equal]), *self.notes])
        return f"{self.tables[-1]!r}\n\n{found}"


def replay_bundle(
    path: str | Path, *, data: str | Path | None = None, allow_python: bool = False
) -> Replay:
    """Run a bundle's experiment again. It needs no key, no server and no cache.

    Args:
        path: The .zip file that `fsra.bundle` wrote.
        data: The folder with the study's data, if the bundle holds only its checksums. The
            default is the bundle's own folder, or else the current one.
        allow_python: Whether to run the bundle's Python files. They can do all that you can.

    Returns:
        The `results`, the `tables`, and their `differences` from those that the bundle expects.
    """
    with opened(Path(path), data, allow_python) as (folder, index):
        return replay_folder(folder, index)


def replay_folder(folder: Path, index: Index) -> Replay:
    with templates.sent_before() if index.format == 1 else nullcontext():
        results, tables = tables_of(folder)
    return Replay(index, results, tables, *compared(tables, folder, index))


def tables_of(folder: Path) -> tuple[Results, list[Table]]:
    """The results and tables of an unpacked bundle, which is the user's own or was checked."""
    client = replaying(records.load(folder / REPLIES).values())
    lab = Lab(folder / STUDY, client=client, allow_python=True)
    strategies, against = line_up(lab, (), None)
    settings = lab.settings()
    if len(strategies) * len(settings) * len(lab.models) * lab.repeats > MOST_RUNS:
        raise InputError(
            f"A bundle holds at most {MOST_RUNS:,} runs: strategies times windows, models and "
            "repeats. Its experiment asks for more."
        )
    pairs = [(strategy, setting) for setting in settings for strategy in strategies]
    results = lab.results(pairs)
    if results.missing:
        raise NotRecorded(
            f"The bundle lacks replies for {results.missing[0].labels}. Its strategies may read "
            "files that it does not hold."
        )
    tables = list(report.results_tables(results, lab.study))
    comparison = None
    if against:
        comparison = evidence.compare(results, rival_name(lab, against, pairs, results))
        tables.append(comparison.table)
    return results, [*tables, evidence.summary(results, comparison)]


@contextmanager
def opened(path: Path, data: str | Path | None, allow_python: bool) -> Iterator[tuple[Path, Index]]:
    """A bundle, unpacked with its data into a temporary folder, and checked."""
    path = paths.locate(path)
    with TemporaryDirectory(prefix="fsra-") as name:
        folder = Path(name).resolve()
        index = unpack(path, folder)
        if index.python and not allow_python:
            raise InputError(
                f"{path} holds Python, which could do anything that you can: "
                f"{', '.join(index.python)}. Unzip it and read those. If you trust them, give "
                f"{option('allow_python', True)}."
            )
        if outside := file_outside(load_study(folder / STUDY, allow_python=True), folder):
            raise InputError(f"{path} refers to {outside}, outside the bundle. It is not run.")
        places = [Path(data)] if data else [path.parent, Path()]
        for own, expected in index.lacking.items():
            write_bytes(folder / own, _users_copy(own, expected, places))
        yield folder, index


def _users_copy(name: str, expected: str, places: Sequence[Path]) -> bytes:
    """A data file, under the study's own name for it or any ending of that."""
    parts = name.split("/")
    candidates = [place.joinpath(*parts[n:]) for place in places for n in range(len(parts))]
    found = [path for path in candidates if path.is_file()]
    for path in found:
        if checksum(content := read_bytes(path)) == expected:
            return content
    if found:
        raise InputError(
            f"{found[0]} is not the file that the bundle was made with: its SHA-256 should be "
            f"{expected}. Ask for that file, and keep it as it is."
        )
    raise InputError(
        f"The bundle holds only the checksum of {'/'.join(parts[1:])}, which is not in "
        f"{places[0].resolve()}. Give its folder with {option('data')}, or ask for a bundle that "
        "holds its data."
    )
