"""Open a bundle, run its experiment from its own replies, and compare the tables with its own.

A bundle is a zip file with an index, which lists its other files with their checksums. Those show
damage, and not who made it, so nothing in a bundle is trusted.
"""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from pydantic import BaseModel, Field, ValidationError

from fsra import evidence, paths, report
from fsra.errors import InputError, NotRecorded, option
from fsra.files import MOST_BYTES, checksum, read_bytes, read_stream, read_text, write_bytes
from fsra.lab import Lab, line_up, rival_name
from fsra.llm import records
from fsra.llm.client import replaying
from fsra.report import Findings, Several, Table
from fsra.run import manifest
from fsra.run.results import Results
from fsra.study.file import file_outside, load_study

# An installed wheel knows no commit, so a release that changes the tables or their LaTeX raises it.
FORMAT = 2
_CORRECTED = {  # the columns that each earlier format worked out or worded otherwise
    1: {
        *("timing_p", "adjusted_p", "adjusted_timing_p", "selection_p", "verdict", "comparison"),
        *("adjusted_lead_p", "lead_low", "lead_high", "timing_low", "timing_high"),
    }
}
INDEX, STUDY, REPLIES, TABLES = "bundle.json", "study.toml", "replies.jsonl", "tables"
MOST_FILES, MOST_RUNS = 60_000, 50_000
MOST_UNPACKED = 1_000_000_000  # bytes
_MOST_INDEX = 20_000_000  # bytes, which lists the most files twice
_DENSE, _MOST_DENSE = 100, 10_000_000  # so many bytes may shrink so many times; real files do not
_LITTER = re.compile(r"(^|/)(__MACOSX/|\.DS_Store$|\._|Thumbs\.db$|desktop\.ini$|__pycache__/)|/$")
_UNSAFE = re.compile(  # in one part of a name, on any system
    r'[\x00-\x1f\\:*?"<>|]|^$|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE
)
_LAST_PLACE = 1.01e-4  # of a CSV file's numbers, which another platform may round the other way
_MOST_SHOWN = 5


class Index(BaseModel, strict=True, extra="forbid"):
    """What a bundle holds."""

    format: int
    study: str  # its name
    versions: dict[str, str]  # of Python, fsra and the libraries that made it
    files: dict[str, str]  # the SHA-256 of each file in the archive, by its name
    data: dict[str, str]  # the same for the study's data, whether or not that is in the archive
    replies: int  # their number
    unlisted: list[str] = Field(default=[], exclude=True)  # found in the archive, never unpacked

    @property
    def python(self) -> list[str]:
        """The Python files, which a replay runs only if that is allowed."""
        return [name for name in self.files | self.data if name.lower().endswith(".py")]

    @property
    def tables(self) -> list[str]:
        """The files of the expected tables."""
        return [name for name in self.files if name.startswith(f"{TABLES}/")]

    @property
    def lacking(self) -> list[str]:
        """The data files that are not in the archive."""
        return [name for name in self.data if name not in self.files]


@dataclass(frozen=True, repr=False)
class Replay(Findings):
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
    notes: Sequence[str]

    def save(self, folder: Path) -> None:
        """Write all the tables to a folder, as CSV and LaTeX."""
        Several(self.tables).save(folder)

    @property
    def table(self) -> Table:
        """The summary."""
        return self.tables[-1]

    @property
    def sentences(self) -> list[str]:
        """The differences, or that there are none, and the notes."""
        equal = f"The values of all {len(self.tables)} tables equal those in the bundle."
        return [*(self.differences or [equal]), *self.notes]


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
    with replayed(path, data, allow_python) as (replay, _):
        return replay


@contextmanager
def replayed(
    path: str | Path, data: str | Path | None, allow_python: bool
) -> Iterator[tuple[Replay, Path]]:
    """Like `replay_bundle`, with the temporary folder that holds the bundle's files and data."""
    path = paths.locate(path)
    with TemporaryDirectory(prefix="fsra-") as temporary:
        folder = Path(temporary).resolve()
        index = unpack(path, folder)
        if index.python and not allow_python:
            raise InputError(
                f"{path} holds Python, which could do anything that you can: "
                f"{', '.join(index.python)}. Unzip it and read those. If you trust them, give "
                f"{option('allow_python', True)}."
            )
        study = load_study(folder / STUDY, allow_python=True)
        if outside := file_outside(study, folder):
            raise InputError(f"{path} refers to {outside}, outside the bundle. It is not run.")
        places = [Path(data)] if data else [path.parent, Path()]
        for name in index.lacking:
            write_bytes(folder / name, _users_copy(name, index.data[name], places))
        results, tables = tables_of(folder, index.tables)
        yield Replay(index, results, tables, *_compared(tables, folder, index)), folder


def unpack(path: Path, folder: Path | None = None) -> Index:
    """A bundle's index, once its checksums hold. Its listed files are written into any `folder`."""
    try:
        with ZipFile(path) as archive:
            check_limits(archive, path)
            names = archive.namelist()
            check_names([name.removesuffix("/") for name in names], path)
            # A bundle that was unpacked and zipped again lies inside one folder.
            if not (found := [name for name in names if re.fullmatch(rf"([^/]+/)?{INDEX}", name)]):
                raise InputError(f"{path} has no {INDEX}. Give a file that `fsra bundle` wrote.")
            top = min(found, key=len).removesuffix(INDEX)
            stored = json.loads(read_stream(archive.open(top + INDEX), path))
            if stored["format"] not in range(1, FORMAT + 1):
                raise InputError(f"{path} has format {stored['format']!r}. Upgrade fsra.")
            index = Index(**stored)
            check_names(index.files | index.data, path)
            for name, expected in index.files.items():
                if checksum(content := read_stream(archive.open(top + name), path)) != expected:
                    raise InputError(
                        f"{name} in {path} was changed after the bundle was made. Get a new copy."
                    )
                if folder:
                    write_bytes(folder / name, content)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except Exception as error:  # zipfile and its decompressors have a dozen kinds for damage
        why = f"its {INDEX} is not whole" if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is damaged, or no bundle ({why}). Get a new copy.") from None
    others = set(names) - {top + name for name in (INDEX, *index.files)}
    index.unlisted = sorted(name.removeprefix(top) for name in others if not _LITTER.search(name))
    return index


def check_names(names: Collection[str], where: object) -> None:
    """Refuse names that would not each be a plain file in a bundle's folder, on every system."""
    for name, count in Counter(iter(names)).items():
        if any(map(_UNSAFE.search, name.split("/"))):
            raise InputError(
                f"{where} names the file {name!r}, which would not be a plain file inside the "
                "bundle's folder on every system. Rename it, and make the bundle again."
            )
        if count > 1:  # a reader who unzips it might see the other one
            raise InputError(f"{where} holds {name} twice. Get a new copy.")


def check_limits(archive: ZipFile, path: Path) -> None:
    """Refuse an archive that would unpack to more than any experiment needs."""
    sizes = {member: member.file_size for member in archive.infolist()}
    if (
        len(sizes) > MOST_FILES
        or sum(sizes.values()) > MOST_UNPACKED
        or max(sizes.values(), default=0) > MOST_BYTES
    ):
        raise InputError(
            f"{path} is too large. A bundle holds at most {MOST_FILES:,} files, of "
            f"{MOST_BYTES // 10**6} MB each and {MOST_UNPACKED // 10**6:,} MB in all, unpacked."
        )
    dense = [own for own in sizes if sizes[own] > _DENSE * own.compress_size]
    indexes = [own for own in sizes if own.filename.endswith(INDEX)]
    for group, most in ((dense, _MOST_DENSE), (indexes, _MOST_INDEX)):
        if (size := sum(sizes[own] for own in group)) > most:
            raise InputError(
                f"{group[0].filename} in {path} is too large: it would unpack to {size // 10**6} "
                "MB, far more than an experiment needs there."
            )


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


def tables_of(folder: Path, expected: Collection[str] = ()) -> tuple[Results, list[Table]]:
    """The results and tables of an unpacked bundle, which is the user's own or was checked.

    `expected` are the files of the tables that it holds, if it was made earlier.
    """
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
    if expected and any(f"{_stem(table)}.csv" not in expected for table in tables):
        # Earlier bundles of a paper's study set any strategy in the paper's own table.
        tables = list(report.results_tables(results, lab.study, beside_printed=True))
    comparison = None
    if against:
        comparison = evidence.compare(results, rival_name(lab, against, pairs, results))
        tables.append(comparison.table)
    return results, [*tables, evidence.summary(results, comparison)]


def _compared(tables: Sequence[Table], folder: Path, index: Index) -> tuple[list[str], list[str]]:
    """The differences from an unpacked bundle's tables, and notes on what was not compared."""
    made = {_stem(table): table for table in tables}
    files = {f"{stem}.{kind}" for stem in made for kind in ("csv", "tex")}
    differences = [f"{name} is not in the bundle." for name in sorted(files - {*index.tables})]
    differences += [f"{name} was not regenerated." for name in index.tables if name not in files]
    notes: list[str] = []
    for name in index.unlisted:
        added = f"{name} was added after the bundle was made, and is not checked."
        (differences if f"{TABLES}/" in name.lower() else notes).append(added)

    # Columns, layout and wording may change in any version, so only their own checks them.
    is_ours = index.format == FORMAT and all(
        index.versions.get(key) == manifest.versions().get(key) for key in ("fsra", "commit")
    )
    forgiven = set() if is_ours else {"note", *_CORRECTED.get(index.format, ())}
    corrected, dropped = set[str](), set[str]()
    for stem, table in made.items():
        if f"{stem}.csv" not in index.files:
            continue
        old, new = _rows(read_text(folder / f"{stem}.csv"), stem), _rows(table.to_csv(), stem)
        gone = [key for key in (old[0] if old else ()) if key not in new[0]]
        found = [f"it has {len(old)} rows, and the replay {len(new)}"] * (len(old) != len(new))
        if is_ours or (old and len(gone) == len(old[0])):
            found += [f"the replay has no column {key}" for key in gone]
        else:
            dropped.update(gone)
        for n, (then, now) in enumerate(zip(old, new, strict=False), start=1):
            changed = [key for key in then if key in now and not _same(then[key], now[key])]
            corrected |= forgiven.intersection(changed)
            for key in (key for key in changed if key not in forgiven):
                found.append(f"{key} in row {n} is {then[key]!r}, and replays as {now[key]!r}")
        latex = folder / f"{stem}.tex"
        if found:
            differences.append(f"{stem}.csv differs: {'; '.join(found[:_MOST_SHOWN])}.")
        elif is_ours and latex.is_file() and read_text(latex) != table.to_latex():
            differences.append(f"{stem}.tex differs from what its CSV file gives.")

    for what, names in (("Corrected or reworded", corrected), ("Dropped", dropped)):
        if names:
            notes.append(f"{what} since the bundle was made: {', '.join(sorted(names))}.")
    if not is_ours:
        notes.append("Another version of fsra laid out its LaTeX, so only CSV files are compared.")
    return differences, notes


def _stem(table: Table) -> str:
    return f"{TABLES}/{paths.slug(table.name)}"


def _rows(text: str, name: str) -> list[dict[str, str]]:
    try:
        return list(csv.DictReader(io.StringIO(text), restkey="(unnamed)", restval=""))
    except csv.Error as error:
        raise InputError(f"{name}.csv in the bundle is damaged: {error}. Get a new copy.") from None


def _same(then: str, now: str) -> bool:
    try:
        return then == now or math.isclose(float(then), float(now), abs_tol=_LAST_PLACE)
    except ValueError:
        return False
