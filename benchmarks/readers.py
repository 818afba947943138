"""Time the readers on ten times the rows. Run: python benchmarks/readers.py"""

import cProfile
import json
import pstats
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

import fsra
from fsra.data.news import Texts
from fsra.data.sheet import read_sheet
from fsra.data.statistics import read_statistics
from fsra.errors import InputError

Work = Callable[[], object]


def bars(rows: int, step: str = "D") -> pd.DataFrame:
    path = 100 * np.exp(np.random.default_rng(0).normal(0, 0.002, rows + 1).cumsum()).round(5)
    opens, closes = path[:-1], path[1:]
    columns = {"open": opens, "high": 1.1 * opens, "low": 0.9 * opens, "close": closes}
    days = pd.date_range("1900-01-01", periods=rows, freq=step)
    return pd.DataFrame({"date": days, **columns, "volume": np.arange(rows) % 999}).round(
        dict.fromkeys(columns, 4)
    )


def saved(path: Path, text: str) -> Path:
    path.write_text(text, encoding="utf-8")
    return path


def daily_csv(rows: int, path: Path) -> Work:
    saved(path, bars(rows).to_csv(index=False))
    return lambda: fsra.read_market(path)


def hourly_json(rows: int, path: Path) -> Work:
    records = bars(rows, "h").to_json(orient="records", date_format="iso")
    saved(path, f'{{"result": {{"bars": {records}}}}}')
    return lambda: fsra.read_market(path)


def twenty_tickers(rows: int, path: Path) -> Work:
    each = bars(rows // 20)
    saved(path, pd.concat(each.assign(symbol=f"T{n}") for n in range(20)).to_csv(index=False))
    return lambda: fsra.read_market(path, asset="T7")


def data_frame(rows: int, path: Path) -> Work:
    frame = bars(rows)
    return lambda: fsra.read_market(frame)


def statistics(rows: int, path: Path) -> Work:
    saved(path, bars(rows).to_csv(index=False))
    return lambda: read_statistics(read_sheet(path, file="statistics"))


def news(rows: int, path: Path) -> Work:
    start = datetime(2020, 1, 1, tzinfo=UTC)
    articles = (
        {"published": str(start + timedelta(minutes=n)), "title": "Up", "content": "Word. " * 50}
        for n in range(rows)
    )
    saved(path, "\n".join(map(json.dumps, articles)))
    return lambda: Texts(path).news()


def view_prices(days: int, path: Path) -> Work:
    market = fsra.Market("X", [date(1950, 1, 1) + timedelta(n) for n in range(days)], [1] * days)
    return lambda: [market.view(day).prices.iloc[-1] for day in market.days]


def refusing_articles(rows: int, path: Path) -> Work:
    article = '{"date": "2024-03-01", "title": "Up", "content": "A few words, and no more."}'
    saved(path, f"[{','.join([article] * rows)}]")

    def refuse() -> None:
        with suppress(InputError):
            Texts(path).news()
            raise AssertionError("It was read.")

    return refuse


def seconds(work: Work) -> float:
    """The least CPU time of three tries. As always in `timeit`, the garbage collector is off."""
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3))


def calls(work: Work) -> int:
    """A measure of the work that does not depend on what else the machine is doing."""
    profile = cProfile.Profile()
    profile.runcall(work)
    return pstats.Stats(profile).total_calls


def measured(work: Work) -> tuple[float, int]:
    return seconds(work), calls(work)


def main() -> None:
    sizes = dict.fromkeys((daily_csv, hourly_json, twenty_tickers, data_frame), 10_000)
    sizes |= {statistics: 10_000, news: 10_000, view_prices: 300}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input"
        print(f"{'':16}{'rows':>8}{'seconds':>9}{'ten times':>11}{'time ratio':>12}{'calls':>7}")
        for case, rows in sizes.items():
            small, few = measured(case(rows, path))
            large, many = measured(case(10 * rows, path))
            ratios = f"{large / small:12.1f}{many / few:7.1f}"
            print(f"{case.__name__:16}{rows:8,}{small:9.3f}{large:11.2f}{ratios}")
        print(f"\nRefusing 1,000,001 articles: {seconds(refusing_articles(1_000_001, path)):.1f} s")


if __name__ == "__main__":
    main()
