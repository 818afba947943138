"""`fsra data`: download and verify the papers' files, and collect new ones."""

import shlex
from argparse import Namespace
from typing import Any

from fsra import paths
from fsra.cli.options import add_command
from fsra.data import download
from fsra.data.public import OUTLETS
from fsra.market import PERIODS_PER_YEAR
from fsra.study.file import load_study, shipped_studies


def register(commands: Any) -> None:
    """Add the command, with its actions."""
    data = add_command(commands, "data", None, "download, verify or collect data")
    actions = data.add_subparsers(required=True, metavar="ACTION")
    fetch = add_command(actions, "download", download_studies, "fetch the files that studies need")
    add = fetch.add_argument
    add("--study", action="append", metavar="S", help="may be repeated (default: all)")
    add_command(actions, "verify", verify, "check the downloads and the samples by their checksums")
    gather = add_command(actions, "collect", collect_study, "build a study from public sources")
    add = gather.add_argument
    add("symbol", metavar="SYMBOL", help="Yahoo Finance's, such as BTC-USD or MSFT")
    add("--start", required=True, metavar="DAY", help="the first decision")
    add("--end", required=True, metavar="DAY", help="the day that values the portfolio")
    add("--out", default=".", metavar="DIR", help="default: this folder")
    add("--name", default="", help="what to search the news for (default: Yahoo's name for it)")
    add("--kind", choices=PERIODS_PER_YEAR, help="default: told from the symbol")
    outlets = f"may be repeated, or be 'any' (default: {', '.join(OUTLETS)})"
    add("--outlet", action="append", metavar="SITE", help=outlets)
    articles = "the most a day; 0 skips the news (default: 10)"
    add("--articles", type=int, default=10, metavar="N", help=articles)
    add("--full-text", action="store_true", help="also fetch each article's page for its text")
    add("--stats", metavar="PATH", help="an export of Coin Metrics or Dune to import")


def collect_study(args: Namespace) -> None:
    """Collect a study, and print the command that runs it."""
    from fsra.study.collect import collect  # which imports pandas

    outlets = [site.lower().removeprefix("www.") for site in args.outlet or OUTLETS]
    path = collect(
        args.symbol,
        args.start,
        args.end,
        args.out,
        name=args.name,
        kind=args.kind,
        outlets=[] if "any" in outlets else outlets,
        articles=args.articles,
        full_text=args.full_text,
        statistics=args.stats,
    )
    print(f"The study is ready. Run: fsra reproduce --study {shlex.quote(str(path))}")


def download_studies(args: Namespace) -> None:
    """Fetch the data of the named studies, or else of all and of the published logs."""
    for name in args.study or shipped_studies():
        load_study(name).download()
        print(f"The data of the study {name} is ready.")
    if not args.study:
        from fsra.judging.published import download_logs

        download_logs()
        print("The published logs are ready.")


def verify(args: Namespace) -> int:
    """Name each damaged file. The exit status is 1 if there is any."""
    sums = {
        listing.parent / name: checksum
        for listing in sorted(paths.DATA.glob("*/SHA256SUMS"))
        for name, checksum in download.read_sums(listing).items()
    }
    downloads = {
        paths.downloads() / name: checksum for name, checksum in download.registry().items()
    }
    sums |= {path: checksum for path, checksum in downloads.items() if path.exists()}
    damaged = [path for path, checksum in sums.items() if not download.is_intact(path, checksum)]
    for path in damaged:
        cure = "`fsra data download` replaces it" if path in downloads else "restore it with git"
        print(f"damaged: {path}; {cure}")
    print(f"{len(sums) - len(damaged)} files are intact and {len(damaged)} damaged.")
    return bool(damaged)
