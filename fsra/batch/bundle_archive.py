"""A bundle's zip file: an index, and the files that it lists with their checksums."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from fsra.errors import InputError
from fsra.files import MOST_BYTES, check_keys, keys_of, read_stream, write_bytes

FORMAT = 1
INDEX, STUDY, REPLIES = "bundle.json", "study.toml", "replies.jsonl"
DATA, TABLES = "data", "tables"
MOST_FILES = 60_000
MOST_UNPACKED = 1_000_000_000  # bytes
_UNSAFE = re.compile(r'[\x00-\x1f\\:*?"<>|]|^[. ]*$|[. ]$')  # in one part of a name, on any system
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
    """

    study: str
    versions: dict[str, str]
    files: dict[str, str]
    data: dict[str, str]
    replies: int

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


def is_bundle(name: object) -> bool:
    return str(name).lower().endswith(".zip")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_name(name: str, where: object) -> None:
    if any(_UNSAFE.search(part) or _DEVICE.match(part) for part in name.split("/")):
        raise InputError(
            f"{where} names the file {name!r}, which would not be a plain file inside the "
            "bundle's folder on every system. Rename it, and make the bundle again."
        )


def _check_limits(sizes: list[int], where: object) -> None:
    if len(sizes) > MOST_FILES or sum(sizes) > MOST_UNPACKED or max(sizes, default=0) > MOST_BYTES:
        raise InputError(
            f"{where} is too large. A bundle holds at most {MOST_FILES:,} files, of "
            f"{MOST_BYTES // 10**6} MB each and {MOST_UNPACKED // 10**6:,} MB in all, unpacked."
        )


def pack(path: Path, index: Index, files: Mapping[str, bytes]) -> None:
    """The same contents give the same bytes, since no time is stored."""
    listing = json.dumps({"format": FORMAT, **asdict(index)}, indent=1) + "\n"
    contents = {INDEX: listing.encode(), **files}
    _check_limits([len(content) for content in contents.values()], path)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in sorted(contents.items()):
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    write_bytes(path, packed.getvalue())


def unpack(path: Path, folder: Path) -> Index:
    """Write the listed files into an empty folder, as plain files, once their checksums hold."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_limits([member.file_size for member in archive.infolist()], path)
            for name in archive.namelist():
                check_name(name.removesuffix("/"), path)
            top = _top(archive, path)
            index = _index(_member(archive, top + INDEX, path), path)
            for name, expected in index.files.items():
                content = _member(archive, top + name, path)
                if checksum(content) != expected:
                    raise InputError(
                        f"{name} in {path} was changed after the bundle was made. Get a new copy."
                    )
                write_bytes(folder / name, content)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or no zip file ({error}). Get a new copy.") from None
    return index


def _top(archive: zipfile.ZipFile, path: Path) -> str:
    """A bundle that was unpacked and zipped again lies inside one folder."""
    found = [name for name in archive.namelist() if re.fullmatch(rf"([^/]+/)?{INDEX}", name)]
    if not found:
        raise InputError(f"{path} has no {INDEX}. Give a file that `fsra bundle` wrote.")
    return min(found, key=len).removesuffix(INDEX)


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
    if version != FORMAT:
        raise InputError(f"{path} has format {version!r}; this fsra reads {FORMAT}. Upgrade fsra.")
    check_keys(listing, keys_of(Index), f"{INDEX} in {path}", *keys_of(Index))
    index = Index(**listing)
    for name in (*index.files, *index.data):
        check_name(name, path)
    return index
