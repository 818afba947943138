"""Show one decision, with every role's input and reply, and keep outside text as text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Any

from fsra.agents import templates
from fsra.agents.graph import MARKET_INPUTS, levels
from fsra.market import Decision

_THIRD_PARTY = (*MARKET_INPUTS, "short_term", "mid_term", "long_term", "assets")
# Colours are inherited or translucent, so that they suit light and dark themes.
_CARD = (
    "flex:1 1 16em;min-width:0;padding:.5em .8em;border:1px solid #8886;border-radius:6px;"
    "background:#8881;text-align:left"
)
_TEXT = "white-space:pre-wrap;overflow-wrap:anywhere;margin:.4em 0"
_FAINT = "opacity:.7;font-size:.9em"
# Jupyter would set the text between two dollar signs as mathematics.
NO_MATHS = 'class="tex2jax_ignore mathjax_ignore"'


def as_text(cell: str) -> str:
    """A cell of a CSV file, marked as text if a spreadsheet would take it for a formula."""
    return f"'{cell}" if re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


def bullets(sentences: Iterable[str]) -> str:
    """Sentences as an HTML list. They stay text."""
    return f"<ul {NO_MATHS}>{''.join(f'<li>{escape(text)}</li>' for text in sentences)}</ul>"


@dataclass(frozen=True, repr=False)
class Trace:
    """One decision's calls, for display. `Run.trace` makes it."""

    decision: Decision
    title: str = ""
    show_inputs: bool = False

    def prompt(self, role: str) -> str:
        """What a role read, with third-party data left out unless `show_inputs` is set."""
        call = self.decision.calls[role]
        hidden = {
            name: f"[{name}: third-party data, shown with show_inputs=True]"
            for name in call.inputs
            if name in _THIRD_PARTY and not self.show_inputs
        }
        return templates.fill(call.template, {**call.inputs, **hidden})

    def _outcome(self) -> str:
        action = self.decision.action
        if action is None:
            return f"Unreadable reply: {'flat' if self.decision.target else 'no trade'}"
        return f"{'Position' if self.decision.target else 'Action'}: {action:+z.2f}"

    def _card(self, call: Any) -> str:
        remarks = [f"reads {', '.join(call.reads)}"] if call.reads else []
        if call.reply.finish_reason != "stop":
            reason = call.reply.finish_reason
            remarks.append("cut at the token limit" if reason == "length" else reason)
        if call.dropped_chars:
            remarks.append(f"{call.dropped_chars:,} characters of news left out")
        return (
            f'<div style="{_CARD}"><b>{escape(call.role)}</b> '
            f'<span style="{_FAINT}">{escape("; ".join(remarks))}</span>'
            f'<div style="{_TEXT}">{escape(call.reply.text.strip())}</div>'
            f'<details><summary style="{_FAINT};cursor:pointer">prompt</summary>'
            f'<div style="{_TEXT};{_FAINT}">{escape(self.prompt(call.role))}</div></details></div>'
        )

    def _repr_html_(self) -> str:
        calls = self.decision.calls
        rows = [
            '<div style="display:flex;flex-wrap:wrap;gap:.6em">'
            + "".join(self._card(calls[role]) for role in level)
            + "</div>"
            for level in levels({role: call.reads for role, call in calls.items()})
        ]
        outcome = f'<div style="text-align:center"><b>{self._outcome()}</b></div>'
        arrow = f'<div style="text-align:center;{_FAINT}">&darr;</div>'
        body = arrow.join([*rows, outcome])
        return f"<div {NO_MATHS}><p><b>{escape(self.title)}</b></p>{body}</div>"

    def __repr__(self) -> str:
        replies = [f"{role}: {call.report}" for role, call in self.decision.calls.items()]
        return "\n\n".join(filter(None, [self.title, *replies, self._outcome()]))
