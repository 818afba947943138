"""A bundle's zip file: an index, and the files that it lists with their checksums.

It holds at most 60,000 files, of 200 MB each and 1,000 MB in all once unpacked. Its checksums show
damage, and not who made it.
"""

import io
import json
import re
import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fsra.errors import InputError
from fsra.files import MOST_BYTES, check_keys, checksum, keys_of, read_stream, write_bytes

# An installed wheel knows no commit, so a release that changes the tables or their LaTeX raises it.
FORMAT = 2  # the same files as 1, whose tables held some statistics that are corrected since
INDEX, STUDY, REPLIES = "bundle.json", "study.toml", "replies.jsonl"
DATA, TABLES = "data", "tables"
MOST_FILES = 60_000
MOST_UNPACKED = 1_000_000_000  # bytes
MOST_INDEX = 20_000_000  # bytes, which lists the most files twice
_DENSEST = 100  # times that a large file may shrink; prices, articles and replies stay far below
_LARGE = 10_000_000  # bytes
_LITTER = re.compile(r"(^|/)(__MACOSX/|\.DS_Store$|\._|Thumbs\.db$|desktop\.ini$|__pycache__/)|/$")
_UNSAFE = re.compile(r'[\x00-\x1f\\:*?"<>|]|^[. ]*$|[. ]$')  # in one part of a name, on any system
_DAMAGE = (
    *(OSError, EOFError, RuntimeError, ValueError, OverflowError),
    *(zipfile.BadZipFile, zlib.error, struct.error),
)
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Index:
    """What a bundle holds.

    Args:
        study: The study's name.
        versions: Of Python, fsra and the libraries that made it.
        files: The SHA-256 of each file in the archive, by its name.
        data: The same for the study's own data files, whether or not they are in the archive.
        replies: The number of model replies.
        format: The version of the bundle's format.
        unlisted: Files that are in the archive and not in `files`. They are never unpacked.
    """

    study: str
    versions: dict[str, str]
    files: dict[str, str]
    data: dict[str, str]
    replies: int
    format: int = FORMAT
    unlisted: Sequence[str] = ()

    def stored(self) -> dict[str, Any]:
        """As it is written in the archive."""
        return {key: getattr(self, key) for key in ("format", *keys_of(Index, "unlisted"))}

    @property
    def python(self) -> list[str]:
        """The Python files, which a replay runs only if that is allowed."""
        return [name for name in self.files | self.data if name.lower().endswith(".py")]

    @property
    def tables(self) -> list[str]:
        """The files of the expected tables."""
        return [name for name in self.files if name.startswith(f"{TABLES}/")]

    @property
    def lacking(self) -> dict[str, str]:
        """The data files that are not in the archive, with their checksums."""
        return {name: own for name, own in self.data.items() if name not in self.files}


def check_name(name: str, where: object) -> None:
    """Refuse a name that would not be a plain file inside the bundle's folder on every system."""
    if any(_UNSAFE.search(part) or _DEVICE.match(part) for part in name.split("/")):
        raise InputError(
            f"{where} names the file {name!r}, which would not be a plain file inside the "
            "bundle's folder on every system. Rename it, and make the bundle again."
        )


def _check_limits(archive: zipfile.ZipFile, where: Path) -> None:
    members = archive.infolist()
    sizes = [member.file_size for member in members]
    if len(sizes) > MOST_FILES or sum(sizes) > MOST_UNPACKED or max(sizes, default=0) > MOST_BYTES:
        raise InputError(
            f"{where} is too large. A bundle holds at most {MOST_FILES:,} files, of "
            f"{MOST_BYTES // 10**6} MB each and {MOST_UNPACKED // 10**6:,} MB in all, unpacked."
        )
    dense = [own for own in members if own.file_size > _DENSEST * own.compress_size]
    indexes = [own for own in members if own.filename.endswith(INDEX)]
    for group, most in ((dense, _LARGE), (indexes, MOST_INDEX)):
        if (size := sum(member.file_size for member in group)) > most:
            raise InputError(
                f"{group[0].filename} in {where} is too large: it would unpack to {size // 10**6} "
                "MB, far more than an experiment needs there."
            )


def check_replaceable(path: Path) -> None:
    """Refuse to replace anything but a bundle, such as a zip file of the study's prices."""
    if not path.exists():
        return
    try:
        with _opened(path) as archive:
            index, _ = _listed(archive, path)
    except InputError:
        raise InputError(
            f"{path} exists and is no bundle, so it is not replaced. Choose another name."
        ) from None
    if index.unlisted:
        raise InputError(
            f"{index.unlisted[0]} was added to {path}, which is not replaced. Choose another name."
        )


def pack(path: Path, index: Index, files: Mapping[str, bytes]) -> None:
    """Write an index and its files. No time is stored, so equal contents give equal bytes."""
    contents = {INDEX: (json.dumps(index.stored(), indent=1) + "\n").encode(), **files}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in sorted(contents.items()):
            member = zipfile.ZipInfo(name)
            member.create_system = 3  # Unix, whose permissions follow
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
        _check_limits(archive, path)
    write_bytes(path, packed.getvalue())


def unpack(path: Path, folder: Path) -> Index:
    """Write the listed files into an empty folder, as plain files, once their checksums hold."""
    with _opened(path) as archive:
        index, top = _listed(archive, path)
        for name, expected in index.files.items():
            content = _member(archive, top + name, path)
            if checksum(content) != expected:
                raise InputError(
                    f"{name} in {path} was changed after the bundle was made. Get a new copy."
                )
            write_bytes(folder / name, content)
    return index


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_limits(archive, path)
            yield archive
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or no zip file ({error}). Get a new copy.") from None


def _listed(archive: zipfile.ZipFile, path: Path) -> tuple[Index, str]:
    """The index, and the folder of the archive that it lies in."""
    names = archive.namelist()
    for name, count in Counter(names).items():
        check_name(name.removesuffix("/"), path)
        if count > 1:  # a reader who unzips it might see the other one
            raise InputError(f"{path} holds {name} twice. Get a new copy.")
    # A bundle that was unpacked and zipped again lies inside one folder.
    if not (found := [name for name in names if re.fullmatch(rf"([^/]+/)?{INDEX}", name)]):
        raise InputError(f"{path} has no {INDEX}. Give a file that `fsra bundle` wrote.")
    top = min(found, key=len).removesuffix(INDEX)
    index = _index(_member(archive, top + INDEX, path), path)
    listed = {top + name for name in (INDEX, *index.files)}
    others = (name for name in names if name not in listed and not _LITTER.search(name))
    return replace(index, unlisted=[name.removeprefix(top) for name in others]), top


def _member(archive: zipfile.ZipFile, name: str, path: Path) -> bytes:
    try:
        with archive.open(name) as stream:
            return read_stream(stream, f"{name} in {path}")
    except KeyError:
        raise InputError(f"{path} lacks its file {name}. Get a new copy.") from None


def _index(content: bytes, path: Path) -> Index:
    try:
        listing = json.loads(content)
        version = listing.pop("format")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{INDEX} in {path} is damaged. Get a new copy.") from None
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has format {version!r}; this fsra reads up to {FORMAT}. Upgrade fsra."
        )
    keys = keys_of(Index, "format", "unlisted")
    check_keys(listing, keys, f"{INDEX} in {path}", *keys)
    index = Index(**listing, format=version)
    for name in (*index.files, *index.data):
        check_name(name, path)
    return index
