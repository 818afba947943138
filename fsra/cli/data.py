"""`fsra data`: download and verify the papers' files."""

from argparse import Namespace
from typing import Any

from fsra import paths
from fsra.cli.options import add_command
from fsra.data import download
from fsra.study import load_study, shipped_studies


def register(commands: Any) -> None:
    actions = add_command(commands, "data", None, "download or verify the data").add_subparsers(
        required=True, metavar="ACTION"
    )
    fetch = add_command(actions, "download", download_studies, "fetch the files that studies need")
    fetch.add_argument(
        "--study", action="append", metavar="S", help="may be repeated (default: all)"
    )
    add_command(
        actions, "verify", verify, "check the downloads and the sample against their checksums"
    )


def download_studies(args: Namespace) -> None:
    for name in args.study or shipped_studies():
        load_study(name).download()
        print(f"The data of the study {name} is ready.")


def verify(args: Namespace) -> int:
    sample = paths.DATA / "sample"
    sums = {
        sample / name: checksum
        for name, checksum in download.read_sums(sample / "SHA256SUMS").items()
    }
    downloads = {
        paths.downloads() / name: checksum for name, checksum in download.registry().items()
    }
    sums |= {path: checksum for path, checksum in downloads.items() if path.exists()}
    damaged = [
        p for p, checksum in sums.items() if not p.exists() or download.sha256(p) != checksum
    ]
    for path in damaged:
        cure = "`fsra data download` replaces it" if path in downloads else "restore it with git"
        print(f"damaged: {path}; {cure}")
    print(f"{len(sums) - len(damaged)} files are intact and {len(damaged)} damaged.")
    return bool(damaged)
