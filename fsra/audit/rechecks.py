"""Discrepancies that show when the papers' own data is run again."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from fsra.audit.scorecard import home
from fsra.baselines.rules import SIZE, Rule, candidates
from fsra.lab.lab import backtest
from fsra.lab.setting import Setting
from fsra.lab.strategies import StrategyLike
from fsra.market import DAY, Window, as_day
from fsra.market.coverage import naming
from fsra.protocol import RELEASED
from fsra.report.printed import Row, agrees, published, where
from fsra.report.table import Table
from fsra.run import Run
from fsra.run.metrics import PRINTED
from fsra.study import Study, fetch_news

Studies = Mapping[str, Study]
# Where the authors' shell scripts give other dates than their papers.
_SCRIPT_WINDOWS = (
    ("fsra", "BTC", "bear", "2024-05-21", "2024-07-08"),
    ("fsra", "SOL", "bear", "2024-05-21", "2024-07-08"),
    ("cryptotrade", "SOL", "sideways", "2023-06-17", "2023-08-25"),
)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DATED_PRICE = re.compile(
    rf"\b(?:[Aa]s of|[Oo]n) ({'|'.join(_MONTHS)})\w*\.? (\d{{1,2}})\w*,? (20\d\d)"
    r"[^.]{0,80}\b(?:was|is|traded|trading|stands?|stood)\b[^.]{0,40}\$"
)


def _rows(studies: Studies, **values: Any) -> Iterator[tuple[Row, Setting]]:
    """Printed rows, leaving out the copies of CryptoTrade's in the other paper."""
    for row in where(published(), **values):
        if row["paper"] == home(row)[0]:
            yield (
                row,
                Setting.in_study(studies[row["paper"]], row["asset"], row["regime"], RELEASED),
            )


def _run(setting: Setting, strategy: StrategyLike) -> Run:
    return backtest(setting.market, strategy, *setting.window, protocol=RELEASED)


def _head(row: Row) -> dict[str, Any]:
    return {
        **{k: row[k] for k in ("paper", "asset", "regime", "strategy")},
        "printed": row["total_return"],
    }


def _return(setting: Setting, strategy: StrategyLike) -> float:
    return _run(setting, strategy).metrics["total_return"]


def news_topics(studies: Studies) -> Table:
    records = []
    for study in studies.values():
        for symbol in study.assets:
            market, windows = (
                study.market(symbol),
                [study.window(symbol, r) for r in study.regimes(symbol)],
            )
            fetch_news(market, windows)
            titles = {
                a.title
                for w in windows
                for i in market.span(w)
                for a in market.view(market.days[i]).news
            }
            named = {
                f"naming_{o.symbol}": sum(bool(naming(o.symbol, o.name).search(t)) for t in titles)
                for o in study.assets.values()
            }
            records.append(
                {"study": study.name, "news_for": symbol, "distinct_titles": len(titles), **named}
            )
    return Table.plain("errata_news", "What the news of the test windows is about", records)


def later_articles(studies: Studies) -> Table:
    records, study = [], studies["cryptotrade"]
    for symbol in study.assets:
        market = study.market(symbol)
        days = [
            d
            for r in study.regimes(symbol)
            for i in market.span(study.window(symbol, r))
            for d in market.fresh_days(i)
        ]
        for day in sorted(days):
            dates = {
                f"{year}-{_MONTHS.index(month) + 1:02}-{int(number):02}"
                for article in market.news.get(day, ())
                for month, number, year in _DATED_PRICE.findall(article.body)
            }
            if later := [d for d in sorted(dates) if d > str(day + 2 * DAY)]:
                records.append({"news_for": symbol, "file_of": day, "quotes_a_price_of": later[-1]})
    note = "A narrow search for a dollar figure reported on a full date, so this is a lower bound."
    return Table.plain(
        "errata_later_articles", "Test-window articles revised after their day", records, [note]
    )


def parameter_choice(studies: Studies) -> Table:
    records = []
    for name in ("sma", "slma"):
        for row, setting in _rows(studies, strategy=name):
            assert setting.study and setting.validation
            grid, record = candidates(name, setting.study.rule_windows), _head(row)
            record["fixed"] = _return(setting, Rule(name))
            for label, window in (("validation", setting.validation), ("test", setting.window)):
                best = setting.best(grid, window)
                record[f"best_on_{label}"] = "/".join(map(str, best.parameters.values()))
                record[f"its_return_{label}"] = _return(setting, best)
            records.append(record)
    shares = (
        f"{label} {sum(f'{r[key]:.2f}' == format(r['printed'], '.2f') for r in records)}"
        for label, key in (
            ("fixed", "fixed"),
            ("best on validation", "its_return_validation"),
            ("best on test", "its_return_test"),
        )
    )
    note = (
        "Fixed is 15 days, and 15 with 30, on the asset's own prices. "
        f"Printed returns met, of {len(records)}: {', '.join(shares)}."
    )
    return Table.plain(
        "errata_parameters", "The averages' lengths: fixed or chosen?", records, [note]
    )


def borrowed_indicators(studies: Studies) -> Table:
    records, btc = [], studies["fsra"].market("BTC")
    for name in ("slma", "macd", "bollinger"):
        rule = Rule(name, {"inverted": True} if name == "macd" else {})
        for row, setting in _rows(studies, paper="fsra", asset="ETH", strategy=name):
            borrowed = _return(setting, replace(rule, indicators_from=btc))
            records.append(
                {**_head(row), "on_BTC_indicators": borrowed, "on_its_own": _return(setting, rule)}
            )
    return Table.plain(
        "errata_indicators", "FS-ReasoningAgent's Table 4 trades ETH on BTC's indicators", records
    )


def macd_direction(studies: Studies) -> Table:
    records = [
        {
            **_head(row),
            "inverted": _return(s, Rule("macd", {"inverted": True})),
            "textbook": _return(s, Rule("macd")),
        }
        for row, s in _rows(studies, strategy="macd")
    ]
    better = sum(record["textbook"] > record["printed"] for record in records)
    note = (
        "Both use the asset's own prices. The textbook direction earns more than the printed "
        f"return in {better} of {len(records)} rows."
    )
    return Table.plain("errata_macd", "MACD's direction", records, [note])


def copied_cells(studies: Studies) -> Table:
    rows = [*_rows(studies, paper="fsra", regime="bull", strategy="buy_and_hold")]
    rows += [
        (row, s)
        for row, s in _rows(studies, paper="cryptotrade", asset="ETH", strategy="sma")
        if row["regime"] != "bull"
    ]
    records = [
        {
            **{k: row[k] for k in ("paper", "asset", "regime", "strategy")},
            "source": source,
            **{m: values[m] for m in PRINTED},
        }
        for row, setting in rows
        for source, values in (
            ("printed", row),
            ("recomputed", _run(setting, row["strategy"]).metrics),
        )
    ]
    return Table.plain("errata_cells", "Printed cells that hold a neighbour's numbers", records)


def constant_actions(studies: Studies) -> Table:
    records = []
    for row, setting in [
        *_rows(studies, strategy="lstm"),
        *_rows(studies, paper="cryptotrade", asset="SOL", regime="bear", strategy="sma"),
    ]:
        record = _head(row)
        for label, action in (("buying", SIZE), ("selling", -SIZE)):
            run = _run(setting, lambda view, action=action: action)  # type: ignore[misc]
            metrics = replace(run, leading_zero=True).metrics
            record[f"{label}_half_daily"] = metrics["total_return"]
            record[f"metrics_met_by_{label}"] = sum(agrees(row, metrics, (m,)) for m in PRINTED)
        records.append(record)
    return Table.plain("errata_constant", "Printed rows that a constant action gives", records)


def script_dates(studies: Studies) -> Table:
    records = []
    for paper, asset, regime, start, end in _SCRIPT_WINDOWS:
        for row, setting in _rows(
            studies, paper=paper, asset=asset, regime=regime, strategy="buy_and_hold"
        ):
            scripted = replace(setting, window=Window(as_day(start), as_day(end)))
            returns = {
                "on_the_paper's_dates": _return(setting, "buy_and_hold"),
                "on_the_script's": _return(scripted, "buy_and_hold"),
            }
            records.append({**_head(row), **returns, "script's_dates": f"{start} to {end}"})
    return Table.plain("errata_dates", "The papers' dates against those of their scripts", records)


def accounting(studies: Studies) -> Table:
    records = []
    for row, setting in _rows(studies, asset="BTC", regime="bull", strategy="buy_and_hold"):
        run = _run(setting, "buy_and_hold")
        without_gas = backtest(
            setting.market, "buy_and_hold", *setting.window, costs=replace(RELEASED.costs, gas=0)
        )
        records.append(
            {
                "paper": row["paper"],
                "cash_after_day_one": run.entries[0].cash,
                "fees": run.metrics["fees_paid"],
                "fees_without_gas": without_gas.metrics["fees_paid"],
                "daily_mean_with_leading_zero": run.metrics["daily_mean"],
                "daily_mean_without": replace(run, leading_zero=False).metrics["daily_mean"],
            }
        )
    caption = (
        "Overdraft, gas charge and leading zero, for buying and holding BTC in the bull window"
    )
    return Table.plain("errata_accounting", caption, records)


def data_errata(*studies: Study) -> Iterator[Table]:
    """Show where the papers' tables and their data disagree, each by its computation.

    Args:
        *studies: Loaded studies. Both "fsra" and "cryptotrade" must be among them.

    Returns:
        A table for each discrepancy, or none if either study is lacking.
    """
    by_paper = {study.paper: study for study in studies if study.paper}
    checks = (
        news_topics,
        later_articles,
        parameter_choice,
        borrowed_indicators,
        macd_direction,
        copied_cells,
        constant_actions,
        script_dates,
        accounting,
    )
    return (check(by_paper) for check in checks if by_paper.keys() >= {"fsra", "cryptotrade"})
