"""Every day of a run, each opening onto every role's reasoning."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from html import escape, unescape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsra import paths
from fsra.errors import InputError, NotRecorded
from fsra.files import check_ours, digest, write_text
from fsra.report import names
from fsra.report.exhibit import page
from fsra.run import Missing, Run
from fsra.run.trace import NO_MATHS

if TYPE_CHECKING:
    import pandas as pd

_LINE = "display:flex;flex-wrap:wrap;gap:.1em 1.2em;padding:.25em 0"
_COLUMNS = "display:flex;flex-wrap:wrap;gap:1em;padding:.3em 0 .8em 1em"
_CARD = "border-left:3px solid #8886;padding-left:.7em;margin:.5em 0;overflow-wrap:anywhere"
# Hides the days whose replies lack the words, marks them in the others, and counts those days.
# A notebook that is not trusted drops it, and `search=` still works.
_FILTER = """
const words = this.value.toLowerCase(), marks = [];
const days = [...this.parentNode.querySelectorAll('[data-day]')];
for (const day of days) {
  const before = marks.length;
  for (const reply of words ? day.querySelectorAll('[data-reply]') : []) {
    const walker = document.createTreeWalker(reply, NodeFilter.SHOW_TEXT);
    for (let node; (node = walker.nextNode()); ) {
      const text = node.data.toLowerCase();
      for (let at = -1; (at = text.indexOf(words, at + 1)) >= 0; ) {
        const ends = {startOffset: at, endOffset: at + words.length};
        marks.push(new StaticRange({startContainer: node, endContainer: node, ...ends}));
      }
    }
  }
  day.hidden = words !== '' && marks.length === before;
}
const count = days.filter(day => !day.hidden).length;
this.nextElementSibling.textContent = words && `${count} of ${days.length} days mention it.`;
CSS.highlights?.set('fsra', new Highlight(...marks));
"""
_SEARCH = (
    "<style>::highlight(fsra){background:yellow;color:black}</style>"
    '<input type="search" placeholder="Search the replies" aria-label="Search" '
    'autocomplete="off" '  # a browser would put the words back, and not search for them
    'style="margin:.4em .8em .4em 0;padding:.5em;width:16em;max-width:100%" '
    f'oninput="{escape(_FILTER)}"><output></output>'
)


@cache
def _markdown() -> Any:
    """Escapes all HTML, and shows links and images as their text, so that nothing is loaded."""
    import mistune

    class Inert(mistune.HTMLRenderer):
        def link(self, text: str, url: str, title: str | None = None) -> str:
            return f"{text} ({escape(url)})"

        image = link

        def heading(self, text: str, level: int, **attributes: Any) -> str:
            return f"<p><b>{text}</b></p>"

    return mistune.create_markdown(renderer=Inert(escape=True), hard_wrap=True, plugins=["table"])


@dataclass(frozen=True, repr=False)
class Explorer:
    """What `explore` gives. It shows itself in Jupyter, and saves itself as one page.

    Args:
        runs: Runs on the same days.
        search: Words that a day's reasoning must hold for it to be shown.
        show_inputs: Whether the news is shown, and prices as they are, not as an index from 100.
        searched: The position in the window of each day to look at.
    """

    runs: Sequence[Run]
    search: str
    show_inputs: bool
    searched: Sequence[int]

    @cached_property
    def days(self) -> list[int]:
        """The position in the window of each day that is shown."""
        words = self.search.lower()
        found = (n for n in self.searched if any(words in own.lower() for own in self._replies(n)))
        return list(found if words else self.searched)

    def _replies(self, n: int) -> list[str]:
        return [call.reply.text for run in self.runs for call in run.decisions[n].calls.values()]

    def _market(self, n: int) -> dict[str, float]:
        prices = self.runs[0].prices
        price = prices[n] if self.show_inputs else 100 * prices[n] / prices[0]
        return {"price": price, "next_move": 100 * (prices[n + 1] / prices[n] - 1)}

    @property
    def frame(self) -> pd.DataFrame:
        """A row a day: price, next move in percent, position, action and each role's reply.

        With several runs, the index has the run's name as a second level.
        """
        import pandas as pd

        rows = [
            {
                "day": pd.Timestamp(run.entries[n].day),
                "run": names.run_name(run.labels),
                **self._market(n),
                "position": run.entries[n].exposure,
                "action": run.decisions[n].action,
                **{role: call.reply.text for role, call in run.decisions[n].calls.items()},
            }
            for n in self.days
            for run in self.runs
        ]
        frame = pd.DataFrame(rows or {"day": [], "run": []}).set_index(["day", "run"])
        return frame.droplevel("run") if len(self.runs) == 1 else frame

    def _summary(self, n: int) -> str:
        market = self._market(n)
        fields = [
            f"<b>{self.runs[0].entries[n].day}</b>",
            f"price {market['price']:,.6g}" if self.show_inputs else f"index {market['price']:.1f}",
            f"next move {market['next_move']:+z.1f}%",
        ]
        for number, run in enumerate(self.runs, start=1):
            action = run.decisions[n].action
            did = "unreadable" if action is None else f"action {action:+z.2f}"
            who = f"({number}) " if len(self.runs) > 1 else ""
            fields.append(f"{who}{did}, position {run.entries[n].exposure:z.0%}")
        spans = "".join(f'<span style="min-width:6em">{field}</span>' for field in fields)
        return f'<summary style="cursor:pointer;{_LINE}">{spans}</summary>'

    def _news(self, n: int) -> str:
        calls = (call for run in self.runs for call in run.decisions[n].calls.values())
        news = next((call.inputs["news"] for call in calls if "news" in call.inputs), None)
        if news is None:
            return ""
        text = re.sub("</?article>", "", news).strip().replace("\n\n\n", "\n\n")
        if not self.show_inputs:
            text = "It is third-party text, so it is shown only with show_inputs=True."
        return _card("news", f'<div style="white-space:pre-wrap">{escape(text)}</div>')

    def _day(self, n: int) -> str:
        columns = "".join(
            f'<div style="flex:1 1 18em;min-width:0">{_reasoning(run, n, self.search)}</div>'
            for run in self.runs
        )
        opened = " open" if len(self.days) == 1 else ""
        return (
            f'<details data-day=""{opened} style="border-top:1px solid #8884">{self._summary(n)}'
            f'<div style="{_COLUMNS}">{columns}<div style="width:100%">{self._news(n)}</div></div>'
            "</details>"
        )

    def _title(self) -> str:
        which = "One day" if len(self.searched) == 1 else "Every day"
        return f"{which} of {names.window_name(self.runs[0])}"

    def _repr_html_(self) -> str:
        key = names.run_name(self.runs[0].labels)
        if len(self.runs) > 1:
            key = "; ".join(f"({n}) {names.run_name(r.labels)}" for n, r in enumerate(self.runs, 1))
        key += "."
        if self.search:
            key += f' {len(self.days)} of {len(self.searched)} days mention "{self.search}".'
        days = "".join(map(self._day, self.days))
        if len(self.days) > 1:
            key += " Click a day to read it."
            days = f'{_SEARCH}<div style="max-height:40em;overflow-y:auto">{days}</div>'
        return (
            f'<div {NO_MATHS} data-explorer=""><p><b>{escape(self._title())}</b><br>{escape(key)}'
            f'</p><div style="font-size:13px">{days}</div></div>'
        )

    def __repr__(self) -> str:
        replies = [self._replies(n) for n in self.days]
        return f"{self._title()}: {len(replies)} shown, checksum {digest(replies)[:12]}"

    def save(self, folder: Path) -> None:
        """Write one page that needs nothing else."""
        labels = self.runs[0].labels
        who = dict.fromkeys(
            part for run in self.runs for part in (run.labels.spec, run.labels.model)
        )
        name = paths.slug("explore", labels.asset, labels.regime, *who)
        path = Path(folder) / f"{name}.html"
        check_ours(path, b"data-explorer")
        write_text(path, page(self._title(), self._repr_html_()))


def _card(title: str, body: str, remark: str = "") -> str:
    return (
        f'<div style="{_CARD}"><b>{escape(title)}</b> <small>{escape(remark)}</small>{body}</div>'
    )


def _marked(html: str, words: str) -> str:
    """Highlight the words in the text between tags."""

    def mark(between: re.Match[str]) -> str:
        parts = re.split(f"({re.escape(words)})", unescape(between[0]), flags=re.IGNORECASE)
        return "".join(
            f"<mark>{escape(part)}</mark>" if n % 2 else escape(part)
            for n, part in enumerate(parts)
        )

    return re.sub(r"(?<=>)[^<]+", mark, html) if words else html


def _reasoning(run: Run, n: int, words: str) -> str:
    """The trader's reply, which is the last call, and then the reports that led to it."""
    calls = list(run.decisions[n].calls.items())
    cards = [
        _card(
            role,
            f'<div data-reply="">{_marked(_markdown()(call.reply.text), words)}</div>',
            "cut at the token limit" if call.reply.finish_reason == "length" else "",
        )
        for role, call in [*calls[-1:], *calls[:-1]]
    ]
    return f"<i>{escape(names.run_name(run.labels))}</i>{''.join(cards) or '<p>No model.</p>'}"


def explore(
    runs: Run | Missing | Iterable[Run | Missing],
    search: str = "",
    show_inputs: bool | None = None,
    day: date | str | int | None = None,
) -> Explorer:
    """Look through every day of a run: its price, position, action, next move and reasoning.

    Args:
        runs: One run, or several on the same days to show side by side, such as two models'.
            Those that are not recorded are left out.
        search: Show only the days on which some role's reply holds these words.
        show_inputs: Whether to show third-party news and prices. The default hides the news, and
            shows an index from 100.
        day: Show only this day, given as a date or as a position in the window.

    Returns:
        A view for Jupyter. Its `frame` is the same as a DataFrame of day by role.
    """
    items = [runs] if isinstance(runs, Run | Missing) else list(runs)
    found = [item for item in items if isinstance(item, Run)]
    if not found:
        raise NotRecorded(str(items[0]) if items else "There is no run to explore. Give one.")
    if len({(run.labels.asset, run.labels.start, run.labels.end) for run in found}) > 1:
        raise InputError(
            "These runs are on different assets or days. Pick one window, as in "
            'results.select(asset="BTC", regime="bull").'
        )
    shown = found[0].synthetic if show_inputs is None else show_inputs
    days = range(len(found[0].decisions)) if day is None else [found[0].position_of(day)]
    return Explorer(found, search, shown, days)
