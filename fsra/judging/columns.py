"""What the columns of a log hold, and the numbers that its words stand for."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from fsra.data.sniff import cells, tickers
from fsra.data.sniff.headings import NONE, locate_all, names_a_time, plain
from fsra.data.sniff.sheet import Sheet
from fsra.errors import InputError
from fsra.market.coverage import matching

HOLD = math.inf  # stands for the word "hold" among positions, where it is no number
_WORDS: Mapping[str, Mapping[str, float]] = {
    "trades": {"buy": 1, "sell": -1, "hold": 0, "notrade": 0},
    "positions": {
        **{"long": 1, "flat": 0, "neutral": 0, "cash": 0, "short": -1},
        **{"buy": 1, "sell": -1, "hold": HOLD, "notrade": HOLD},
    },
}
_DECISIONS = "action|decision|signal|direction|side"
_WORTH = "networth|equity|equitycurve|nav|(portfolio|account|total)(value|assets?)|wealth"
# Plain headings. Each reading looks for its own words first.
_VALUES = {
    "trades": ("trade|order", _DECISIONS, "position|weight|value"),
    "positions": ("(target)?(position|weight|exposure|allocation)|target", _DECISIONS, "trade"),
    "holdings": ("holding|(\\w*held)", "position|unit|share|quantity|qty"),
    "equity": (_WORTH, "value|balance|portfolio"),
}
_ROLES = {
    "run": "run|model|agent|strategy|llm|method|trader|entrant|(run|model|agent|strategy)(name|id)",
    "repeat": "repeat|seed|trial",
    "ticker": tickers.HEADINGS.pattern,
    "cash": "cash|cashbalance",
    "worth": _WORTH,
    "size": "size|fraction|amount|quantity|qty|shares|units",
}
_ASIDE = re.compile(
    r"(id|index|step|n|unnamed\d*|amount|price|open|high|low|close|volume|confidence|fee|cost"
    r"|(daily|total|cumulative)?(return|pnl|roi)|reason(ing)?|note|comment)s?"
)
_UNIT = "s?(pct|percent|usd|usdt|eur)?"
_PERCENT = re.compile(r"%|pct|percent", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """Each role's column, and the columns of values. Several are assets or else runs."""

    roles: Mapping[str, int]
    values: Mapping[int, str]  # with the asset or the run that each is about
    of_assets: bool = False


def asset_among(text: str, assets: Collection[str]) -> str | None:
    """The asset that a log's ticker stands for, however it is written."""
    exact = [asset for asset in assets if asset.upper() == text.upper()]
    found = exact or [asset for asset in assets if matching([text], asset)]
    return found[0] if len(found) == 1 else None


def _headed(sheet: Sheet, pattern: str, among: Collection[int]) -> list[int]:
    return [i for i in among if re.fullmatch(f"(?:{pattern}){_UNIT}", plain(sheet.heading(i)))]


def _is_a_word(cell: cells.Cell) -> bool:
    return isinstance(cell, str) and plain(cell) in _WORDS["positions"]


def _has_words(sheet: Sheet, column: int) -> bool:
    return any(map(_is_a_word, sheet.values(column)))


def _asset_columns(sheet: Sheet, among: Collection[int], assets: Collection[str]) -> dict[int, str]:
    """Those headed by a ticker, with or without a word such as "weight"."""
    words = r"(?i)(?<![a-z])(weights?|positions?|actions?|holdings?|units|shares|w)(?![a-z])|[%()]"
    found = {}
    for column in among:
        heading = sheet.heading(column)
        bare = re.sub(words, "", heading).strip(" _.-")
        if asset := asset_among(heading, assets) or asset_among(bare, assets):
            found[column] = asset
    return found


def _roles(sheet: Sheet, reading: str, free: Collection[int]) -> dict[str, int]:
    holds_the_values = {"equity": "worth", "holdings": "size"}.get(reading)
    roles = {}
    for role, pattern in _ROLES.items():
        named = sheet.named.get(role)
        if named == NONE or role == holds_the_values:
            continue
        if found := [sheet.locate(named)] if named else _headed(sheet, pattern, free):
            roles[role] = found[0]
    return roles


def _may_hold_values(sheet: Sheet, column: int) -> bool:
    heading = sheet.heading(column)
    is_an_index = sheet.header[column : column + 1] == [""]  # as a DataFrame saves its own
    if is_an_index or names_a_time(heading) or _ASIDE.fullmatch(plain(heading)):
        return False
    return sheet.has_numbers(column) or _has_words(sheet, column)


def layout_of(sheet: Sheet, reading: str, assets: Collection[str]) -> Layout:
    """Find the columns of a log. `assets` are those that have prices."""
    named = sheet.named.get("value")
    given = locate_all(named, sheet.header, sheet.width, sheet.name) if named else []
    others = [i for i in range(sheet.width) if i != sheet.date_column and i not in given]
    exact = [i for i in others if sheet.heading(i) in assets]  # COST and COIN are tickers
    free = [i for i in others if i not in exact and any(cell != "" for cell in sheet.values(i))]
    roles = _roles(sheet, reading, free)
    free = [i for i in free if i not in roles.values()]
    candidates = given or sorted([*exact, *(i for i in free if _may_hold_values(sheet, i))])
    wide = {} if reading == "equity" else _asset_columns(sheet, candidates, assets)
    if len(wide) < 2 and not given:
        for pattern in _VALUES[reading]:
            if found := _headed(sheet, pattern, free):
                return _with_size(sheet, roles, _only(sheet, found, reading))
    if wide:
        return _by_asset(sheet, roles, wide, candidates)
    if len(candidates) == 1:
        return _with_size(sheet, roles, candidates[0])
    if not candidates or "run" in roles:
        raise sheet.refusal(f"{sheet.name} has no clear column of {reading}.", "log: value=2")
    roles.pop("size", None)
    return Layout(roles, {i: sheet.heading(i) for i in candidates})


def _by_asset(
    sheet: Sheet, roles: Mapping[str, int], wide: Mapping[int, str], candidates: Collection[int]
) -> Layout:
    """A log of whole portfolios may also describe each order, which adds nothing."""
    orders = _headed(sheet, _DECISIONS, candidates)
    if strangers := [sheet.heading(i) for i in candidates if i not in wide and i not in orders]:
        example = "+".join(map(sheet.heading, list(wide)[:3]))
        problem = f"No prices are given for {', '.join(strangers[:10])}, in {sheet.name}."
        raise sheet.refusal(problem, f"log: value={example}")
    kept = {role: column for role, column in roles.items() if role not in ("ticker", "size")}
    return Layout(kept, wide, of_assets=True)


def _only(sheet: Sheet, found: list[int], reading: str) -> int:
    if len(found) > 1:
        problem = f"{sheet.name} has several columns that could hold its {reading}."
        raise sheet.refusal(problem, f"log: value={sheet.heading(found[0])}")
    return found[0]


def _with_size(sheet: Sheet, roles: dict[str, int], column: int) -> Layout:
    """A size counts only beside a word, as in "BUY, 0.5"."""
    if "size" not in sheet.named and not _has_words(sheet, column):
        roles.pop("size", None)
    return Layout(roles, {column: ""})


def values_in(sheet: Sheet, column: int, reading: str) -> list[float]:
    """A column's numbers, with words and percentages as fractions, and NaN for a blank."""
    words = _WORDS.get(reading, {})
    texts = sheet.values(column)
    rows = [i for i, cell in enumerate(texts) if not _is_a_word(cell)]
    try:
        numbers = dict(zip(rows, sheet.only(rows).amounts(column), strict=True))
    except InputError as error:
        if words and len(rows) < len(texts):
            raise InputError(f"{error} The known words are {', '.join(words)}.") from None
        raise
    in_percent = _PERCENT.search(sheet.heading(column))
    found = []
    for row, cell in enumerate(texts):
        if row in numbers:
            is_share = words and (in_percent or "%" in str(cell))
            found.append(numbers[row] / 100 if is_share else numbers[row])
        elif (word := plain(str(cell))) in words:
            found.append(float(words[word]))
        else:
            raise InputError(
                f"{sheet.places[row]}: {cell!r} has no meaning in a log of {reading}. Read it as "
                "another kind of log, or correct it."
            )
    return found
